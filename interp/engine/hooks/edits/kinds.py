"""The three kinds of edit: adding a vector, ablating, and calling the user's own function."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine.hooks.architecture import InnerSite, Site
from interp.engine.hooks.edits.arguments import (
    EditPosition,
    as_indices,
    as_layer,
    as_position,
    as_tensor,
    set_fields,
)
from interp.engine.hooks.edits.triggers import Gate, Window
from interp.errors import InterpError

HookFunction = Callable[[Tensor], Tensor]
"""What a backend calls at a site. It returns the activation, or a replacement for it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Edit:
    """A change to the activations at one site of one block. By default it adds a vector.

    Attributes:
        layer: The index of the block. A negative index counts from the end.
        vector: The direction to add, as a tensor or an array. Its shape is [d_model], or [d_head]
            for a head, or [d_mlp] at the site "mlp_neurons".
        site: Where in the block the change is made.
        strength: The factor by which the change is multiplied.
        clamp: If given, the activation's component along `vector` is moved to this value, and
            `vector` itself is not added. A value of 0 ablates the direction.
        window: The tokens of the reply at which the edit is applied. Without a window or a
            position, it is applied at every token.
        gate: A probe that must fire for the edit to be applied. It needs a `window`. If the gates
            of several edits fire for one prompt, only the first of those gates counts.
        head: The one attention head to change. The site is then "head_values".
        position: The tokens of the prompt at which the edit is applied. It is an index, where -1
            is the last token, a list of indices, or the name of a span such as "query".

    Example:
        ```python
        edit = Edit(layer=12, vector=direction, strength=4.0)
        replies = model.generate(items, edit=edit)
        ```
    """

    layer: int
    vector: Tensor
    site: Site | InnerSite = "resid_post"
    strength: float = 1.0
    clamp: float | None = None
    window: Window | None = None
    gate: Gate | None = None
    head: int | None = None
    position: EditPosition = None

    def __post_init__(self) -> None:
        head, vector = as_indices(self.head, "head"), as_tensor(self.vector, "vector")
        if isinstance(head, tuple):
            raise InterpError("An `Edit` changes one head. Give a list with an edit for each.")
        site = _site_of(self.site, head, None)
        if site == "head_values" and head is None and vector.ndim == 2:
            vector = vector.flatten()
        set_fields(self, head=head, vector=vector, site=site, **_place(self))

    def to_json(self) -> dict[str, Any]:
        """The edit's fields as JSON-like data, with tensors as lists."""
        gate = self.gate and {**vars(self.gate), "weight": self.gate.weight.tolist()}
        window = self.window and vars(self.window)
        data = {**vars(self), "vector": self.vector.tolist(), "window": window, "gate": gate}
        # Cache keys are made from this, and must not depend on options that are not used.
        return {k: v for k, v in data.items() if v is not None or k not in ("head", "position")}

    def change(
        self, activation: Float[Tensor, "*batch d_model"]
    ) -> Float[Tensor, "*#batch d_model"]:
        """The vector that this edit adds to the activation, in fp32."""
        vector = self.vector.to(activation.device, torch.float32)
        if self.clamp is None:
            return self.strength * vector
        unit = torch.nn.functional.normalize(vector, dim=0)
        return self.strength * (self.clamp - activation.float() @ unit)[..., None] * unit


@dataclass(frozen=True, kw_only=True, eq=False)
class Ablation:
    """An edit that replaces heads, neurons or a whole site with zeros or with a mean.

    If a behaviour goes when a part is ablated, the model needs that part for it. Zeros can be far
    from anything that later layers have seen, so a mean over other prompts is the fairer test.

    Attributes:
        layer: The index of the block. A negative index counts from the end.
        site: The site to replace. It need not be given with `head` or `neuron`.
        head: An attention head, or a list of them. The site is then "head_values".
        neuron: A neuron of the MLP, or a list of them. The site is then "mlp_neurons".
        position: The tokens of the prompt at which to ablate, as in `Edit`.
        window: The tokens of the reply at which to ablate, as in `Edit`.
        to: "zero", a number, or a mean in the shape that `Model.capture` gives for one prompt and
            one layer of the site. The mean of a single head may also be [d_head].

    Example:
        ```python
        values = model.capture(others, ["head_values"], layers=[12])["head_values"]
        ablation = Ablation(layer=12, head=[3, 7], position=-1, to=values.mean(0)[0])
        replies = model.generate(items, edit=ablation)
        ```
    """

    layer: int
    site: Site | InnerSite = "resid_post"
    head: int | Sequence[int] | None = None
    neuron: int | Sequence[int] | None = None
    position: EditPosition = None
    window: Window | None = None
    to: Literal["zero"] | float | Tensor | np.ndarray = "zero"
    gate: ClassVar[None] = None

    def __post_init__(self) -> None:
        head, neuron = as_indices(self.head, "head"), as_indices(self.neuron, "neuron")
        # Replacing every head's output is the same as replacing every head's values.
        site = "head_values" if self.site == "head_out" else self.site
        set_fields(self, head=head, neuron=neuron, site=_site_of(site, head, neuron))
        set_fields(self, **_place(self))
        if not isinstance(self.to, str):
            set_fields(self, to=as_tensor(self.to, "to"))
        elif self.to != "zero":
            raise InterpError(
                f'`to` is {self.to!r}. Give "zero", or a mean over prompts of your choice: '
                f"model.capture(prompts, [{self.site!r}])[{self.site!r}][:, {self.layer}].mean(0)."
            )

    def to_json(self) -> dict[str, Any]:
        """The ablation's fields as JSON-like data, with tensors as lists."""
        to = self.to.tolist() if isinstance(self.to, Tensor) else self.to
        return {**vars(self), "window": self.window and vars(self.window), "to": to}


@dataclass(frozen=True, eq=False)
class Hook:
    """An edit that passes the activations at one site through your own function.

    The function is called for one prompt at a time, and never sees padding. It gets all of the
    prompt's tokens in one call, and then one call for each token of the reply. Nothing that a call
    with a hook computes is cached, and its prompts do not share prefixes.

    Attributes:
        function: It takes an fp32 tensor of shape [1, token, width], which is [1, token, head,
            d_head] at "head_values". It returns a replacement, or None to keep the tensor with any
            changes that it made in place.
        layer: The index of the block. A negative index counts from the end.
        site: Where in the block the function is called.
        position: The tokens of the prompt that the function gets, as in `Edit`.
        window: The tokens of the reply that the function gets, as in `Edit`.

    Example:
        ```python
        halve = Hook(lambda activation: activation / 2, layer=12, site="mlp_out")
        replies = model.generate(items, edit=halve)
        ```
    """

    function: Callable[[Tensor], Tensor | np.ndarray | None]
    _: KW_ONLY
    layer: int
    site: Site | InnerSite = "resid_post"
    position: EditPosition = None
    window: Window | None = None
    gate: ClassVar[None] = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InterpError(
                f"A `Hook` needs a function, and got a {type(self.function).__name__}. "
                "Write Hook(function, layer=..., site=...)."
            )
        set_fields(self, **_place(self))


AnyEdit = Edit | Ablation | Hook
Edits = AnyEdit | Sequence[AnyEdit] | None


def has_function(edits: Sequence[AnyEdit]) -> bool:
    """Whether any of the edits calls a user's function, which may do anything."""
    return any(isinstance(edit, Hook) for edit in edits)


def _place(edit: AnyEdit) -> dict[str, Any]:
    position = as_position(edit.position)
    if position is not None and edit.window:
        raise InterpError(
            "An edit takes a `position` in the prompt or a `window` in the reply, but not both. "
            "Give a list of two edits."
        )
    return {"layer": as_layer(edit.layer), "position": position}


def _site_of(site: str, head: object, neuron: object) -> str:
    """The site at which heads or neurons are changed, if the caller's site agrees with it."""
    if head is None and neuron is None:
        return site
    if neuron is None and site in ("resid_post", "attn_out", "head_out", "head_values"):
        return "head_values"
    if head is None and site in ("resid_post", "mlp_out", "mlp_neurons"):
        return "mlp_neurons"
    raise InterpError(
        f"The site {site!r} does not go with head={head} and neuron={neuron}. Give either heads "
        "or neurons, and leave `site` out."
    )
