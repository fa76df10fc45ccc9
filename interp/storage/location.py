"""Where cached work lives."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """The folder in which replies, activations and verdicts are cached.

    Returns:
        `$INTERP_CACHE` if it is set, and otherwise `interp` in `$XDG_CACHE_HOME` or `~/.cache`.

    Example:
        ```python
        print(cache_folder())
        ```
    """
    if chosen := os.environ.get("INTERP_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "interp"
