"""The training baselines: data builders, rewards and recipes on TRL."""

from interp.training.api import train
from interp.training.result import Training

__all__ = ["Training", "train"]
