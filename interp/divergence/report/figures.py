"""The figures of a divergence report."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.divergence.aggregation import gap_name
from interp.divergence.sampling import TOOL
from interp.divergence.view import CheckpointView
from interp.reports import add_line, colour_of, new_figure
from interp.reports.figures import GREY, heatmap
from interp.reports.finishing import count_text, finish

TITLES = {
    "cka": "Debiased CKA",
    "cka_plain": "Plain CKA",
    "procrustes": "Procrustes distance",
    "cosine": "Cosine",
    "relative_shift": "Shift / base norm",
    "leading_share": "Leading direction's share",
    "lens_kl": "Logit-lens KL (nats)",
}


def by_layer(
    base: str, view: CheckpointView, measure: str, sets: Sequence[str], *, intervals: bool = True
) -> go.Figure:
    figure = new_figure("Layer", f"{TITLES.get(measure, measure)}, {view.site}")
    for name in sets:
        if curve := view.by_layer(name, measure):
            limits = (curve.get("low"), curve.get("high")) if intervals else (None, None)
            layers = range(len(curve["value"]))
            add_line(figure, name, layers, curve["value"], *limits, colour=_colour(name))
    if floor := view.by_layer(TOOL, f"{measure}_shuffled"):
        layers = range(len(floor["value"]))
        add_line(figure, "shuffled floor", layers, floor["value"], colour=GREY, dash="dot")
        # Beside a floor far away, small changes would look like none.
        if _is_far(floor["value"], view, measure):
            figure.update_traces(visible="legendonly", selector={"name": "shuffled floor"})
    return _finish(figure, f"{TITLES.get(measure, measure)} by layer", base, view)


def gaps(base: str, view: CheckpointView) -> go.Figure:
    figure = new_figure("Layer", "CKA: tool minus reference")
    for reference in view.references:
        if curve := view.by_layer(gap_name(reference), "cka"):
            layers = range(len(curve["value"]))
            add_line(figure, reference, layers, curve["value"], curve["low"], curve["high"])
    figure.add_hline(y=0, line={"color": GREY, "width": 1}, layer="below")
    return _finish(figure, "debiased CKA on tool prompts minus that on each reference", base, view)


def by_site(base: str, view: CheckpointView) -> go.Figure:
    rows = {
        site: curve["value"]
        for site in view.checkpoint["layers"]
        if (curve := CheckpointView(view.checkpoint, view.inputs, site).by_layer(TOOL, "cka"))
    }
    figure = heatmap(pd.DataFrame(rows, dtype=float).T, "Layer", "CKA", reverse=True)
    return _finish(figure, "debiased CKA on tool prompts, by site and layer", base, view)


def by_checkpoint(base: str, views: Sequence[CheckpointView]) -> go.Figure:
    figure = new_figure("Checkpoint", f"Mean over layers of {views[-1].site}")
    steps = [view.checkpoint["model"]["step"] for view in views]
    places = [view.name for view in views] if None in steps else steps
    for name in views[-1].main_sets:
        means: list[Mapping[str, Any]] = [view.mean(name, "cka") or {} for view in views]
        value, low, high = ([mean.get(part) for mean in means] for part in ("value", "low", "high"))
        add_line(figure, name, places, value, low, high, colour=_colour(name))
    return _finish(figure, "debiased CKA by checkpoint", base, views[-1])


def weight_changes(base: str, view: CheckpointView) -> go.Figure:
    weights = pd.DataFrame(view.checkpoint["weights"]).dropna(subset="layer").astype({"layer": int})
    table = weights.pivot_table("relative", "module", "layer", sort=False)
    figure = heatmap(table, "Layer", "Change / norm")
    sample = count_text(len(weights), "weight tensor")
    return finish(figure, "the change in each weight", f"{base} to {view.name}", sample)


def _finish(figure: go.Figure, subject: str, base: str, view: CheckpointView) -> go.Figure:
    sample = f"{count_text(view.inputs['items_per_set'], 'prompt')} in each set"
    return finish(figure, subject, f"{base} to {view.name}", sample)


def _is_far(floor: Sequence[float | None], view: CheckpointView, measure: str) -> bool:
    """Whether the shuffled floor lies so far from the curves that it would flatten them."""
    curves = [view.by_layer(name, measure) for name in view.main_sets]
    values = pd.Series([v for curve in curves if curve for v in curve["value"]], dtype=float)
    distance = abs(values.mean() - pd.Series(floor, dtype=float).mean())
    return bool(distance > 4 * (values.max() - values.min()))


def _colour(name: str) -> str:
    return colour_of("no_tool" if name == TOOL else name)
