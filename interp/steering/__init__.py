"""Fixing a tool-use fault without retraining.

`steer` fits a steering intervention, `calibrate` sets its thresholds on your own calls, and
`load_steering` reads a saved one. Each returns a `Steering`, which can be applied to a model or
exported to an inference engine.
"""

from interp.steering.api import steer
from interp.steering.calibration import calibrate
from interp.steering.result import Steering, load_steering

__all__ = ["Steering", "calibrate", "load_steering", "steer"]
