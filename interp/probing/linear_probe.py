"""`Probe`, a fitted linear probe that scores new prompts and is stored as a small file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine import Model, Reply
from interp.engine.compatibility import check_fit
from interp.engine.hooks import Site
from interp.engine.model import Prompts
from interp.engine.schema import FittedModelInfo
from interp.errors import InterpError
from interp.probing.positions import ProbePosition
from interp.probing.schema import MinimalProbeFileCard, ProbeCard, ProbeFileCard
from interp.storage.tensor_files import read_tensor_file, write_tensor_file
from interp.storage.validation import validated
from interp.tasks import Item

_KIND = "probe"
_PLACE = ("target", "position", "site", "layer")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Probe:
    """A linear classifier that gives a calibrated probability from one layer's activations.

    Attributes:
        target: What it predicts, such as "tool_absent".
        position: The token that it reads, or the span whose mean it reads.
        site: The place in the block that it reads.
        layer: The block that it reads, counted from 0.
        weight: The weights that, with `bias`, give log-odds from raw activations.
        bias: The offset of the log-odds.
        card: The model and items that it was fitted on, and its scores. A probe that you build
            yourself needs only `{"model": {"name": ..., "width": ...}}`.
    """

    target: str
    position: ProbePosition
    site: Site
    layer: int
    weight: Float[Tensor, " d_model"]
    bias: float
    card: ProbeCard

    def __repr__(self) -> str:
        model = self._model_name
        return f"Probe({self.target}, {model}, {self.site} of layer {self.layer}, {self.position})"

    @property
    def _model_name(self) -> str:
        return self.card["model"].get("name", "an unnamed model")

    def _check_fit(self, model: Model) -> None:
        # A card that a user wrote may not describe the model. The width is checked in any case.
        if FittedModelInfo.__required_keys__ <= self.card["model"].keys():
            check_fit(self.card["model"], _KIND, model)

    def __call__(self, activations: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch"]:
        """Turn activations that you recorded yourself into probabilities.

        Args:
            activations: Activations from the probe's site and layer.

        Returns:
            The probability of the target for each activation.

        Raises:
            InterpError: If the activations do not have the width of the probe's model.

        Example:
            ```python
            activations = model.capture(items, [probe.site])[probe.site]
            probe(activations[:, probe.layer])
            ```
        """
        if activations.shape[-1] != len(self.weight):
            raise InterpError(
                f"These activations have width {activations.shape[-1]}. The probe needs "
                f"{len(self.weight)}, from {self._model_name}."
            )
        return (activations.float() @ self.weight.to(activations.device) + self.bias).sigmoid()

    def score(
        self, model: Model, prompts: Prompts, *, max_new_tokens: int = 1024
    ) -> Float[Tensor, " prompt"]:
        """Run the model on prompts, and give the probability of the target for each.

        Args:
            model: The model that the probe was fitted on. Other weights, another chat template or
                another think mode give a warning.
            prompts: Items, or lists of token ids.
            max_new_tokens: The most tokens to generate, if the probe reads a token of the reply.

        Returns:
            A probability for each prompt. It is NaN where the reply never reaches the position.

        Raises:
            InterpError: If the model has another shape than the one that the probe was fitted on.

        Example:
            ```python
            probe.score(model, interp.load_items("simpletoolhallu", tools=2))
            ```
        """
        self._check_fit(model)
        activations = model.record(
            prompts, [self.site], position=self.position, max_new_tokens=max_new_tokens
        )
        scores = torch.full((len(prompts),), torch.nan)
        scores[torch.tensor(activations.lengths()) > 0] = self(
            activations.layer(self.site, self.layer)
        )
        return scores

    def score_tokens(
        self, model: Model, prompt: Item | Sequence[int], reply: Reply | str | Sequence[int]
    ) -> pd.DataFrame:
        """Apply the probe to every token of a reply.

        The probe is calibrated only for its own position, so elsewhere read the values as scores.

        Args:
            model: The model that the probe was fitted on.
            prompt: An item, or its token ids.
            reply: A generated reply, its text, or its token ids.

        Returns:
            A row for each token of the reply, with the columns `token` and `probability`.

        Raises:
            InterpError: If the model has another shape than the one that the probe was fitted on.

        Example:
            ```python
            probe.score_tokens(model, item, "I have no tool for that.")
            ```
        """
        self._check_fit(model)
        if isinstance(reply, str):
            (reply,) = model.template.tokenize([reply])
        tokens = list(reply.token_ids if isinstance(reply, Reply) else reply)
        activations = model.record([prompt], [self.site], position="all", replies=[tokens])
        scores = self(activations.layer(self.site, self.layer))
        return pd.DataFrame(
            {
                "token": [model.template.text_of([token]) for token in tokens],
                "probability": scores[len(scores) - len(tokens) :].tolist(),
            }
        )

    def save(self, path: str | Path, overwrite: bool = False) -> Path:
        """Write the probe and its card as a safetensors file that `load_probe` reads.

        Args:
            path: The file to write.
            overwrite: Whether to replace a file that exists.

        Returns:
            The path of the file.

        Raises:
            InterpError: If the file exists and `overwrite` is false.

        Example:
            ```python
            probe.save("tool_absent.safetensors")
            ```
        """
        card = {**self.card, **{name: getattr(self, name) for name in _PLACE}}
        tensors = {"weight": self.weight, "bias": torch.tensor([self.bias])}
        return write_tensor_file(path, _KIND, card, tensors, overwrite=overwrite)


def load_probe(path: str | Path) -> Probe:
    """Read a probe from a file that `Probe.save` wrote.

    Args:
        path: The file, such as one in the `probes` folder of a probing run.

    Returns:
        The probe. No model is loaded.

    Raises:
        InterpError: If the file is missing, is damaged or does not hold a probe.

    Example:
        ```python
        probe = interp.load_probe("probes/ref-rl/tool_absent.safetensors")
        probe.score(interp.load_model("ref:rl"), interp.load_items("simpletoolhallu", tools=2))
        ```
    """

    def build(card: Any, tensors: dict[str, Tensor]) -> Probe:
        # Only a card that `probe` wrote is known to be complete.
        validated(ProbeFileCard if "cross_validated" in card else MinimalProbeFileCard, card)
        # Without these keys, a `ProbeFileCard` is a `ProbeCard`.
        place = {name: card.pop(name) for name in _PLACE}
        if tensors["weight"].shape != (card["model"]["width"],):
            raise ValueError("its weight does not have the model's width")
        return Probe(**place, weight=tensors["weight"], bias=float(tensors["bias"]), card=card)

    return read_tensor_file(path, _KIND, build)
