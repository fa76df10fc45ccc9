"""Turning a probe's scores into probabilities."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from interp.probing.cross_validation import ProbeDataset
from interp.probing.solvers import Features, Method


def fit_calibrated(
    activations: Tensor, dataset: ProbeDataset, method: Method, penalty: float
) -> tuple[Tensor, float]:
    """Fit a probe whose weight and bias give calibrated log-odds from raw activations.

    It is fitted on the train split, and Platt-scaled on the validation split. The weight is
    returned on the CPU.
    """
    labels, splits = torch.from_numpy(dataset.labels)[None], dataset.folds.splits
    train, validation = (
        torch.from_numpy(dataset.known & (splits == split)) for split in ("train", "validation")
    )
    features = Features.of(activations[None], train, dual=False)
    weights = features.fit(method, labels, train[None], torch.tensor(penalty))
    weight, bias = (part[0, 0] for part in features.unscaled(weights))
    slope, offset = platt((activations @ weight + bias).cpu()[validation], labels[0, validation])
    return slope * weight.cpu(), slope * float(bias) + offset


def platt(scores: Tensor, labels: Tensor) -> tuple[float, float]:
    """Platt scaling: the slope and offset that turn scores into log-odds.

    The labels are softened, which keeps the slope finite when the classes do not overlap.
    """
    yes, no = int(labels.sum()), int((~labels).sum())
    soft = np.where(labels, (yes + 1) / (yes + 2), 1 / (no + 2))
    spread = float(scores.std()) or 1.0
    twice = np.tile(scores.double().numpy() / spread, 2)[:, None]
    fitted = LogisticRegression(C=100).fit(
        twice, np.repeat([1, 0], len(soft)), sample_weight=np.concatenate([soft, 1 - soft])
    )
    return float(fitted.coef_[0, 0]) / spread, float(fitted.intercept_[0])
