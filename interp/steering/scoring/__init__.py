"""Scoring a steering intervention on the test tools, beside its baselines."""
