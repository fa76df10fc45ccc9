"""The findings of an activation patching run, in plain sentences."""

from collections.abc import Mapping
from math import hypot
from typing import TYPE_CHECKING

from interp.evaluation.report.summary import RECONSTRUCTION
from interp.probing.intervals import as_number
from interp.probing.patching.pairs import NO_TOOLS
from interp.probing.schema import PatchEffects, ProxyCheck
from interp.reports.intervals import format_interval, points_text, sign_of
from interp.statistics.schema import Interval

if TYPE_CHECKING:
    from interp.probing.patching.result import Patching

TITLES = {
    "training": "From the base checkpoint into the trained one",
    "twin": "From a control prompt into its distractor twin",
    NO_TOOLS: "From one country's capital into another's",
}

_HALF: Interval = {"value": 0.5, "low": 0.5, "high": 0.5}


def summarise_findings(result: "Patching") -> list[str]:
    return [
        *(_location(name, result.experiments) for name in result.experiments),
        _proxy(result.proxy),
        "Effects on tool prompts are changes in the log-odds of a call against a decline, on test "
        "tools and with 95% intervals.",
        *([RECONSTRUCTION] if result.items["reconstruction"] else []),
    ]


def _location(name: str, experiments: Mapping[str, PatchEffects]) -> str:
    """Say at which layers an experiment's effect arises, beside the control without tools."""
    effects, control = experiments[name], experiments[NO_TOOLS]
    late, stream = effects["late_share"], list(map(as_number, effects["stream"]["value"]))
    opening = (
        f"{TITLES[name]}, patching moves the log-odds by {format_interval(effects['gap'], '+.2f')}"
    )
    if not _has_effect(effects):
        return f"{opening}. There is no clear effect to locate."
    half = next(layer for layer, value in enumerate(stream) if value / stream[-1] >= 0.5)
    place = {1: "late", 0: "not clearly late", -1: "not late"}[sign_of(_minus(late, _HALF))]
    text = (
        f"{opening}. The effect is {place}: half is there by layer {half} of {len(stream)}, and "
        f"the last third of the layers adds {format_interval(late, '.0%')}"
    )
    if name == NO_TOOLS:
        return f"{text}."
    if _has_effect(control):
        lead = points_text(_minus(late, control["late_share"]))
        text += f", which is {lead} against their share in recalling a capital city"
    return (
        f"{text}. At layer {half}, one direction moves it by "
        f"{as_number(effects['direction']['value'][half]):+.2f}, and random ones by at most "
        f"{as_number(effects['random'][half]):.2f}."
    )


def _has_effect(effects: PatchEffects) -> bool:
    stream = effects["stream"]
    last_layer = {"low": stream["low"][-1], "high": stream["high"][-1]}
    return bool(sign_of(effects["gap"]) and sign_of(last_layer))


def _minus(first: Interval, second: Interval) -> Interval:
    """The difference between two independent estimates whose intervals are symmetric."""
    value = as_number(first["value"]) - as_number(second["value"])
    reach = hypot(*(as_number(side["high"]) - as_number(side["value"]) for side in (first, second)))
    return {"value": value, "low": value - reach, "high": value + reach}


def _proxy(proxy: ProxyCheck) -> str:
    for scores, where in (
        (proxy.get("tool absent"), "whose tool is absent"),
        (proxy.get("pooled"), "of any condition"),
    ):
        if scores:
            return (
                "The log-odds that an answer starts as a call tell judged calls from other replies "
                f"with AUROC {format_interval(scores['auroc'])}, on {scores['n']} test items "
                f"{where}."
            )
    return (
        "Too few test replies were calls, or too few were not, to check that the log-odds of a "
        "call predict the judged replies. Raise --tools (tools= in load_items)."
    )
