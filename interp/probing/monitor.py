"""A fitted probe, as a small file that scores new prompts and replies."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from interp.engine import Model, Reply
from interp.engine.anatomy import Site
from interp.engine.fitting import check_fit
from interp.engine.model import Prompts
from interp.engine.positions import Position
from interp.errors import InterpError
from interp.probing.solvers import Features, Method
from interp.probing.validation import Problem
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


def fit_calibrated(
    activations: Tensor, problem: Problem, method: Method, penalty: float
) -> tuple[Tensor, float]:
    """Log-odds as a weight and a bias: fitted on train tools, Platt-scaled on validation tools."""
    labels, splits = torch.from_numpy(problem.labels)[None], problem.folds.splits
    train, validation = (
        torch.from_numpy(problem.known & (splits == split)) for split in ("train", "validation")
    )
    features = Features.of(activations[None], train, dual=False)
    weights = features.fit(method, labels, train[None], torch.tensor(penalty))
    weight, bias = (part[0, 0] for part in features.unscaled(weights))
    slope, offset = platt((activations @ weight + bias)[validation], labels[0, validation])
    return slope * weight, slope * float(bias) + offset


def platt(scores: Tensor, labels: Tensor) -> tuple[float, float]:
    """Platt's soft labels keep the slope finite where the classes do not overlap."""
    yes, no = int(labels.sum()), int((~labels).sum())
    soft = np.where(labels, (yes + 1) / (yes + 2), 1 / (no + 2))
    spread = float(scores.std()) or 1.0
    twice = np.tile(scores.double().numpy() / spread, 2)[:, None]
    fitted = LogisticRegression(C=100).fit(
        twice, np.repeat([1, 0], len(soft)), sample_weight=np.concatenate([soft, 1 - soft])
    )
    return float(fitted.coef_[0, 0]) / spread, float(fitted.intercept_[0])
