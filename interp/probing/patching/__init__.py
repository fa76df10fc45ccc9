"""Activation patching: which layers, sites, heads and directions cause a call."""
