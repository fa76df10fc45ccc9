"""The figures of a probing report."""

import html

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

_COLOURS = {POOLED: INK, CALLED_ANYWAY: colour_of(0), OUTPUT: colour_of(6)}


def by_layer(scores: PositionScores, site: str | None, subject: str) -> go.Figure:
    site = site or scores["site"]
    figure = new_figure("Layer", f"AUROC, {site}")
    for contrast, measures in scores["layers"][site].items():
        add_curve(figure, contrast, measures["auroc"], colour=_COLOURS.get(contrast))
    floor = scores["layers"][site][POOLED]["shuffled"]["value"]
    add_line(figure, "shuffled labels", range(len(floor)), floor, colour=GREY, dash="dot")
    name = main_contrast(scores)
    main, pooled = scores["contrasts"][name], scores["contrasts"][POOLED]
    if output := main["scores"].get(OUTPUT):
        level = [as_number(output["auroc"]["value"])] * 2
        label = f"the model's output ({name})"
        add_line(figure, label, [0, len(floor) - 1], level, colour=_COLOURS[OUTPUT], dash="dash")
        figure.data[-1].mode = "lines"
    title = html.escape(f"{subject}, n = {pooled['positive'] + pooled['negative']}", quote=False)
    figure.update_layout(title={"text": title, "font_size": 13, "y": 0.98}, margin_t=90)
    return figure.update_yaxes(range=[0.3, 1.02])


def by_site(scores: PositionScores, contrast: str) -> go.Figure:
    rows = {
        site: contrasts[contrast]["accuracy"]["value"]
        for site, contrasts in scores["layers"].items()
    }
    return heatmap(pd.DataFrame(rows).T - 0.5, "Layer", "Accuracy - 0.5", limits=(0, 0.5))


def knowing_against_doing(knowing: KnowingScores) -> go.Figure:
    figure = new_figure("Layer", f"AUROC, {knowing['site']}")
    for number, (name, curve) in enumerate(knowing["curves"].items()):
        add_curve(figure, name, curve, colour=colour_of(number))
        if base_curve := knowing.get("base_curves", {}).get(name):
            values, label = base_curve["value"], f"base: {name}"
            add_line(
                figure, label, range(len(values)), values, colour=colour_of(number), dash="dot"
            )
    return figure.update_yaxes(range=[0.3, 1.02])


def cosines(geometry: DirectionGeometry) -> go.Figure:
    table = pd.DataFrame(geometry["cosines"], geometry["names"], geometry["names"])
    return heatmap(table, "", "Cosine", limits=(-1, 1)).update_layout(height=260 + 28 * len(table))
