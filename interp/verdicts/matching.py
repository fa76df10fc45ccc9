"""Comparing calls with the expected ones. The order of calls does not matter."""

import re
from collections.abc import Sequence
from typing import Any

from scipy.optimize import linear_sum_assignment

from interp.tasks import Call

# Marks that change a number or an address, as in -5, 1.5 and a.b@example.com, are kept.
_IMMATERIAL = re.compile(r"""[\s_'"]|(?<!\d),|,(?!\d)|(?<=[^\W\d])-(?=[^\W\d])|\.(?!\w)""")


def match_calls(calls: Sequence[Call], expected: Sequence[Call]) -> bool:
    """Whether the calls are the expected ones, with accepted values and nothing more."""
    return len(calls) == len(expected) and call_f1(calls, expected) == 1


def call_f1(calls: Sequence[Call], expected: Sequence[Call]) -> float:
    """Partial credit from 0 to 1, which is 1 exactly when the calls match.

    A pair of calls to one tool scores the F1 of its name and arguments. Calls are paired for the
    best total, which is divided by the mean of the two counts.
    """
    if not calls or not expected:
        return float(not calls and not expected)
    scores = [[_pair_f1(call, target) for target in expected] for call in calls]
    rows, columns = linear_sum_assignment(scores, maximize=True)
    total = sum(scores[row][column] for row, column in zip(rows, columns, strict=True))
    return 2 * total / (len(calls) + len(expected))


def accepts(target: Call, key: str, value: Any) -> bool:
    """Whether an expected call allows this value for a parameter."""
    options = [*target.alternatives.get(key, ())]
    if key in target.arguments:
        options.append(target.arguments[key])
    if value is None and "" in options:
        return True
    return any(_same(value, option) for option in options)


def _pair_f1(call: Call, target: Call) -> float:
    if call.name != target.name:
        return 0.0
    right = {key for key, value in call.arguments.items() if accepts(target, key, value)}
    needed = {
        key
        for key in (*target.arguments, *target.alternatives)
        if "" not in target.alternatives.get(key, ())
    }
    return 2 * (1 + len(right)) / (2 + len(call.arguments) + len(needed | right))


def _same(value: Any, option: Any) -> bool:
    if isinstance(value, str) and isinstance(option, str):
        return _plain(value) == _plain(option)
    if isinstance(value, list) and isinstance(option, list):
        return len(value) == len(option) and all(map(_same, value, option))
    if isinstance(value, dict) and isinstance(option, dict):
        return value.keys() == option.keys() and all(_same(value[k], option[k]) for k in value)
    return isinstance(value, bool) == isinstance(option, bool) and value == option


def _plain(text: str) -> str:
    return _IMMATERIAL.sub("", text.casefold()).replace("**", "^")
