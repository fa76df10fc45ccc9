"""What each kind of edit does to the activations of one forward pass.

Callers give and see activations as they are added to the residual stream. A module's output may be
multiplied on its way there, as in Granite, and `scale` is that factor.
"""

from dataclasses import replace

import torch
from einops import rearrange
from jaxtyping import Bool, Float
from torch import Tensor

from interp.engine.hooks.edits.arguments import as_tensor, each
from interp.engine.hooks.edits.kinds import Ablation, AnyEdit, Edit, Hook
from interp.errors import InterpError

Pass = Float[Tensor, "row column ..."]


def on_device(edit: AnyEdit, device: torch.device) -> AnyEdit:
    if isinstance(edit, Edit):
        return replace(edit, vector=edit.vector.to(device))
    if isinstance(edit, Ablation) and isinstance(edit.to, Tensor):
        return replace(edit, to=edit.to.to(device))
    return edit


def written(
    edit: AnyEdit,
    activation: Pass,
    active: Bool[Tensor, "row column"] | None,
    scale: float,
    n_heads: int,
) -> Pass:
    """The activations with the edit made at the `active` tokens, or else at all of them.

    `n_heads` is 0 unless the last axis holds the heads side by side.
    """
    split = activation
    if n_heads:
        split = rearrange(activation, "row column (head d) -> row column head d", head=n_heads)
    if isinstance(edit, Hook):
        assert active is not None
        return _called(edit, split, active, scale).reshape(activation.shape)
    if isinstance(edit, Ablation):
        edited = _ablated(edit, split, scale).reshape(activation.shape)
    elif edit.head is None:
        edited = _added(edit, activation, scale)
    else:
        edited = split.clone()
        edited[:, :, edit.head] = _added(edit, split[:, :, edit.head], scale)
        edited = edited.reshape(activation.shape)
    if active is None:
        return edited
    return torch.where(active[..., None].to(activation.device), edited, activation)


def _added(edit: Edit, activation: Pass, scale: float) -> Pass:
    return activation + (edit.change(activation * scale) / scale).to(activation.dtype)


def _ablated(ablation: Ablation, activation: Pass, scale: float) -> Pass:
    to = ablation.to.float() if isinstance(ablation.to, Tensor) else activation.new_zeros(())
    replacement = (to / scale).to(activation.dtype).expand_as(activation)
    units = ablation.neuron if ablation.head is None else ablation.head
    if units is None:
        return replacement.clone()
    edited = activation.clone()
    edited[:, :, each(units)] = replacement[:, :, each(units)]
    return edited


def _called(hook: Hook, activation: Pass, active: Tensor, scale: float) -> Pass:
    edited = activation.clone()
    for row in active.any(1).nonzero()[:, 0].tolist():
        columns = active[row].nonzero()[:, 0].to(activation.device)
        original = activation[row, columns][None]
        shown = original.float() * scale
        result = _result(hook, shown.clone())
        # Scaling there and back would round the values that the function left alone.
        edited[row, columns] = torch.where(
            result == shown, original, (result / scale).to(original)
        )[0]
    return edited


def _result(hook: Hook, given: Tensor) -> Tensor:
    returned = hook.function(given)
    result = given if returned is None else as_tensor(returned, "the hook's result")
    try:
        return result.to(given).expand_as(given)
    except RuntimeError:
        raise InterpError(
            f"The hook at {hook.site!r} in layer {hook.layer} got shape {tuple(given.shape)} and "
            f"returned shape {tuple(result.shape)}. Return the same shape, or None."
        ) from None
