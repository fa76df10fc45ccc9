"""Patching a fault without retraining: the intervention, its search, and its exports."""

from interp.steering.api import steer
from interp.steering.calibration import calibrate
from interp.steering.result import Steering, load_steering

__all__ = ["Steering", "calibrate", "load_steering", "steer"]
