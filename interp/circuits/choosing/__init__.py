"""Where in its reasoning a model chooses whether to call."""
