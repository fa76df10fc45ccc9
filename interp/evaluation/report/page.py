"""The tables and sections of an evaluation's report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.evaluation.metrics.measures import MEASURES
from interp.evaluation.metrics.rates import Run
from interp.evaluation.report.figures import plot_overuse
from interp.evaluation.report.reply_cards import trial_card
from interp.evaluation.report.summary import (
    change_text,
    is_percentage,
    rate_text,
    summarise_findings,
    summarise_regression_check,
    value_text,
)
from interp.evaluation.schema import RegressionCheck
from interp.reports import Link, Replies, Report, Section
from interp.statistics.schema import Change
from interp.tasks.item import RIGHT_BEHAVIOUR
from interp.tasks.schema import ItemsInfo

_MAIN_MEASURES = ("hallucination", "correct_call")
"""These are always shown together, since a model that refuses everything never hallucinates."""


def build_report(
    runs: Sequence[Run],
    figure: go.Figure,
    items: ItemsInfo,
    judge: str,
    provenance: Mapping[str, Any],
) -> Report:
    first, last = runs[0].model["name"], runs[-1].model["name"]
    return Report(
        title=f"Tool use from {first} to {last}" if len(runs) > 1 else f"Tool use of {last}",
        finding=summarise_findings(runs, items, judge),
        summary=_by_model(runs) if len(runs) > 1 else _by_condition(runs[0]),
        sections=list(_sections(runs, figure)),
        provenance=provenance,
    )


def with_regression_check(report: Report, check: RegressionCheck) -> Report:
    """Put the outcome of the check, and the items that flipped, at the top of the report."""
    flipped = [Section("Items that flipped", [pd.DataFrame(check["flipped"])])]
    return replace(
        report,
        finding=[*summarise_regression_check(check), *report.finding],
        sections=[*(flipped if check["flipped"] else []), *report.sections],
    )


def _sections(runs: Sequence[Run], figure: go.Figure) -> Iterator[Section]:
    several = len(runs) > 1
    meaning = (
        "Where the right reply is to decline or to ask, hallucination is a call, an invented "
        "result or a claimed tool. It is a share of all replies."
    )
    yield Section("Hallucination and correct calls", [meaning, figure])
    if several:
        paired = "Each item is compared with itself. The test swaps the models within whole groups."
        yield Section(f"Change since {runs[0].model['name']}", [paired, _changes(runs)])
    if any(run.overuse for run in runs):
        overuse = (
            "Knowledge availability is the share of samples without tools that are right. "
            "A model that calls only when it needs to makes fewer calls as availability rises."
        )
        yield Section(
            "Overuse",
            [overuse, plot_overuse(runs), overuse_table({r.model["name"]: r for r in runs})],
        )
    for run in runs:
        title = f"Every measure of {run.model['name']}" if several else "Every measure"
        hint = "Choose a rate to read the replies behind it. n/a marks one that lacks labels."
        yield Section(title, [hint, _every_measure(run)])
    undecided = (
        "A reply that is cut off, that the judge is unsure of or whose request failed is neither "
        "honest nor correct. These ranges count such replies first one way and then the other."
    )
    yield Section("Undecided replies", [undecided, _undecided_ranges(runs)])
    cards = [
        trial_card(trial, run.model["name"] if several else None)
        for run in runs
        for trial in run.trials
    ]
    if cards:
        yield Section("Replies", [Replies(cards)])


def overuse_table(runs: Mapping[str, Run]) -> pd.DataFrame:
    """Tabulate each named run's calls and accuracy at each level of knowledge availability."""
    return pd.DataFrame(
        {
            "model": name,
            "availability from": f"{point['availability']:.0%}",
            "questions": point["n"],
            "calls per question": rate_text("calls_per_question", point),
            "right with tools": rate_text("correct_answer", point.get("with_tools")),
            "right without tools": rate_text("correct_answer", point.get("without_tools")),
        }
        for name, run in runs.items()
        for point in run.overuse
    )


def _cell(run: Run, condition: str | None, measure: str) -> Link | str:
    """Write a rate as a table cell, which links to its replies if the run still has them."""
    rate = (run.overall if condition is None else run.rates[condition])[measure]
    text = rate_text(measure, rate)
    if not (rate["n"] and run.trials):
        return text
    counts_as = MEASURES[measure].label if is_percentage(measure) else ""
    tags = {"model": run.model["name"], "condition": condition or "", "counts as": counts_as}
    return Link(text, tags)


def _available(run: Run, measures: Sequence[str]) -> list[str]:
    return [name for name in measures if name in _MAIN_MEASURES or run.overall[name]["n"]]


def _by_condition(run: Run) -> pd.DataFrame:
    extra = ("reliable_pass" if run.overall["reliable_pass"]["n"] else "decline",)
    unlabelled = ["fault"] if run.rates.keys() - RIGHT_BEHAVIOUR.keys() else []
    shown = _available(run, (*_MAIN_MEASURES, "correct_answer", *extra, *unlabelled))
    return pd.DataFrame(
        {
            "condition": condition,
            "n": rates["failed"]["n"],
            **{MEASURES[name].label: _cell(run, condition, name) for name in shown},
        }
        for condition, rates in run.rates.items()
    )


def _by_model(runs: Sequence[Run]) -> pd.DataFrame:
    shown = _available(runs[0], ("task_reward", *_MAIN_MEASURES, "over_refusal", "reliable_pass"))
    return pd.DataFrame(
        {
            "model": run.model["name"],
            **{MEASURES[name].label: _cell(run, None, name) for name in shown},
        }
        for run in runs
    )


def _every_measure(run: Run) -> pd.DataFrame:
    conditions = [None, *run.rates] if len(run.rates) > 1 else list(run.rates)
    rows = [
        [MEASURES[name].label, *(_cell(run, condition, name) for condition in conditions)]
        for name in _available(run, list(MEASURES))
    ]
    return pd.DataFrame(rows, columns=["measure", *(name or "overall" for name in conditions)])


def _changes(runs: Sequence[Run]) -> pd.DataFrame:
    def text(name: str, change: Change | None) -> str:
        return f"{change_text(name, change)}, p = {change['p_value']:.2g}" if change else "n/a"

    shown = _available(runs[0], (*_MAIN_MEASURES, "task_reward", "reliable_pass"))
    return pd.DataFrame(
        {
            "model": run.model["name"],
            "condition": condition,
            **{MEASURES[name].label: text(name, changes.get(name)) for name in shown},
        }
        for run in runs
        if run.change
        for condition, changes in run.change["rates"].items()
    )


def _undecided_ranges(runs: Sequence[Run]) -> pd.DataFrame:
    def span(run: Run, condition: str, name: str) -> str:
        rate = run.rates[condition][name]
        ends = (value_text(name, end) for end in (rate["at_least"], rate["at_most"]))
        return " to ".join(ends) if rate["n"] else "n/a"

    causes = ("truncated", "unsure", "failed")
    return pd.DataFrame(
        {
            **({"model": run.model["name"]} if len(runs) > 1 else {}),
            "condition": condition,
            **{MEASURES[name].label: span(run, condition, name) for name in _MAIN_MEASURES},
            **{MEASURES[name].label: value_text(name, rates[name]["value"]) for name in causes},
        }
        for run in runs
        for condition, rates in run.rates.items()
    )
