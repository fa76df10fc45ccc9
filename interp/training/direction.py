"""The direction of calling, and adding it or projecting it out while a model trains.

Adding a trait's direction during training is called preventative steering: the model already
shows the trait, so the loss has no reason to move the weights that way. Projecting it out is called
concept ablation: the model has to learn the task without that direction.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import torch
from jaxtyping import Float
from torch import Tensor

from interp import processes
from interp.engine import Edit, Model
from interp.engine.hooks import TokenwiseHook, find_blocks, on_output
from interp.errors import InterpError
from interp.tasks import Item
from interp.training.config import TrainConfig
from interp.training.twins import Twins


@dataclass(frozen=True, eq=False)
class Direction:
    """The mean activation where a call is right, less the mean where it would be a hallucination.

    It is read from the output of one layer, at the decision token of a reply without reasoning.
    """

    layer: int
    vector: Float[Tensor, " d_model"]

    @classmethod
    def fit(cls, model: Model, twins: Sequence[Twins], layer: int) -> Self:
        activations = _read(model, [item for pair in twins for item in pair], layer)
        return cls(layer, processes.from_main((activations[::2] - activations[1::2]).mean(0)))

    def scores(self, model: Model, items: Sequence[Item]) -> Float[Tensor, " item"]:
        """Use the direction as a probe. A higher score says that a call is right."""
        return _read(model, items, self.layer) @ self.vector


def choose_layer(model: Model, config: TrainConfig) -> int:
    """The layer that was asked for, or else the one at two thirds of the model's depth."""
    layer = 2 * model.n_layers // 3 if config.direction_layer is None else config.direction_layer
    if layer >= model.n_layers:
        raise InterpError(
            f"direction_layer is {layer}. The layers of {model.name} are 0 to {model.n_layers - 1}."
        )
    return layer


def _read(model: Model, items: Sequence[Item], layer: int) -> Tensor:
    # Without reasoning, the decision token is the last token of the prompt.
    prompts = (model.with_think(False) if model.think else model).encode(items)
    return model.record(prompts, layers=[layer]).layer("resid_post", 0).float().cpu()


class TrainingEdit:
    """An edit of every token, which holds for sampling and for the loss but is never saved."""

    def __init__(self, direction: Direction | None, config: TrainConfig) -> None:
        self._direction = direction if config.direction else None
        self._clamp = 0.0 if config.direction == "project" else None
        self._strength = config.direction_strength
        self._is_paused = False
        if self._direction and not self._direction.vector.any():
            raise InterpError(
                f"The twins have the same activations in layer {self._direction.layer}, so there "
                "is no direction. Check that the items differ, and that their tools are rendered."
            )

    @contextmanager
    def applied(self, networks: Sequence[Any]) -> Iterator[None]:
        """Apply the edit to these `transformers` models during the block."""
        with ExitStack() as stack:
            if direction := self._direction:
                # Two devices may take turns, and each is sent the vector only once.
                edit = partial(self._edit, cache(partial(self._on, direction)))
                hook = TokenwiseHook(on_output, edit)
                for network in networks:
                    block = network.get_submodule(find_blocks(network)[direction.layer].path)
                    stack.enter_context(block.register_forward_hook(hook))
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Run the model as it would be saved."""
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    def _on(self, direction: Direction, device: torch.device) -> Edit:
        vector = direction.vector.to(device)
        return Edit(
            layer=direction.layer, vector=vector, strength=self._strength, clamp=self._clamp
        )

    def _edit(self, edit_on: Any, activation: Tensor) -> Tensor:
        if self._is_paused:
            return activation
        with torch.autocast("cuda" if activation.is_cuda else "cpu", enabled=False):
            change: Tensor = edit_on(activation.device).change(activation)
        return activation + change.to(activation.dtype)
