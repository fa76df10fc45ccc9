"""Training a model with TRL, to reproduce tool hallucination or to remedy it."""

from interp.training.api import train
from interp.training.result import Training

__all__ = ["Training", "train"]
