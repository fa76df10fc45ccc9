"""Files that appear whole or not at all: run folders and the cache."""

from interp.storage.location import cache_folder

__all__ = ["cache_folder"]
