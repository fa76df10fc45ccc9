"""Intervals and tests for items that come in related groups, such as the items of one tool."""

from interp.statistics.intervals import compare_paired, estimate_mean

__all__ = ["compare_paired", "estimate_mean"]
