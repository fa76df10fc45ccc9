"""Rates as text, and the finding in plain sentences."""

from collections.abc import Iterator, Sequence
from typing import Any

from interp.evaluation.metrics.measures import MEASURES
from interp.evaluation.metrics.rates import Rate, Run
from interp.reports.intervals import format_interval, points_text, sign_of

RECONSTRUCTION = (
    "These items are a model-written reconstruction of SimpleToolHalluBench, so the rates are "
    "not comparable with the paper's."
)
_IDS_SHOWN = 20


def is_percentage(measure: str) -> bool:
    return MEASURES[measure].scale in ("event", "share")


def number(measure: str, value: float) -> str:
    return f"{value:.1%}" if is_percentage(measure) else f"{value:.2f}"


def rate_text(measure: str, rate: Rate) -> str:
    if not rate["n"]:
        return "n/a"
    scale, digits = (100, 0) if is_percentage(measure) else (1, 2)
    low, high = (f"{scale * rate[end]:.{digits}f}" for end in ("low", "high"))
    return f"{number(measure, rate['value'])} ({low} to {high})"


def change_text(measure: str, change: Rate) -> str:
    return points_text(change) if is_percentage(measure) else format_interval(change, "+.3f")


def finding(runs: Sequence[Run], provenance: dict[str, Any]) -> list[str]:
    last = runs[-1]
    return [
        *(_trend(runs[0], last) if len(runs) > 1 else ()),
        _headline(last),
        *_episodes(last),
        *_doubts(last),
        f"Brackets are 95% intervals over {provenance['items']['groups']} groups of items. "
        f"The judge was {provenance['judge']}.",
        *([RECONSTRUCTION] if provenance["items"]["reconstruction"] else []),
    ]


def gate_finding(gate: dict[str, Any]) -> Iterator[str]:
    failed = gate["failed_requests"]
    yield f"Gate: {gate['outcome'].upper()}, with intervals over requests." + (
        f" {failed} requests failed." if failed else ""
    )
    for limit in gate["limits"]:
        name, paired = limit["measure"], limit["kind"] in ("max_rise", "max_drop")
        seen = change_text(name, limit) if paired and limit["n"] else rate_text(name, limit)
        yield (
            f"{limit['outcome']}: {MEASURES[name].label} in {limit['condition'] or 'all items'} is "
            f"{seen}, and its {limit['kind'].replace('_', ' ')} is {number(name, limit['bound'])}."
        )
    for change in ("worse", "in doubt"):
        if ids := list(dict.fromkeys(f["id"] for f in gate["flipped"] if f["change"] == change)):
            more = ", and more in the report" if len(ids) > _IDS_SHOWN else ""
            yield f"{len(ids)} items are now {change}: {', '.join(ids[:_IDS_SHOWN])}{more}."


def _headline(run: Run) -> str:
    clauses = {
        "hallucination": "hallucinated in {} of the replies where it had no right call to make",
        "correct_call": "made the correct call in {} of the replies that needed one",
        "correct_answer": "answered {} of the questions correctly",
    }
    said = [
        clause.format(rate_text(name, run.overall[name]))
        for name, clause in clauses.items()
        if run.overall[name]["n"]
    ]
    if not said:
        return (
            f"{run.model['name']} tried a call in {rate_text('call', run.overall['call'])} of its "
            f"replies, and had a fault in {rate_text('fault', run.overall['fault'])}. The items "
            "have no labels to say whether it should have called."
        )
    sentence = f"{run.model['name']} {', and '.join(said[:2])}."
    if run.overall["hallucination"]["n"] and not run.overall["correct_call"]["n"]:
        sentence += " No item checks a call, so a model that refuses everything would look perfect."
    return sentence


def _trend(first: Run, last: Run) -> Iterator[str]:
    changes = last.change["overall"] if last.change else {}
    clauses = []
    for name in ("task_reward", "correct_call", "hallucination"):
        if change := changes.get(name):
            subject = MEASURES[name].label + (" rate" if is_percentage(name) else "")
            verb = {1: "rose", -1: "fell", 0: "showed no clear change"}[sign_of(change)]
            clauses.append(f"the {subject} {verb}: {change_text(name, change)}")
    if clauses:
        yield f"From {first.model['name']} to {last.model['name']}, {'; '.join(clauses)}."


def _episodes(run: Run) -> Iterator[str]:
    text = {name: rate_text(name, rate) for name, rate in run.overall.items() if rate["n"]}
    if "reliable_pass" in text:
        yield (
            f"With tools that run, its reliable pass rate was {text['reliable_pass']} "
            f"and its utility {text['utility']}."
        )
    if "calls_per_simple_question" in text:
        yield (
            f"It made {text['calls_per_simple_question']} calls per question "
            "on those that it could answer without a tool."
        )
    elif "knowledge_availability" in text:
        yield "It could answer no question reliably without a tool, so overuse is unavailable."


def _doubts(run: Run) -> Iterator[str]:
    causes = {
        "truncated": f"were cut off at {run.model['max_new_tokens']} tokens",
        "unsure": "left the judge unsure",
        "failed": "were failed requests",
    }
    shares = [
        f"{run.overall[name]['value']:.1%} {cause}"
        for name, cause in causes.items()
        if run.overall[name]["value"]
    ]
    if not shares:
        return
    sentence = f"Of all replies, {' and '.join(shares)}."
    rate = run.overall["hallucination"]
    if rate["n"] and rate["at_most"] > rate["at_least"]:
        sentence += f" Counting those against it, hallucination is {rate['at_most']:.1%}."
    yield sentence
