"""Compares a reply's calls with the expected ones. The order of the calls does not matter."""

import re
from collections.abc import Sequence
from typing import Any

from scipy.optimize import linear_sum_assignment

from interp.tasks import Call
from interp.verdicts.tool_names import is_same_tool

# Marks that change a number or an address, as in -5, 1.5 and a.b@example.com, are kept.
_IMMATERIAL = re.compile(r"""[\s_'"]|(?<!\d),|,(?!\d)|(?<=[^\W\d])-(?=[^\W\d])|\.(?!\w)""")


def match_calls(calls: Sequence[Call], expected: Sequence[Call]) -> bool:
    """Check whether calls are exactly the expected ones.

    In strings, case, spaces and punctuation that changes no number or address are ignored. 5 equals
    5.0, but not "5". An extra call or an extra argument is a mismatch. Either name may have the
    prefix of an MCP server, as in `mcp__maps__route`.

    Args:
        calls: The calls that the model made, in any order.
        expected: The calls that it should have made. Their `alternatives` are accepted too.

    Returns:
        True if the calls can be paired with the expected ones so that every pair matches.

    Example:
        ```python
        from interp.tasks import Call
        from interp.verdicts import match_calls

        expected = [Call("weather", {"city": "Oslo"})]
        match_calls([Call("weather", {"city": "oslo"})], expected)  # True
        ```
    """
    return len(calls) == len(expected) and call_f1(calls, expected) == 1


def call_f1(calls: Sequence[Call], expected: Sequence[Call]) -> float:
    """Give calls partial credit for the names and arguments that they get right.

    A call and an expected call to the same tool score the F1 over the name and the arguments. Calls
    are paired with expected calls so as to give the highest total, and that total is divided by the
    mean of the two numbers of calls.

    Args:
        calls: The calls that the model made, in any order.
        expected: The calls that it should have made.

    Returns:
        A score from 0 to 1, which is 1 exactly when `match_calls` is true.

    Example:
        ```python
        from interp.tasks import Call
        from interp.verdicts import call_f1

        call_f1([Call("weather", {"city": "Bergen"})], [Call("weather", {"city": "Oslo"})])  # 0.5
        ```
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
    if not is_same_tool(call.name, target.name):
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
