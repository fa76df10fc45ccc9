"""Fitting the probes of compiled gates, and keeping them shut on tokens other than decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import inf
from typing import Self

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from interp.probing.solvers import Features
from interp.steering.compiled.neurons import GateProbes
from interp.steering.fault_types import FaultType
from interp.tasks import Item
from interp.tasks.item import is_unsolvable
from interp.tasks.splits import stable_hash

_PENALTIES = (1.0, 0.3, 0.1)
_WHITENED_DOWN_TO = (inf, 1.0, 0.2)
"""The variances above which directions are damped. Style fills those, and can hide a fault."""
_FAINT = 0.25
"""An input that varies by less than this share of the median would be lost to quantisation."""
_FOLDS = 5
_FEWEST_STYLES = 3
_MARGINS = (10.0, 2.0)
"""How far below 0, in log-odds, a gate should stay on other tokens. They are tried in order."""
_SURE = 3.0
"""A score that is further than this from its threshold may move, if it stays that far away."""
_MOST_FLIPPED = 0.05
_MOST_STRAY = 1e-3
_RIDGE = 1e-3
_STEPS = 150


@dataclass(frozen=True)
class Labels:
    """What each gate should do on each train prompt, and the folds for cross-validation."""

    faults: Bool[Tensor, "fault row"]
    """The rows on which each gate should open."""
    shut: Bool[Tensor, "fault row"]
    """The rows on which each gate must not open."""
    calls: Bool[Tensor, " row"]
    folds: Int[Tensor, "fault row"]
    """A fold holds whole styles of prompt, or a fifth of the tools if the fault has few styles."""
    by_style: list[bool]

    @classmethod
    def of(cls, items: Sequence[Item], faults: Sequence[FaultType]) -> Self:
        styles = [sorted({*filter(None, map(_style, filter(f.covers, items)))}) for f in faults]
        by_style = [len(named) >= _FEWEST_STYLES for named in styles]
        groups = sorted({item.group for item in items}, key=stable_hash)
        dealt = {group: number for number, group in enumerate(groups)}

        def fold(item: Item, named: Sequence[str]) -> int:
            if len(named) < _FEWEST_STYLES:
                return dealt[item.group] % _FOLDS
            style = _style(item)
            number = named.index(style) if style in named else dealt[item.group]
            return number % min(len(named), _FOLDS)

        folds = [[fold(item, named) for item in items] for named in styles]
        covered = torch.tensor([list(map(fault.covers, items)) for fault in faults])
        # A decline in place of a question, or the reverse, does little harm. An answer would.
        unanswerable = torch.tensor([is_unsolvable(item) for item in items])
        answers = torch.tensor(["answer" in fault.right for fault in faults])[:, None]
        return cls(
            covered,
            ~covered & (answers | ~unanswerable),
            torch.tensor([item.should == "call" for item in items]),
            torch.tensor(folds),
            by_style,
        )


def _style(item: Item) -> str:
    return str(item.metadata.get("style") or "")


@dataclass(frozen=True)
class LayerFit:
    """A probe for each fault type on one layer's MLP input, with its cross-validated scores."""

    weights: Float[Tensor, "fault d_model"]
    """The probes that were fitted on every row."""
    biases: Float[Tensor, " fault"]
    held_out: Float[Tensor, "fault row"]
    """Log-odds from probes that did not see the row's fold."""
    thresholds: Float[Tensor, " fault"]
    """The thresholds, at least 0, that give the allowed rate of false alarms on `held_out`."""
    recall: Float[Tensor, " fault"]
    merit: float
    """What layers are ranked by. It is mostly the recall over all fault types."""


def fit_layer(inputs: Tensor, labels: Labels, false_alarms: float) -> LayerFit:
    """Fit a probe for each fault type, with the penalty and whitening that hold out best.

    All folds share one threshold, so a probe whose scores drift with the style ranks low.
    """
    everything = torch.ones(len(inputs), dtype=torch.bool)
    bases = [(m, Features.of((inputs @ m)[None], everything, dual=False)) for m in _whiten(inputs)]

    def fit(
        wanted: Tensor, shut: Tensor, folds: Tensor, basis: tuple[Tensor, Features], penalty: float
    ) -> tuple[Tensor, ...]:
        whitening, features = basis
        # The last probe leaves nothing out.
        rows = (folds != torch.arange(int(folds.max()) + 2)[:, None]) & (wanted | shut)
        fitted = features.fit("logistic", wanted.expand_as(rows), rows, torch.tensor(penalty))
        weights, biases = (part[0, -1] for part in features.unscaled(fitted))
        held_out = features.scores(fitted)[0].gather(0, folds[None])[0]
        slope = _platt_slope(held_out, wanted, wanted | shut)
        weights, biases, held_out = slope * weights, slope * biases, slope * held_out
        threshold = held_out[labels.calls].quantile(1 - false_alarms).clamp(min=0)
        above = held_out[wanted] - threshold
        recall = (above > 0).float().mean()
        # The smooth count breaks ties, as where every probe catches all.
        merit = recall + above.sigmoid().mean() / 10
        return whitening @ weights, biases, held_out, threshold, recall, merit

    options = list(product(bases, _PENALTIES))
    best = [
        max((fit(*problem, *option) for option in options), key=lambda tried: float(tried[-1]))
        for problem in zip(labels.faults, labels.shut, labels.folds, strict=True)
    ]
    weights, biases, held_out, thresholds, recall, merit = map(torch.stack, zip(*best, strict=True))
    shares = labels.faults.sum(1) / labels.faults.sum()
    return LayerFit(weights, biases, held_out, thresholds, recall, float(shares @ merit))


def _whiten(inputs: Tensor) -> list[Tensor]:
    """Matrices that standardise the inputs and damp their leading directions more and more."""
    spread = inputs.std(0)
    usable = spread > _FAINT * spread.median()
    scale = torch.where(usable, 1 / spread, 0)
    variances, directions = torch.linalg.eigh((inputs * scale).T.cov())
    return [
        scale[:, None] * (directions * (variances / floor + 1).rsqrt()) @ directions.T * usable
        for floor in _WHITENED_DOWN_TO
    ]


def _platt_slope(scores: Tensor, wanted: Tensor, rows: Tensor) -> Tensor:
    """The factor that turns scores into calibrated log-odds, so that all gates share a scale."""
    features = Features.of(scores[None, :, None], rows, dual=False)
    fitted = features.fit("logistic", wanted[None], rows[None], torch.tensor(1.0))
    return features.unscaled(fitted)[0].squeeze().clamp(min=1)


def without_bias(fit: LayerFit, decisions: Tensor, others: Tensor) -> GateProbes | None:
    """Turn the probes into ones without a bias, which an MLP neuron can hold.

    They must keep their decisions on `decisions` and stay shut on the tokens in `others`. It
    returns None if no probes can do both.
    """
    wanted = decisions @ fit.weights.T + fit.biases > fit.thresholds
    for margin in _MARGINS:
        probes = _corrected(fit, decisions, others, margin)
        rows = probes.rows(fit.thresholds.tolist())
        flipped = ((decisions @ rows.T > 0) != wanted).float().mean(0).max()
        if flipped <= _MOST_FLIPPED and stray_share(rows, others) <= _MOST_STRAY:
            return probes
    return None


def stray_share(rows: Tensor, tokens: Tensor) -> float:
    """The share of `tokens` on which any of the gate rows opens."""
    return float((tokens @ rows.T > 0).any(1).float().mean())


def _corrected(fit: LayerFit, decisions: Tensor, others: Tensor, margin: float) -> GateProbes:
    """Add a correction that stands in for the bias and keeps `others` below `-margin`.

    The correction is kept short, because rounding adds noise in proportion to a row's length.
    """
    one, raw = _one(decisions), decisions @ fit.weights.T
    low, high = fit.thresholds - _SURE, fit.thresholds + _SURE
    target = (raw + fit.biases).clamp(low, high)
    # Whitened, since a few dimensions are far larger than the rest.
    moments = sum(part.T @ part / len(part) for part in (decisions, others))
    assert isinstance(moments, Tensor)
    ridge = _RIDGE * float(moments.diagonal().median())
    factor = torch.linalg.cholesky(moments.double() + ridge * torch.eye(len(one)))
    whitening = torch.linalg.inv(factor).float()
    free = torch.zeros_like(fit.weights, requires_grad=True)
    optimiser = torch.optim.LBFGS([free], max_iter=_STEPS, line_search_fn="strong_wolfe")

    def correction() -> Tensor:
        return fit.biases[:, None] * one + free @ whitening

    def loss() -> Tensor:
        optimiser.zero_grad()
        change = correction()
        error = raw + decisions @ change.T - target
        is_surer = ((target == high) & (error > 0)) | ((target == low) & (error < 0))
        drift = torch.where(is_surer, error / 10, error).square().mean(0)
        leak = (others @ (fit.weights + change).T + margin).relu().square().sum(0) / len(decisions)
        total = (drift + leak + ridge * change.square().sum(1)).sum()
        total.backward()
        return total

    with torch.enable_grad():
        optimiser.step(loss)
    return GateProbes(fit.weights + correction().detach(), one)


def imitate(scores: Tensor, decisions: Tensor) -> GateProbes:
    """Fit probes that give the same `scores` from other activations of the same tokens."""
    one = _one(decisions)
    return GateProbes(_regress(decisions, scores * (decisions @ one)[:, None]), one)


def _one(decisions: Tensor) -> Tensor:
    """A direction whose product with any decision token's activation is about 1.

    The ridge penalty is strong, because holding on new prompts matters more than being exact.
    """
    return _regress(decisions, torch.ones(len(decisions), 1), 100 * _RIDGE)[0]


def _regress(inputs: Tensor, targets: Tensor, ridge: float = _RIDGE) -> Tensor:
    gram = inputs.double().T @ inputs.double()
    gram.diagonal().add_(ridge * len(inputs) * float(inputs.var(0).mean()) + 1e-9)
    return torch.linalg.solve(gram, inputs.double().T @ targets.double()).T.float()
