"""Checking that edits fit a model and each other, before anything is computed."""

import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from interp.engine.hooks.architecture import Block
from interp.engine.hooks.edits.arguments import each
from interp.engine.hooks.edits.kinds import Ablation, AnyEdit, Edit, Edits
from interp.engine.hooks.edits.triggers import Gate
from interp.errors import InterpError

_READ_ONLY = {
    "head_out": 'Use "head_values", from which it is computed, or "attn_out"',
    "attn_pattern": 'Use "head_values", which is what the heads read through their patterns',
    "logits": 'Use "resid_post" in the last layer',
}


def checked_edits(
    edit: Edits, depth: int, width: int, blocks: Sequence[Block] = ()
) -> tuple[AnyEdit, ...]:
    """Return the edits as a tuple, after checking that they fit the model and each other.

    In the result, every layer is counted from 0. `blocks` are needed only for edits to heads and
    neurons.
    """
    edits = _counted_from_zero(_listed(edit), depth)
    gates = [e.gate for e in edits if e.gate]
    for gate in gates:
        _check_vector(gate.layer, gate.weight, depth, width)
    for applied in edits:
        _check_site(applied)
        if applied.site in ("head_values", "mlp_neurons"):
            _check_layer(applied.layer, depth)
            _check_inner(applied, blocks[applied.layer])
        elif isinstance(applied, Edit):
            _check_vector(applied.layer, applied.vector, depth, width)
        else:
            _check_layer(applied.layer, depth)
            _check_shape(applied, [(), (width,)])
    _check_triggers(edits, gates)
    return edits


def _listed(edit: Any) -> tuple[AnyEdit, ...]:
    is_many = isinstance(edit, Iterable) and not hasattr(edit, "shape")
    edits = tuple(edit) if is_many else () if edit is None or edit is False else (edit,)
    for value in edits:
        if not isinstance(value, AnyEdit):
            fix = "A vector goes in Edit(layer=..., vector=...)"
            if hasattr(value, "edits"):
                fix = "For a steering intervention, give its `edits`"
            elif callable(value):
                fix = "A function goes in Hook(function, layer=...)"
            raise InterpError(
                f"`edit` takes an Edit, an Ablation, a Hook or a list of them, and got "
                f"{reprlib.repr(value)}. {fix}."
            )
    return edits


def _counted_from_zero(edits: Sequence[AnyEdit], depth: int) -> tuple[AnyEdit, ...]:
    """Replace each edit or gate that has a negative layer. Edits that share a gate still do."""

    def counted(part: Any) -> Any:
        return replace(part, layer=part.layer + depth) if part.layer in range(-depth, 0) else part

    gates = {e.gate: counted(e.gate) for e in edits if e.gate and e.gate.layer not in range(depth)}
    return tuple(
        replace(counted(e), gate=gates[e.gate]) if e.gate in gates else counted(e) for e in edits
    )


def _check_site(edit: AnyEdit) -> None:
    if edit.site in _READ_ONLY:
        raise InterpError(
            f"The site {edit.site!r} can be captured but not edited. {_READ_ONLY[edit.site]}."
        )
    if edit.site == "resid_mid" and not (isinstance(edit, Edit) and edit.clamp is None):
        raise InterpError(
            "No module outputs resid_mid, so it cannot be clamped, ablated or hooked. "
            "Use resid_post."
        )


def _check_layer(layer: int, depth: int) -> None:
    if layer not in range(depth):
        raise InterpError(
            f"The edit is for layer {layer!r}. This model needs a layer from 0 to {depth - 1}."
        )


def _check_vector(layer: int, vector: Tensor, depth: int, width: int) -> None:
    if layer not in range(depth) or vector.shape != (width,):
        raise InterpError(
            f"The edit is for layer {layer!r} and shape {tuple(vector.shape)}. This model "
            f"needs a layer from 0 to {depth - 1} and shape ({width},)."
        )


def _check_inner(edit: AnyEdit, block: Block) -> None:
    """Check the heads or neurons of an edit. The model itself refuses a layer that has none."""
    if not (width := block.inner_width(edit.site)):
        return
    unit, count = ("head", block.n_heads) if edit.site == "head_values" else ("neuron", width)
    chosen = getattr(edit, unit, None)
    for index in [] if chosen is None else each(chosen):
        if not 0 <= index < count:
            raise InterpError(f"Layer {edit.layer} has no {unit} {index}. Use 0 to {count - 1}.")
    whole = (count, width // count) if unit == "head" else (width,)
    if isinstance(edit, Edit):
        _check_shape(edit, [(width,) if chosen is None else whole[1:]])
    else:
        is_one_head = unit == "head" and chosen is not None and len(each(chosen)) == 1
        _check_shape(edit, [(), whole, whole[1:]] if is_one_head else [(), whole])


def _check_shape(edit: AnyEdit, shapes: Sequence[tuple[int, ...]]) -> None:
    name = "to" if isinstance(edit, Ablation) else "vector"
    values = getattr(edit, name, None)
    if isinstance(values, Tensor) and tuple(values.shape) not in shapes:
        needed = " or ".join(f"shape {shape}" if shape else "a number" for shape in shapes)
        raise InterpError(
            f"`{name}` has shape {tuple(values.shape)}, and this edit to {edit.site!r} in layer "
            f"{edit.layer} needs {needed}. Take it from what `capture` gives for {edit.site!r}."
        )


def _check_triggers(edits: Sequence[AnyEdit], gates: Sequence[Gate]) -> None:
    windows = {e.window for e in edits if e.window or e.gate}
    if None in windows or len(windows) > 1:
        raise InterpError("A gated edit needs a window, and all edits must have the same one.")
    gate_layer = max((gate.layer for gate in gates), default=-1)
    if any(e.gate and (e.layer, e.site == "resid_post") <= (gate_layer, False) for e in edits):
        raise InterpError(
            f"A gate reads the output of layer {gate_layer}. Edit that, or a later layer."
        )
