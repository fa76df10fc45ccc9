"""The items that ship with interp."""
