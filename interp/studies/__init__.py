"""Work that combines the other methods: the whole study, and the comparison of remedies."""

from interp.studies.compare_api import compare
from interp.studies.compare_result import Comparison
from interp.studies.study_api import study
from interp.studies.study_result import Study

__all__ = ["Comparison", "Study", "compare", "study"]
