"""The report of a steering run."""
