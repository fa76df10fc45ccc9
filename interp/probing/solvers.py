"""Fitting linear probes for many layers, folds and sets of labels at once.

This module stands in for scikit-learn, which fits one probe at a time. It is about 20 times as fast
(benchmarks/probe_speed.py), and the tests check its scores against scikit-learn's.

A *problem* is one set of labels on one set of rows. All problems of a layer share a feature matrix,
so one optimisation step for all of them takes two matrix products. With fewer rows than dimensions,
that matrix is replaced by the Cholesky factor of its Gram matrix, which gives the same scores.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, get_args

import torch
from torch import Tensor

Method = Literal["logistic", "mean_difference", "ridge"]
METHODS: tuple[Method, ...] = get_args(Method)

PENALTIES = (3.0, 0.3, 0.03, 0.003)
"""The L2 penalties to try. They apply to the summed loss, with rows of mean squared length 1."""

_INTERCEPT = 3.0
"""The value of a constant feature, large so that its weight is barely penalised."""
_JITTER = 1e-4
_ROUNDING = 1e-5
"""Variation below this share of an activation's size is taken to be rounding."""
_PRECONDITIONED_DIRECTIONS = 32
_TOLERANCE = 1e-5
"""With a looser tolerance, a near tie between two penalties can fall the other way."""
_MOST_STEPS = 200


@dataclass(frozen=True)
class Features:
    """The standardised activations of several layers, on which probes are fitted.

    Probes are fitted on the device of the activations. Labels and masks may be on any device.
    """

    matrix: Tensor
    """Its shape is [layer, row, feature], and its last feature is the constant."""
    mean: Tensor
    scale: Tensor

    @classmethod
    def of(cls, activations: Tensor, reference: Tensor, *, dual: bool = True) -> Self:
        """Standardise [layer, row, d_model] activations by the rows that `reference` selects.

        `dual` allows the smaller Cholesky form, whose weights `unscaled` cannot convert.
        """
        layers, rows, width = activations.shape
        weights = (reference / reference.sum()).to(activations)[None]
        # Measured from one of the rows, a constant feature has a mean of exactly 0.
        origin = activations[:, int(reference.int().argmax()), None]
        centred = activations - origin
        offset = weights @ centred
        mean = origin + offset
        deviation = (weights @ centred.sub_(offset).square()).sqrt()
        varies = deviation > _ROUNDING * mean.abs()
        varies &= deviation.norm(dim=-1, keepdim=True) > _ROUNDING * mean.norm(dim=-1, keepdim=True)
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
        """Fit each problem on the rows that its mask selects, weighting both classes equally.

        `labels` and `masks` have shape [problem, row], and `penalties` broadcasts to
        [layer, problem]. The weights that are returned have shape [layer, problem, feature].
        """
        labels, masks, penalties = (t.to(self.matrix.device) for t in (labels, masks, penalties))
        # A layer without variation has only a bias, whose rounding differs between folds and would
        # rank the rows.
        return self._solve(method, labels, masks, penalties) * self.scale.any(-1, keepdim=True)

    def _solve(self, method: Method, labels: Tensor, masks: Tensor, penalties: Tensor) -> Tensor:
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
        """The [layer, problem, row] scores. A score above 0 predicts the positive class."""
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
        basis = torch.linalg.qr((self.scores(start.to(self.matrix)) @ self.matrix).mT).Q.mT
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
        """The first and second derivative of the loss with respect to each row's score.

        Ridge uses the quadratic approximation of the logistic loss at 0.
        """
        if not self.logistic:
            curvature = self.importance.expand_as(scores) / 4
            return self.importance * (0.5 + scores / 4 - self.labels), curvature
        probability = scores.sigmoid()
        return self.importance * (probability - self.labels), self.importance * probability * (
            1 - probability
        )


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(-1, keepdim=True)
