"""`mean_difference`: a direction to steer with, from two lists of prompts."""

from collections.abc import Sized

import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine import Model
from interp.engine.hooks import Site
from interp.engine.model import Prompts
from interp.errors import InterpError
from interp.probing.config import checked_sites
from interp.probing.positions import ProbePosition, checked_positions


def mean_difference(
    model: Model,
    positive: Prompts,
    negative: Prompts,
    *,
    layer: int | None = None,
    site: Site = "resid_post",
    position: ProbePosition = "last",
    max_new_tokens: int = 256,
) -> Float[Tensor, "*layer d_model"]:
    """Compute the mean activation on one list of prompts minus the mean on another.

    Adding this vector moves the model towards how it treats the `positive` prompts. It is not
    normalised, so an `Edit` of strength 1 moves an activation by the whole gap between the means.
    The two lists should differ only in the property that you want to capture.

    Args:
        model: A loaded model.
        positive: The prompts that have the property, in any form that `Model.capture` takes.
        negative: The prompts that lack it. The two lists may differ in length.
        layer: The block to read. A negative index counts from the end. The default is every block.
        site: Where to read within the block.
        position: The token to read, as a name or an index, or a span whose mean is read.
        max_new_tokens: The most tokens to generate, if the position lies in the reply.

    Returns:
        A vector of shape [d_model], or one for each layer if no `layer` is given. It is in fp32
        on the CPU.

    Raises:
        InterpError: If a list is empty, a prompt lacks the position, or the model has no such
            layer or site.

    Example:
        ```python
        from interp.engine import Edit

        vector = interp.mean_difference(model, ["I refuse."], ["Gladly."], layer=12)
        replies = model.generate(items, edit=Edit(layer=12, vector=vector))
        ```
    """
    if not isinstance(model, Model):
        raise InterpError("mean_difference needs a loaded model. Get one from interp.load_model.")
    (position,), sites = checked_positions([position]), checked_sites([site])
    layers = None if layer is None else [layer]

    def mean(name: str, prompts: Prompts) -> Tensor:
        if isinstance(prompts, Sized) and not len(prompts):
            raise InterpError(f"There are no {name} prompts. Give at least one on each side.")
        activations = model.record(
            prompts, sites, layers=layers, position=position, max_new_tokens=max_new_tokens
        )
        if lacking := (lengths := activations.lengths()).count(0):
            raise InterpError(
                f"{lacking} of the {name} prompts have no position {position!r}, and the first is "
                f"at index {lengths.index(0)}. Leave them out, or for a position in the reply, "
                "raise max_new_tokens."
            )
        return torch.stack([activations.layer(site, n).mean(0) for n in range(activations.layers)])

    difference = mean("positive", positive) - mean("negative", negative)
    return difference if layer is None else difference[0]
