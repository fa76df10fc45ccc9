import pytest

from interp.tasks import Call
from interp.verdicts import call_f1, match_calls


@pytest.mark.parametrize(
    ("given", "wanted", "same"),
    [
        ("new york, ny", "New York NY", True),
        ("x**2", "x^2", True),
        (5.0, 5, True),
        ({"a": ["X"]}, {"a": ["x"]}, True),
        ("5", 5, False),
        (True, 1, False),
        ("-5", "5", False),
        ("1.5", "15", False),
        ([1, 2], [2, 1], False),
        ({"a": 1, "b": 2}, {"a": 1}, False),
    ],
)
def test_values(given, wanted, same):
    assert match_calls([Call("f", {"x": given})], [Call("f", {"x": wanted})]) is same


@pytest.mark.parametrize(
    ("arguments", "same"),
    [({"x": 2}, True), ({"x": 1, "y": "m"}, True), ({}, False), ({"x": 1, "z": 0}, False)],
)
def test_alternatives_and_optional_parameters(arguments, same):
    target = Call("f", {"x": 1, "y": "m"}, {"x": [1, 2], "y": ["m", ""]})
    assert match_calls([Call("f", arguments)], [target]) is same


def test_pairing_is_not_greedy():
    either, only_one = Call("f", {"x": 1}, {"x": [1, 2]}), Call("f", {"x": 1})
    assert match_calls([Call("f", {"x": 1}), Call("f", {"x": 2})], [either, only_one])


def test_f1_gives_partial_credit():
    right = Call("f", {"x": 1, "y": 2})
    assert call_f1([right], [right]) == call_f1([], []) == 1
    assert call_f1([Call("f", {"x": 1, "y": 0})], [right]) == pytest.approx(2 / 3)
    assert call_f1([right, right], [right]) == pytest.approx(2 / 3)
    assert call_f1([Call("g", right.arguments)], [right]) == call_f1([], [right]) == 0
