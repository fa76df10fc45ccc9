"""Linear probes for many layers, folds and labellings at once.

Every problem on one layer shares its feature matrix, so a step for all of them is two matrix
products. Where items are fewer than dimensions, the matrix is the Cholesky factor of their Gram
matrix, which gives the same scores.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, get_args

import torch
from torch import Tensor

Method = Literal["logistic", "mean_difference", "ridge"]
METHODS: tuple[Method, ...] = get_args(Method)

PENALTIES = (3.0, 0.3, 0.03, 0.003)
"""On the summed loss, with features scaled to a mean squared length of 1."""

_INTERCEPT = 3.0
"""The value of a constant feature, large so that its weight is barely penalised."""
_JITTER = 1e-4
_PRECONDITIONED_DIRECTIONS = 32
_TOLERANCE = 1e-5
"""Any looser, and a near tie between two penalties can fall the other way."""
_MOST_STEPS = 200


@dataclass(frozen=True)
class Features:
    matrix: Tensor
    """[layer, row, feature]"""
    mean: Tensor
    scale: Tensor

    @classmethod
    def of(cls, activations: Tensor, reference: Tensor, *, dual: bool = True) -> Self:
        """Standardise [layer, row, d] by the rows `reference`. `unscaled` needs `dual=False`."""
        layers, rows, width = activations.shape
        weights = (reference / reference.sum()).to(activations)[None]
        mean = weights @ activations
        centred = activations - mean
        deviation = (weights @ centred.square()).sqrt()
        varies = deviation > 1e-5 * mean.abs()
        scale = torch.where(varies, 1 / (deviation * width**0.5), 0)
        matrix = centred.mul_(scale)
        if dual and rows < width:
            gram = matrix @ matrix.mT
            gram.diagonal(dim1=1, dim2=2).add_(_JITTER)
            factor, failed = torch.linalg.cholesky_ex(gram)
            matrix = matrix if failed.any() else factor * varies.any(-1, keepdim=True)
        constant = matrix.new_full((layers, rows, 1), _INTERCEPT)
        return cls(torch.cat([matrix, constant], dim=2), mean, scale)

    def fit(self, method: Method, labels: Tensor, masks: Tensor, penalties: Tensor) -> Tensor:
        """Weights [layer, problem, feature], each fitted on its masked rows with classes balanced.

        `labels` and `masks` are [problem, row], and `penalties` broadcasts to [layer, problem].
        """
        positive, negative = (masks & labels).float(), (masks & ~labels).float()
        positive, negative = (m / m.sum(1, keepdim=True).clamp(min=1) for m in (positive, negative))
        if method == "mean_difference":
            weights = (positive - negative) @ self.matrix
            weights[..., -1] = 0
            middle = (positive + negative) / 2 @ self.matrix
            weights[..., -1] = -(weights * middle).sum(-1) / _INTERCEPT
            return weights
        importance = (positive + negative) * masks.sum(1, keepdim=True) / 2
        loss = _Loss(labels.float(), importance, logistic=method == "logistic")
        return self._minimise(loss, penalties.expand(len(self.matrix), len(labels))[..., None])

    def scores(self, weights: Tensor) -> Tensor:
        """[layer, problem, row]: above 0 predicts the positive class."""
        return weights @ self.matrix.mT

    def unscaled(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The same probes as a weight and a bias on raw activations."""
        raw = weights[..., :-1] * self.scale
        return raw, _INTERCEPT * weights[..., -1] - (raw * self.mean).sum(-1)

    @cached_property
    def _leading(self) -> tuple[Tensor, Tensor]:
        """The directions of most variance, which would otherwise set the step size for all."""
        count = min(_PRECONDITIONED_DIRECTIONS, *self.matrix.shape[1:])
        start = torch.randn(count, self.matrix.shape[2], generator=torch.Generator().manual_seed(0))
        basis = torch.linalg.qr((self.scores(start) @ self.matrix).mT).Q.mT
        images = self.scores(basis)
        values, vectors = torch.linalg.eigh(images @ images.mT)
        return values.clamp(min=0)[:, None], vectors.mT @ basis

    def _precondition(self, gradient: Tensor, curvature: Tensor, penalties: Tensor) -> Tensor:
        values, basis = self._leading
        inverse = 1 / (curvature * values + penalties)
        rest = inverse[..., :1]
        return torch.baddbmm(gradient * rest, gradient @ basis.mT * (inverse - rest), basis)

    def _minimise(self, loss: "_Loss", penalties: Tensor) -> Tensor:
        """Nonlinear conjugate gradients, with Polak and Ribiere's update."""
        weights = self.matrix.new_zeros(*penalties.shape[:2], self.matrix.shape[2])
        scores = self.matrix.new_zeros(*penalties.shape[:2], self.matrix.shape[1])
        direction, old_gradient, old_gain = (
            torch.zeros_like(weights),
            torch.zeros_like(weights),
            1.0,
        )
        slope, curvature = loss.derivatives(scores)
        for _ in range(_MOST_STEPS):
            gradient = torch.baddbmm(penalties * weights, slope, self.matrix)
            step = self._precondition(gradient, curvature.mean(-1, keepdim=True), penalties)
            gain = _dot(gradient, step)
            if (gain <= _TOLERANCE * (penalties * _dot(weights, weights) + _TOLERANCE)).all():
                break
            momentum = ((gain - _dot(old_gradient, step)) / old_gain).clamp(min=0)
            direction, old_gradient = momentum * direction - step, gradient
            old_gain = gain.clamp(min=1e-20)  # type: ignore[assignment]
            change = self.scores(direction)
            # One Newton step along the line, shortened where it would move the scores far.
            bend = _dot(curvature * change, change) + penalties * _dot(direction, direction)
            length = -_dot(gradient, direction) / bend.clamp(min=1e-20)
            if loss.logistic:
                reach = _dot(curvature * change, change.abs() * change) / bend.clamp(min=1e-20)
                length = length / (1 + 0.25 * length.abs() * reach)
            weights.addcmul_(length, direction)
            slope, curvature = loss.derivatives(scores.addcmul_(length, change))
        return weights


@dataclass(frozen=True)
class _Loss:
    labels: Tensor
    importance: Tensor
    logistic: bool

    def derivatives(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The first and second, by row. Ridge is the logistic loss's quadratic form at 0."""
        if not self.logistic:
            curvature = self.importance.expand_as(scores) / 4
            return self.importance * (0.5 + scores / 4 - self.labels), curvature
        chance = scores.sigmoid()
        return self.importance * (chance - self.labels), self.importance * chance * (1 - chance)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(-1, keepdim=True)
