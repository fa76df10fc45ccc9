"""What a gate would catch and stop at other thresholds, from the quantiles of held-out scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def share_above(quantiles: Sequence[float], threshold: float) -> float:
    return float(np.interp(threshold, quantiles, np.linspace(1, 0, len(quantiles))))


def cost_of_recall(gate: Mapping[str, Any], recall: float) -> float:
    """The share of legitimate calls on which the gate would open, to catch that much."""
    return share_above(gate["call_scores"], float(np.quantile(gate["fault_scores"], 1 - recall)))
