"""Problems that the user can fix. The command line prints them without a traceback."""

import warnings
from collections.abc import Collection, Iterable
from importlib import import_module
from types import ModuleType
from typing import Any


class InterpError(Exception):
    """An error in the input or the environment. Its message names the cause and the fix."""


class InterpWarning(UserWarning):
    """A warning that the work can go on, but that its result may not mean what the user expects."""


def warn(message: str) -> None:
    warnings.warn(message, InterpWarning, stacklevel=3)


def check_choices(what: str, given: Iterable[Any], allowed: Collection[Any]) -> list[Any]:
    """Return the given values without repeats, and raise if one of them is not allowed.

    `what` names the kind of value in the message. A single string is taken as a list of one.
    """
    values = [given] if isinstance(given, str) else list(dict.fromkeys(given))
    for value in values:
        if value not in allowed:
            raise InterpError(f"There is no {what} {value!r}. Use {', '.join(allowed)}.")
    return values


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InterpError(
            f"This needs {module}, which cannot be imported ({error}). "
            f'Install it from your interp checkout: pip install ".[{extra}]"'
        ) from error
