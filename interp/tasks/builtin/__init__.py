"""The sets of items that ship with interp, and the tools that they run."""
