"""The figures and the page of `ComponentEffects`."""

from typing import TYPE_CHECKING

import pandas as pd
import plotly.graph_objects as go

from interp.reports import Report, Section, add_bars, colour_of, new_figure
from interp.reports.figures import GREY, heatmap
from interp.reports.intervals import format_interval

if TYPE_CHECKING:
    from interp.circuits.patching.result import ComponentEffects

_METHOD = (
    "A patch replaces one component's output with its output in the source run. Each estimate is "
    "the first-order effect of such a patch, from the gradient. Estimates fail where the model is "
    "far from linear, so the largest are patched for real, beside as many drawn at random."
)
_TOKENS = {
    "query": "from the first token of the query to the end",
    "shared": "at every token that can be aligned",
    "last": "at the last token alone",
}
_PLURALS = {"head": "heads", "neuron": "neurons", "mlp": "MLPs"}
_SUMMARISED = 5


def head_map(heads: pd.DataFrame) -> go.Figure:
    table = heads.pivot_table("estimate", "number", "layer").rename("head {}".format)
    reach = float(heads["estimate"].abs().max()) or 1.0
    return heatmap(table, "Layer", "Estimate", limits=(-reach, reach))


def confirmed_bars(confirmed: pd.DataFrame) -> go.Figure:
    """The top components of one kind. Beside each stands the random one of the same rank."""
    top = _by_size(confirmed.query("chosen == 'top'"), "estimate")
    random = _by_size(confirmed.query("chosen == 'random'"), "exact")
    figure, exact = new_figure("", "Effect"), ("exact", "exact_low", "exact_high")
    for name, table, columns, colour in (
        ("estimate", top, ("estimate", "low", "high"), colour_of(0)),
        ("real patch", top, exact, colour_of(1)),
        ("real patch of a random one", random, exact, GREY),
    ):
        add_bars(figure, name, top["component"], *(table[c] for c in columns), colour=colour)
    return figure


def build_report(result: "ComponentEffects") -> Report:
    table = result.to_frame()
    kinds = {kind: rows for kind in _PLURALS if len(rows := table[table["kind"] == kind])}
    sections = [Section("Method", [_METHOD])]
    if "head" in kinds:
        sections.append(Section("Every head", [result.plot("heads")]))
    for kind, rows in kinds.items():
        if len(confirmed := rows[rows["chosen"].notna()]):
            blocks = result.plot(kind), _table(_by_size(confirmed, "estimate"))  # type: ignore[arg-type]
            sections.append(Section(f"The top {_PLURALS[kind]}", blocks))
    largest = [_by_size(rows, "estimate")[:_SUMMARISED] for rows in kinds.values()]
    name = result.model["name"]
    return Report(
        title=f"What carries the change from {name} to {result.tuned['name']}"
        if result.tuned
        else f"What carries the difference between two prompts in {name}",
        finding=_finding(result),
        summary=_table(pd.concat(largest)).dropna(axis=1, how="all"),
        sections=sections,
        provenance=result._provenance("target", "settings", "tuned"),
    )


def _finding(result: "ComponentEffects") -> list[str]:
    tokens = _TOKENS[result.settings["position"]]
    scope = f"Components were patched {tokens}. Their effects were {result._sample}."
    confirmation = result.confirmation
    sides = "the destination to the source"
    if result.tuned:
        sides = "the base to the tuned model"
    elif condition := result.settings["condition"]:
        sides = f"{condition} to the right tool"
    gap = format_interval(confirmation["gap"] if confirmation else result.gap, "+.2f")
    sentences = [f"From {sides}, {result.target['name']} changes by {gap}."]
    if not confirmation:
        return [*sentences, scope, "No estimate was confirmed by real patching."]
    for joint in confirmation["together"]:
        noun = _PLURALS[joint["kind"]][: -1 if joint["count"] == 1 else None]
        sentences.append(
            f"Patching {joint['count']} top {noun} changes it by "
            f"{format_interval(joint['top'], '+.2f')}, and as many random ones by "
            f"{format_interval(joint['random'], '+.2f')}."
        )
    return [*sentences, scope]


def _by_size(table: pd.DataFrame, column: str) -> pd.DataFrame:
    return table.sort_values(column, key=abs, ascending=False, kind="stable")


def _table(rows: pd.DataFrame) -> pd.DataFrame:
    def text(value: float, low: float, high: float) -> str:
        return format_interval({"value": value, "low": low, "high": high}, "+.2f")

    real = list(map(text, rows["exact"], rows["exact_low"], rows["exact_high"]))
    return pd.DataFrame(
        {
            "component": rows["component"],
            "chosen": rows["chosen"],
            "estimate": list(map(text, rows["estimate"], rows["low"], rows["high"])),
            "at the last token": rows["at_last"].map("{:+.2f}".format),
            "real patch": pd.Series(real, rows.index).where(rows["exact"].notna()),
        }
    )
