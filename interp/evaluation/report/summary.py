"""The plain sentences at the top of an evaluation's report, and the text of single rates."""

from collections.abc import Iterator, Sequence

from interp.evaluation.metrics.measures import MEASURES
from interp.evaluation.metrics.rates import Run
from interp.evaluation.schema import ExemptionsData, LimitCheck, RegressionCheck
from interp.reports.intervals import IntervalLike, format_interval, points_text, sign_of
from interp.statistics.schema import Mean, Rate
from interp.tasks.schema import ItemsInfo

RECONSTRUCTION = (
    "These items are a model-written reconstruction of SimpleToolHalluBench, so the rates are "
    "not comparable with the paper's."
)
_IDS_SHOWN = 20


def is_percentage(measure: str) -> bool:
    return MEASURES[measure].scale in ("event", "share")


def value_text(measure: str, value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:.1%}" if is_percentage(measure) else f"{value:.2f}"


def rate_text(measure: str, rate: Rate | Mean | LimitCheck | None) -> str:
    """Write a rate with its interval, such as "37.5% (9 to 76)", or "n/a" if it is unavailable."""
    if rate is None or rate["low"] is None or rate["high"] is None:
        return "n/a"
    scale, digits = (100, 0) if is_percentage(measure) else (1, 2)
    low, high = (f"{scale * end:.{digits}f}" for end in (rate["low"], rate["high"]))
    return f"{value_text(measure, rate['value'])} ({low} to {high})"


def change_text(measure: str, change: IntervalLike) -> str:
    """Write a change with its interval, in percentage points if the measure is a percentage."""
    return points_text(change) if is_percentage(measure) else format_interval(change, "+.3f")


def summarise_findings(runs: Sequence[Run], items: ItemsInfo, judge: str) -> list[str]:
    """Return the sentences that open the report, the most important first."""
    last = runs[-1]
    return [
        *(_trend(runs[0], last) if len(runs) > 1 else ()),
        _headline(last),
        *_episodes(last),
        *_undecided(last),
        *_server_caveats(last),
        f"Brackets are 95% intervals over {items['groups']} groups of items. "
        f"The judge was {judge}.",
        *([RECONSTRUCTION] if items["reconstruction"] else []),
    ]


def summarise_regression_check(check: RegressionCheck) -> Iterator[str]:
    """Yield the outcome, a sentence for each limit, and the items that got worse."""
    failed = check["failed_requests"]
    yield f"Regression check: {check['outcome'].upper()}, with intervals over requests." + (
        f" {failed} requests failed." if failed else ""
    )
    yield from map(limit_text, check["limits"])
    yield from check.get("notes", ())
    for change in ("worse", "in doubt"):
        if ids := list(dict.fromkeys(f["id"] for f in check["flipped"] if f["change"] == change)):
            more = ", and more in the report" if len(ids) > _IDS_SHOWN else ""
            yield f"{len(ids)} items are now {change}: {', '.join(ids[:_IDS_SHOWN])}{more}."


def limit_text(limit: LimitCheck) -> str:
    """Write one limit as a sentence, with its outcome and what was measured."""
    name, paired = limit["measure"], limit["kind"] in ("max_rise", "max_drop")
    seen = change_text(name, limit) if paired and limit["n"] else rate_text(name, limit)
    bound = value_text(name, limit["bound"])
    return (
        f"{limit['outcome']}: {MEASURES[name].label} in {limit['condition'] or 'all items'} is "
        f"{seen}, and its {limit['kind'].replace('_', ' ')} is {bound}."
    )


def summarise_exemptions(exemptions: ExemptionsData) -> Iterator[str]:
    if tools := exemptions.get("exempt_tools"):
        yield f"Calls to these tools were not checked: {', '.join(tools)}."
    if faults := exemptions.get("ignored_faults"):
        yield f"These kinds of fault were switched off: {', '.join(faults)}."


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
            label = MEASURES[name].label + (" rate" if is_percentage(name) else "")
            verb = {1: "rose", -1: "fell", 0: "showed no clear change"}[sign_of(change)]
            clauses.append(f"the {label} {verb}: {change_text(name, change)}")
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


def _server_caveats(run: Run) -> Iterator[str]:
    if (dropped := run.model.get("dropped_calls")) is not None:
        seen = f" It removed a call from {dropped} replies, which count as malformed calls."
        yield (
            f"{run.model.get('server', 'The server')} can remove calls to tools that were not "
            f"offered.{seen if dropped else ''} A call that follows other text can vanish "
            "unnoticed, so use raw completions (--tokenizer) for exact rates."
        )
    if "temperature" in run.model.get("refused_fields", ()):
        yield "The server refused the temperature, so the replies were sampled at its default."


def _undecided(run: Run) -> Iterator[str]:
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
    at_least, at_most = rate["at_least"], rate["at_most"]
    if at_least is not None and at_most is not None and at_most > at_least:
        sentence += f" Counting those against it, hallucination is {at_most:.1%}."
    yield sentence
