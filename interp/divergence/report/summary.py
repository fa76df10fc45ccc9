"""The findings of a divergence run, as sentences that claim only what the intervals support."""

from collections.abc import Sequence
from math import floor, log10

from interp.divergence.aggregation import gap_name
from interp.divergence.sampling import TOOL
from interp.divergence.schema import CheckpointInfo
from interp.divergence.view import CheckpointView
from interp.reports.intervals import format_interval

# A shift below this share of the activation's norm is rounding error in fp32.
_NO_SHIFT = 1e-4


def summarise_findings(base: CheckpointInfo, view: CheckpointView) -> list[str]:
    shifts = view.by_layer(TOOL, "relative_shift")
    moved = [n for n, v in enumerate(shifts["value"]) if v and v > _NO_SHIFT] if shifts else None
    if moved == []:
        twins = base["weights_hash"] == view.checkpoint["model"]["weights_hash"]
        reason = " They have the same weights." if twins else ""
        return [
            f"The two do not differ at {view.site} on these tool prompts.{reason}",
            _sample_size(view),
        ]
    sentences = [_compared_with(view, reference) for reference in view.references]
    sentences += [
        _least_alike_layer(view, moved),
        _shift_size(view),
        _final_kl(view),
        _largest_weight_change(view),
    ]
    return [sentence for sentence in (*sentences, _sample_size(view)) if sentence]


def decimals_for(view: CheckpointView) -> int:
    """Enough decimals to show a CKA that is very near 1."""
    mean = view.mean(TOOL, "cka")
    change = 1 - mean["value"] if mean and mean["value"] is not None else 0
    return min(6, max(3, 1 - floor(log10(change)))) if change > 0 else 3


def _compared_with(view: CheckpointView, reference: str) -> str:
    tool, other, gap = (view.mean(name, "cka") for name in (TOOL, reference, gap_name(reference)))
    if not (tool and other and gap):
        return f"CKA is undefined on tool or {reference} prompts: the activations do not vary."
    style = f".{decimals_for(view)}f"
    low, high = gap["low"], gap["high"]
    if low is None or high is None:
        claim = f"There are too few groups to tell tool prompts from {reference}"
    elif low <= 0 <= high:
        claim = f"The change on tool prompts is not clearly different from that on {reference}"
    else:
        degree = "more" if high < 0 else "less"
        claim = f"Representations changed {degree} on tool prompts than on {reference}"
    return (
        f"{claim}: CKA, averaged over layers, is {tool['value']:{style}} against "
        f"{other['value']:{style}}, a gap of {format_interval(gap, '+' + style)}."
    )


def _least_alike_layer(view: CheckpointView, moved: Sequence[int] | None) -> str:
    curve = view.by_layer(TOOL, "cka")
    known = {n: v for n, v in enumerate(curve["value"]) if v is not None} if curve else {}
    if not known:
        return ""
    layer = min(known, key=known.__getitem__)
    onset = f" Nothing moves before layer {moved[0]}." if moved and moved[0] else ""
    return (
        f"On tool prompts the two are least alike at {view.site} of layer {layer} "
        f"(CKA {known[layer]:.{decimals_for(view)}f}, where 1 is the same geometry).{onset}"
    )


def _shift_size(view: CheckpointView) -> str:
    size, share = view.mean(TOOL, "relative_shift"), view.mean(TOOL, "leading_share")
    if not (size and share):
        return "The models differ in shape, so only the measures that need no shared space apply."
    return (
        f"Tool activations moved by {size['value']:.1%} of their norm on average, and within a "
        f"condition each layer's leading direction carries {share['value']:.0%} of that shift."
    )


def _final_kl(view: CheckpointView) -> str:
    if not (final := view.checkpoint["final_kl"]):
        return ""
    parts = [f"{format_interval(final[name], '.3g')} on {name}" for name in view.main_sets]
    return f"The KL between next-token predictions, in nats, is {'; '.join(parts)}."


def _largest_weight_change(view: CheckpointView) -> str:
    changed = [weight for weight in view.checkpoint["weights"] if weight["relative"]]
    if not changed:
        return ""
    top = max(changed, key=lambda weight: weight["relative"] or 0)
    place = top["module"] if top["layer"] is None else f"{top['module']} of layer {top['layer']}"
    return f"The weight that changed most is {place}, by {top['relative']:.2%} of its norm."


def _sample_size(view: CheckpointView) -> str:
    inputs = view.inputs
    source = ", from a model-written reconstruction of SimpleToolHalluBench"
    return (
        f"Each set has {inputs['items_per_set']} prompts. Tool figures are the mean of "
        f"{len(inputs['conditions'])} conditions over {inputs['groups']} tools"
        f"{source if inputs['reconstruction'] else ''}. Brackets are 95% intervals."
    )
