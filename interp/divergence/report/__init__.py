"""The report of a divergence run."""
