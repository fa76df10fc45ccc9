"""The report of a probing run."""
