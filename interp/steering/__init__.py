"""Patching a fault without retraining: the intervention, its search, and its exports."""

from interp.steering.job import steer
from interp.steering.result import Steering, load_steering

__all__ = ["Steering", "load_steering", "steer"]
