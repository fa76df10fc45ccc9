"""The activation patching report: a section for each experiment, and one for the control."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from interp.probing.intervals import as_number
from interp.probing.patching.report import figures
from interp.probing.patching.report.summary import TITLES, summarise_findings
from interp.probing.patching.swaps import HEADS
from interp.probing.schema import PatchEffects
from interp.reports import Report, Section
from interp.reports.intervals import format_interval
from interp.reports.page import Block

if TYPE_CHECKING:
    from interp.probing.patching.result import Patching


def build_report(result: "Patching") -> Report:
    experiments = result.experiments.items()
    summary = [
        {"experiment": name, **row} for name, effects in experiments for row in _top(effects)[:5]
    ]
    keys = ("settings", "items", "judge", "proxy", "model", "base")
    return Report(
        title=f"What causes a call in {result.model['name']}",
        finding=summarise_findings(result),
        summary=pd.DataFrame(summary),
        sections=[
            Section(TITLES[name], list(_blocks(result.model["name"], name, effects)))
            for name, effects in experiments
        ],
        provenance={key: getattr(result, key) for key in keys},
    )


def _top(effects: PatchEffects) -> list[dict[str, int | str]]:
    return [
        {
            "layer": top["layer"],
            "part": f"head {top['head']}" if top["site"] == HEADS else top["site"],
            "screened": f"{as_number(top['attribution']):+.2f}",
            "exact": format_interval(top["exact"], "+.2f"),
            "random": f"{as_number(top['random']):+.2f}",
        }
        for top in effects["top"]
    ]


def _blocks(model: str, name: str, effects: PatchEffects) -> Iterator[Block]:
    yield (
        f"These are exact patches on {effects['confirmed']} test prompts. Patching the whole "
        "stream carries nearly anything over in late layers, so read where the curve rises, not "
        f"where it is high. The direction is the mean difference on the {effects['screened']} "
        "screening prompts."
    )
    yield figures.by_layer(model, name, effects)
    if (heatmap := figures.attributions(model, name, effects)) is not None:
        yield "First-order effects of each part, from one backward pass on the screening prompts."
        yield heatmap
        yield "The largest, patched exactly on test prompts, beside a random change of equal size."
        yield pd.DataFrame(_top(effects))
