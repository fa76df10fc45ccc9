"""Intervals and tests that keep groups of items whole."""

from interp.statistics.intervals import compare_paired, estimate_mean

__all__ = ["compare_paired", "estimate_mean"]
