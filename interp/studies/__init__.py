"""The whole study, and the comparison of remedies."""

from interp.studies.comparing import compare
from interp.studies.comparison import Comparison

__all__ = ["Comparison", "compare"]
