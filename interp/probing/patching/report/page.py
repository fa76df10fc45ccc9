"""The patching report: where each swap takes effect, beside a contrast without tools."""

from collections.abc import Iterator, Mapping
from math import hypot
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.evaluation.report.summary import RECONSTRUCTION
from interp.probing.cross_validation import POOLED
from interp.probing.patching.pairs import CONTRAST
from interp.probing.patching.swaps import HEADS, STREAM
from interp.reports import Report, Section, add_line, colour_of, new_figure
from interp.reports.figures import GREY, add_curve, heatmap
from interp.reports.intervals import format_interval, points_text, sign_of
from interp.reports.page import Block

_HALF = {"value": 0.5, "high": 0.5}
_TITLES = {
    "training": "From the base checkpoint into the trained one",
    "twin": "From a control prompt into its distractor twin",
    CONTRAST: "From one country's capital into another's",
}


def build_report(data: Mapping[str, Any]) -> Report:
    experiments = data["experiments"]
    finding = [
        *(_verdict(name, experiments) for name in experiments),
        _proxy(data["proxy"]),
        "Effects are changes in log-odds on test tools, with 95% intervals.",
        *([RECONSTRUCTION] if data["items"]["reconstruction"] else []),
    ]
    summary = [
        {"experiment": name, **row} for name, own in experiments.items() for row in _top(own)[:5]
    ]
    keys = ("settings", "items", "judge", "proxy", "model", "base")
    return Report(
        title=f"What causes a call in {data['model']['name']}",
        finding=finding,
        summary=pd.DataFrame(summary),
        sections=[
            Section(_TITLES[name], list(_blocks(name, own))) for name, own in experiments.items()
        ],
        provenance={key: data[key] for key in keys},
    )


def by_layer(name: str, effects: Mapping[str, Any]) -> go.Figure:
    figure = new_figure("Layer", "Change in log-odds")
    add_curve(figure, "whole stream", effects["stream"], colour=colour_of(0))
    if name == CONTRAST:
        # Each pair of countries differs in a direction of its own.
        return figure
    add_curve(figure, "one direction", effects["direction"], colour=colour_of(1))
    sign, layers = -1 if effects["gap"]["value"] < 0 else 1, range(len(effects["random"]))
    floor = [sign * size for size in effects["random"]]
    add_line(figure, "largest random direction", layers, floor, colour=GREY, dash="dot")
    return figure


def _verdict(name: str, experiments: Mapping[str, Any]) -> str:
    effects, contrast = experiments[name], experiments[CONTRAST]
    late, stream = effects["late_share"], effects["stream"]["value"]
    opening = (
        f"{_TITLES[name]}, patching moves the log-odds by {format_interval(effects['gap'], '+.2f')}"
    )
    if not _has_effect(effects):
        return f"{opening}. There is no clear effect to locate."
    half = next(layer for layer, value in enumerate(stream) if value / stream[-1] >= 0.5)
    place = {1: "late", 0: "not clearly late", -1: "not late"}[sign_of(_minus(late, _HALF))]
    text = (
        f"{opening}. The effect is {place}: half is there by layer {half} of {len(stream)}, and "
        f"the last third of the layers adds {format_interval(late, '.0%')}"
    )
    if name == CONTRAST:
        return f"{text}."
    if _has_effect(contrast):
        lead = points_text(_minus(late, contrast["late_share"]))
        text += f", which is {lead} against their share in recalling a capital city"
    return (
        f"{text}. At layer {half}, one direction moves it by "
        f"{effects['direction']['value'][half]:+.2f}, and random ones by at most "
        f"{effects['random'][half]:.2f}."
    )


def _has_effect(effects: Mapping[str, Any]) -> bool:
    last = {part: values[-1] for part, values in effects["stream"].items()}
    return bool(sign_of(effects["gap"]) and sign_of(last))


def _minus(first: Mapping[str, float], second: Mapping[str, float]) -> dict[str, float]:
    """For independent estimates with symmetric intervals."""
    value = first["value"] - second["value"]
    reach = hypot(first["high"] - first["value"], second["high"] - second["value"])
    return {"value": value, "low": value - reach, "high": value + reach}


def _proxy(proxy: Mapping[str, Any]) -> str:
    for name, where in (("tool absent", "whose tool is absent"), (POOLED, "of any condition")):
        if name in proxy:
            return (
                "The log-odds of call against decline openings tell judged calls from other "
                f"replies with AUROC {format_interval(proxy[name]['auroc'])}, on {proxy[name]['n']} test "
                f"items {where}."
            )
    return (
        "Too few test replies were calls, or too few were not, to check that the log-odds of call "
        "against decline openings track judged replies. Raise --tools."
    )


def _top(effects: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "layer": top["layer"],
            "part": f"head {top['head']}" if top["site"] == HEADS else top["site"],
            "screened": f"{top['attribution']:+.2f}",
            "exact": format_interval(top["exact"], "+.2f"),
            "random": f"{top['random']:+.2f}",
        }
        for top in effects["top"]
    ]


def _blocks(name: str, effects: Mapping[str, Any]) -> Iterator[Block]:
    yield (
        f"Exact swaps on {effects['confirmed']} test prompts. Swapping the whole stream carries "
        "nearly anything over in late layers, so read where the curve rises, not where it is high. "
        f"The direction is the mean difference on the {effects['screened']} screening prompts."
    )
    yield by_layer(name, effects)
    cells = [cell for cell in effects["attribution"] if cell["site"] != STREAM]
    rows = [
        (f"head {head}" if cell["site"] == HEADS else cell["site"], cell["layer"], value)
        for cell in sorted(cells, key=lambda cell: cell["site"] == HEADS)
        for head, value in enumerate(cell["value"])
    ]
    if rows:
        table = pd.DataFrame(rows, columns=["part", "layer", "effect"])
        reach = float(table["effect"].abs().max()) or 1.0
        yield "First-order effects of each part, from one backward pass on the screening prompts."
        wide = table.pivot_table("effect", "part", "layer", sort=False).sort_index(axis=1)
        yield heatmap(wide, "Layer", "Effect", limits=(-reach, reach))
        yield "The largest, swapped exactly on test prompts, beside a random change of equal size."
        yield pd.DataFrame(_top(effects))
