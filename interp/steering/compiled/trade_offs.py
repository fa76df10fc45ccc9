"""What a gate would catch and stop at other thresholds, from the quantiles of held-out scores."""

from collections.abc import Sequence

import numpy as np

from interp.steering.schema import CompiledGate


def share_above(quantiles: Sequence[float], threshold: float) -> float:
    """The share of scores above `threshold`, estimated from evenly spaced quantiles."""
    return float(np.interp(threshold, quantiles, np.linspace(1, 0, len(quantiles))))


def cost_of_recall(gate: CompiledGate, recall: float) -> float:
    """The share of legitimate calls on which the gate would open if it had this recall."""
    return share_above(gate["call_scores"], float(np.quantile(gate["fault_scores"], 1 - recall)))
