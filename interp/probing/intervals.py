"""Converting arrays of estimates to the intervals that results hold, and reading those back."""

import math

import numpy as np

from interp.probing.schema import MetricScores
from interp.statistics.classification import Scorer
from interp.statistics.jackknife import IntervalArray
from interp.statistics.schema import Interval, IntervalLists


def as_interval(estimate: IntervalArray) -> Interval:
    """The stored form of a single estimate."""
    parts = estimate.to_json()
    return {"value": parts["value"], "low": parts["low"], "high": parts["high"]}


def as_curve(estimates: IntervalArray) -> IntervalLists:
    """The stored form of a row of estimates, such as one for each layer."""
    parts = estimates.to_json()
    return {"value": parts["value"], "low": parts["low"], "high": parts["high"]}


def metric_scores(scorer: Scorer, scores: np.ndarray) -> MetricScores:
    metrics = scorer(scores)
    return {
        "n": len(scorer.rows),
        "auroc": as_interval(metrics["auroc"]),
        "average_precision": as_interval(metrics["average_precision"]),
        "accuracy": as_interval(metrics["accuracy"]),
    }


def as_number(value: float | None) -> float:
    """A stored number as a float. JSON has no NaN, so a result that was saved has None for it."""
    return math.nan if value is None else value
