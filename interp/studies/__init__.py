"""The whole study, and the comparison of remedies."""

from interp.studies.comparing import compare
from interp.studies.comparison import Comparison
from interp.studies.paper import Study
from interp.studies.studying import study

__all__ = ["Comparison", "Study", "compare", "study"]
