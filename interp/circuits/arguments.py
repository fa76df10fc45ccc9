"""Checking the numbers that an analysis is given."""

from numbers import Integral

from interp.errors import InterpError


def check_count(name: str, value: object, *, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InterpError(f"{name} is {value!r}. Give a whole number of at least {least}.")
