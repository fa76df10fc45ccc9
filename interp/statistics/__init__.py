"""Intervals and tests that keep groups of items whole."""

from interp.statistics.intervals import Difference, Estimate, compare_paired, estimate_mean

__all__ = ["Difference", "Estimate", "compare_paired", "estimate_mean"]
