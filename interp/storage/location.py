"""Where cached work lives."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """`$INTERP_CACHE`, or `interp` in the user's cache folder."""
    if chosen := os.environ.get("INTERP_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "interp"
