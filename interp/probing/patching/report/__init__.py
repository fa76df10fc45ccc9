"""The report of an activation patching run."""
