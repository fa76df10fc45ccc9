"""Scoring a fix on test tools, beside its rivals."""
