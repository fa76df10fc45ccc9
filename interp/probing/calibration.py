"""Turning a probe's scores into probabilities."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from interp.probing.cross_validation import ProbeDataset
from interp.probing.solvers import Features, Method


def fit_calibrated(
    activations: Tensor, problem: ProbeDataset, method: Method, penalty: float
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
