"""A fitted probe, as a small file that scores new prompts and replies."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from interp.engine import Model, Reply
from interp.engine.compatibility import check_fit
from interp.engine.hooks import Site
from interp.engine.model import Prompts
from interp.engine.prompts import Position
from interp.errors import InterpError
from interp.storage.tensor_files import read_tensor_file, write_tensor_file
from interp.tasks import Item

_KIND = "probe"
_PLACE = ("target", "position", "site", "layer")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Probe:
    target: str
    position: Position
    site: Site
    layer: int
    weight: Tensor
    bias: float
    card: dict[str, Any]
    """The model and items that it was fitted on, its scores, and the command that refits it."""

    def __repr__(self) -> str:
        model = self.card["model"]["name"]
        return f"Probe({self.target}, {model}, {self.site} of layer {self.layer}, {self.position})"

    def __call__(self, activations: Tensor) -> Tensor:
        """Calibrated probabilities, from activations [..., d_model] at the probe's site."""
        if activations.shape[-1] != len(self.weight):
            raise InterpError(
                f"These activations have width {activations.shape[-1]}. The probe needs "
                f"{len(self.weight)}, from {self.card['model']['name']}."
            )
        return (activations.float() @ self.weight.to(activations.device) + self.bias).sigmoid()

    def score(self, model: Model, prompts: Prompts, *, max_new_tokens: int = 1024) -> Tensor:
        """A probability for each prompt. It is NaN if a reply never reaches the position."""
        check_fit(self.card["model"], _KIND, model)
        seen = model.record(
            prompts, [self.site], position=self.position, max_new_tokens=max_new_tokens
        )
        scores = torch.full((len(prompts),), torch.nan)
        scores[torch.tensor(seen.lengths()) > 0] = self(seen.layer(self.site, self.layer))
        return scores

    def score_tokens(
        self, model: Model, prompt: Item | Sequence[int], reply: Reply | str | Sequence[int]
    ) -> pd.DataFrame:
        """A row for each token of the reply. Only the probe's own position is calibrated."""
        check_fit(self.card["model"], _KIND, model)
        if isinstance(reply, str):
            (reply,) = model.template.tokenize([reply])
        tokens = list(reply.token_ids if isinstance(reply, Reply) else reply)
        seen = model.record([prompt], [self.site], position="all", replies=[tokens])
        scores = self(seen.layer(self.site, self.layer))
        return pd.DataFrame(
            {
                "token": [model.template.text_of([token]) for token in tokens],
                "probability": scores[len(scores) - len(tokens) :].tolist(),
            }
        )

    def save(self, path: str | Path, overwrite: bool = False) -> Path:
        card = {**self.card, **{name: getattr(self, name) for name in _PLACE}}
        tensors = {"weight": self.weight, "bias": torch.tensor([self.bias])}
        return write_tensor_file(path, _KIND, card, tensors, overwrite=overwrite)


def load_probe(path: str | Path) -> Probe:
    """Read a probe from the `probes` folder of a run."""

    def build(card: dict[str, Any], tensors: dict[str, Tensor]) -> Probe:
        place = {name: card.pop(name) for name in _PLACE}
        if tensors["weight"].shape != (card["model"]["width"],):
            raise ValueError("its weight does not have the model's width")
        return Probe(**place, weight=tensors["weight"], bias=float(tensors["bias"]), card=card)

    return read_tensor_file(path, _KIND, build)
