"""The figures of a probing report."""

import pandas as pd
import plotly.graph_objects as go

from interp.probing.cross_validation import POOLED
from interp.probing.intervals import as_number
from interp.probing.output_control import OUTPUT
from interp.probing.report.summary import main_contrast
from interp.probing.schema import DirectionGeometry, KnowingScores, PositionScores
from interp.probing.targets import CALLED_ANYWAY
from interp.reports import add_line, colour_of, new_figure
from interp.reports.figures import GREY, INK, add_curve, heatmap
from interp.reports.finishing import count_text, finish

_COLOURS = {POOLED: INK, CALLED_ANYWAY: colour_of(0), OUTPUT: colour_of(6)}


def by_layer(scores: PositionScores, site: str | None, model: str, subject: str) -> go.Figure:
    site = site or scores["site"]
    figure = new_figure("Layer", f"AUROC, {site}")
    for contrast, measures in scores["layers"][site].items():
        add_curve(figure, contrast, measures["auroc"], colour=_COLOURS.get(contrast))
    floor = scores["layers"][site][POOLED]["shuffled"]["value"]
    add_line(figure, "shuffled labels", range(len(floor)), floor, colour=GREY, dash="dot")
    name = main_contrast(scores)
    if output := scores["contrasts"][name]["scores"].get(OUTPUT):
        level = [as_number(output["auroc"]["value"])] * 2
        label = f"the model's output ({name})"
        add_line(figure, label, [0, len(floor) - 1], level, colour=_COLOURS[OUTPUT], dash="dash")
        figure.data[-1].mode = "lines"
    return finish(_with_auroc_axis(figure), f"probes for {subject}", model, sample_of(scores))


def by_site(scores: PositionScores, contrast: str, model: str, subject: str) -> go.Figure:
    rows = {
        site: contrasts[contrast]["accuracy"]["value"]
        for site, contrasts in scores["layers"].items()
    }
    figure = heatmap(pd.DataFrame(rows).T - 0.5, "Layer", "Accuracy - 0.5", limits=(0, 0.5))
    subject = f"probes for {subject}, by site ({contrast})"
    return finish(figure, subject, model, sample_of(scores, contrast))


def knowing_against_doing(knowing: KnowingScores, model: str, sample: str) -> go.Figure:
    figure = new_figure("Layer", f"AUROC, {knowing['site']}")
    for number, (name, curve) in enumerate(knowing["curves"].items()):
        add_curve(figure, name, curve, colour=colour_of(number))
        if base_curve := knowing.get("base_curves", {}).get(name):
            values, label = base_curve["value"], f"base: {name}"
            add_line(
                figure, label, range(len(values)), values, colour=colour_of(number), dash="dot"
            )
    subject = f"probes for an absent tool and for a call ({knowing['contrast']})"
    return finish(_with_auroc_axis(figure), subject, model, sample)


def cosines(geometry: DirectionGeometry, model: str, sample: str) -> go.Figure:
    table = pd.DataFrame(geometry["cosines"], geometry["names"], geometry["names"])
    figure = heatmap(table, "", "Cosine", limits=(-1, 1)).update_layout(
        height=260 + 28 * len(table)
    )
    subject = f"cosines between directions in {geometry['site']} of layer {geometry['layer']}"
    return finish(figure, subject, model, sample)


def sample_of(scores: PositionScores, contrast: str = POOLED) -> str:
    counts = scores["contrasts"][contrast]
    return count_text(counts["positive"] + counts["negative"], "example")


def _with_auroc_axis(figure: go.Figure) -> go.Figure:
    """Start the y axis at 0.3, or lower if a line would be cut off there."""
    values = [value for trace in figure.data if not trace.fill for value in trace.y]
    return figure.update_yaxes(range=[min([0.3, *(value - 0.02 for value in values)]), 1.02])
