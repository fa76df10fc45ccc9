"""The divergence report: the finding, a table by layer, and the figures with how to read them."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from interp.divergence.aggregation import gap_name
from interp.divergence.report import figures
from interp.divergence.report.summary import decimals_for, summarise_findings
from interp.divergence.sampling import TOOL
from interp.divergence.schema import (
    CheckpointDivergence,
    CheckpointInfo,
    DivergenceSettings,
    InputsInfo,
)
from interp.divergence.view import CheckpointView
from interp.reports import Report, Section
from interp.reports.intervals import format_interval

_FURTHER_MEASURES = {
    "relative_shift": "The length of each item's shift, over the length of its base activation. "
    "CKA ignores a shift that all items share; this does not.",
    "cosine": "The cosine between an item's activations in the two models.",
    "leading_share": "The share of the squared shift along its leading direction. Near 1, the "
    "change is close to adding one vector.",
    "lens_kl": "KL(trained || base) between the predictions that each model's own head reads from "
    "the layer. At the last layer it is the KL of the real next-token predictions.",
    "procrustes": "The distance left after the best rotation and scaling, from 0 to 1.41.",
    "cka_plain": "Plain CKA, as most papers report it. With few items it is high even for "
    "shuffled ones, so read it against its floor.",
}


def build_report(
    base: CheckpointInfo,
    checkpoints: Sequence[CheckpointDivergence],
    inputs: InputsInfo,
    settings: DivergenceSettings,
) -> Report:
    views = [CheckpointView(checkpoint, inputs) for checkpoint in checkpoints]
    last = views[-1]
    tuned = last.checkpoint["model"]
    if base["weights_hash"] == tuned["weights_hash"] and base["think"] != tuned["think"]:
        title = f"What thinking changes inside {last.name}"
    else:
        title = f"What changed from {base['name']} to {last.name}"
    models = [checkpoint["model"] for checkpoint in checkpoints]
    return Report(
        title=title,
        finding=summarise_findings(base, last),
        summary=_layer_table(last),
        sections=list(_sections(base["name"], views)),
        provenance={"settings": settings, "inputs": inputs, "base": base, "checkpoints": models},
    )


def _sections(base: str, views: Sequence[CheckpointView]) -> Iterator[Section]:
    last = views[-1]
    yield Section(
        "Tool prompts beside ordinary ones",
        [
            "CKA compares how the two models arrange the same prompts: 1 is the same geometry, "
            "and 0 is what shuffling the prompts gives. Bands are 95% intervals over tools.",
            figures.by_layer(base, last, "cka", last.main_sets),
            "Below zero, tool prompts changed more than the reference. Each band holds for its own "
            "layer; the finding tests only the mean over layers. The sets also differ in length "
            "and variety, so a gap need not come from the tools alone.",
            figures.gaps(base, last),
        ],
    )
    if len(views) > 1:
        table = pd.DataFrame([{"checkpoint": v.name, **_means(v, v.main_sets)} for v in views])
        yield Section("Along training", [figures.by_checkpoint(base, views), table])
    conditions = last.inputs["conditions"]
    yield Section(
        "By condition",
        [figures.by_layer(base, last, "cka", conditions, intervals=False), _set_table(last)],
    )
    if last.by_layer(TOOL, "cka"):
        yield Section("By site", ["Debiased CKA on tool prompts.", figures.by_site(base, last)])
    for measure, meaning in _FURTHER_MEASURES.items():
        if last.by_layer(TOOL, measure):
            figure = figures.by_layer(base, last, measure, last.main_sets)
            yield Section(figures.TITLES[measure], [meaning, figure])
    if any(weight["relative"] for weight in last.checkpoint["weights"]):
        meaning = "The Frobenius norm of each weight's change, over that of the base weight."
        yield Section("Weights", [meaning, figures.weight_changes(base, last)])


def _layer_table(view: CheckpointView) -> pd.DataFrame:
    style = f".{decimals_for(view)}f"
    columns: dict[str, Any] = {"layer": range(len(view.checkpoint["base_layers"]))}
    wanted = [
        *((f"CKA {name}", name, "cka", style, False) for name in view.main_sets),
        *((gap_name(name), gap_name(name), "cka", f"+{style}", True) for name in view.references),
        ("tool shift", TOOL, "relative_shift", ".1%", False),
        ("tool KL", TOOL, "lens_kl", ".3g", False),
    ]
    for heading, inputs, measure, column_style, has_interval in wanted:
        if curve := view.by_layer(inputs, measure):
            columns[heading] = [
                format_interval(
                    {"value": value, "low": low if has_interval else None, "high": high},
                    column_style,
                )
                for value, low, high in zip(
                    curve["value"], curve["low"], curve["high"], strict=True
                )
            ]
    return pd.DataFrame(columns)


def _set_table(view: CheckpointView) -> pd.DataFrame:
    rows = []
    for name, tokens in view.inputs["mean_tokens"].items():
        final = view.checkpoint["final_kl"].get(name)
        rows.append(
            {
                "inputs": name,
                "mean tokens": round(tokens),
                "mean CKA": _means(view, [name])[name],
                "next-token KL": format_interval(final, ".3g") if final else None,
            }
        )
    return pd.DataFrame(rows)


def _means(view: CheckpointView, names: Sequence[str]) -> dict[str, str | None]:
    style = f".{decimals_for(view)}f"
    means = {name: view.mean(name, "cka") for name in names}
    return {name: format_interval(mean, style) if mean else None for name, mean in means.items()}
