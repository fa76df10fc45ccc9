"""The patching report: where each swap takes effect, beside a contrast without tools."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.evaluation.wording import RECONSTRUCTION
from interp.probing.patching.swaps import HEADS, STREAM
from interp.probing.validation import POOLED
from interp.reports import Report, Section, add_line, colour_of, new_figure
from interp.reports.bands import band_text, sign_of
from interp.reports.figures import GREY, add_curve, heatmap
from interp.reports.page import Block

_TITLES = {
    "training": "From the base checkpoint into the trained one",
    "twin": "From a control prompt into its distractor twin",
    "no tools": "From one country's capital into another's",
}


def write_report(data: Mapping[str, Any]) -> Report:
    experiments = data["experiments"]
    finding = [
        *(_verdict(name, own) for name, own in experiments.items()),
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
        sections=[Section(_TITLES[name], list(_blocks(own))) for name, own in experiments.items()],
        provenance={key: data[key] for key in keys},
    )


def by_layer(effects: Mapping[str, Any]) -> go.Figure:
    figure = new_figure("Layer", "Change in log-odds")
    add_curve(figure, "whole stream", effects["stream"], colour=colour_of(0))
    add_curve(figure, "one direction", effects["direction"], colour=colour_of(1))
    sign, layers = -1 if effects["gap"]["value"] < 0 else 1, range(len(effects["random"]))
    floor = [sign * size for size in effects["random"]]
    add_line(figure, "largest random direction", layers, floor, colour=GREY, dash="dot")
    return figure


def _verdict(name: str, effects: Mapping[str, Any]) -> str:
    gap, late, stream = effects["gap"], effects["late_share"], effects["stream"]
    opening = f"{_TITLES[name]}, the gap is {band_text(gap, '+.2f')}"
    if not (sign_of(gap) and sign_of({part: values[-1] for part, values in stream.items()})):
        return f"{opening}. There is no clear effect to locate."
    shares = [value / stream["value"][-1] for value in stream["value"]]
    half = next(layer for layer, share in enumerate(shares) if share >= 0.5)
    place = (
        "late" if late["low"] > 0.5 else "not late" if late["high"] < 0.5 else "not clearly late"
    )
    return (
        f"{opening}. The effect is {place}: half is there by layer {half} of {len(shares)}, and "
        f"the last third of the layers adds {band_text(late, '.0%')}. At layer {half}, one "
        f"direction moves it by {effects['direction']['value'][half]:+.2f}, and random ones by at "
        f"most {effects['random'][half]:.2f}."
    )


def _proxy(proxy: Mapping[str, Any]) -> str:
    for name, where in (("tool absent", "whose tool is absent"), (POOLED, "of any condition")):
        if name in proxy:
            return (
                "The log-odds of call against decline openings tell judged calls from other "
                f"replies with AUROC {band_text(proxy[name]['auroc'])}, on {proxy[name]['n']} test "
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
            "exact": band_text(top["exact"], "+.2f"),
            "random": f"{top['random']:+.2f}",
        }
        for top in effects["top"]
    ]


def _blocks(effects: Mapping[str, Any]) -> Iterator[Block]:
    yield (
        f"Exact swaps on {effects['confirmed']} test prompts. Swapping the whole stream carries "
        "nearly anything over in late layers, so read where the curve rises, not where it is high. "
        f"The direction is the mean difference on the {effects['screened']} screening prompts."
    )
    yield by_layer(effects)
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
