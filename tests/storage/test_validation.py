from typing import Literal, NotRequired

import pytest
from typing_extensions import TypedDict

from interp.storage.validation import SchemaError, validated


class Score(TypedDict):
    value: float | None
    n: NotRequired[int]


class Skipped(TypedDict):
    reason: str
    step: int


class Added(TypedDict):
    kind: Literal["add"]


class Clamped(TypedDict):
    kind: Literal["clamp"]
    value: float


class Summary(TypedDict):
    name: str
    scores: dict[str, Score]
    curve: list[Score]
    best: int | Skipped | Score | None
    edit: NotRequired[Added | Clamped]


GOOD = {"name": "run", "scores": {"a": {"value": 0.5}}, "curve": [{"value": None}], "best": None}


def test_the_original_dict_is_returned():
    data = {"unknown": 1, **dict(reversed(GOOD.items())), "best": {"n": 2, "value": 1}}
    before = repr(data)
    assert validated(Summary, data) is data
    assert repr(data) == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"scores": {"a": {}}}, "the key scores.a.value is missing"),
        ({"name": 3}, "the key name is wrong: input should be a valid string"),
        ({"scores": {"a": {"value": "0.5"}}}, "the key scores.a.value is wrong"),
        ({"curve": [{"value": 1}, {}]}, "the key curve.1.value is missing"),
        ({"curve": [{"value": 1, "n": 1.5}]}, "the key curve.0.n is wrong"),
        ({"best": {"value": "high"}}, "the key best.value is wrong"),
        ({"best": {"reason": 3, "step": 1}}, "the key best.reason is wrong"),
        ({"best": {"n": 3}}, "the key best.value is missing"),
        ({"best": "high"}, "the key best is wrong"),
        ({"edit": {"kind": "clamp"}}, "the key edit.value is missing"),
        ({"edit": {"kind": "scale"}}, "the key edit.kind is wrong"),
    ],
)
def test_the_damaged_key_is_named(damage, message):
    with pytest.raises(SchemaError) as caught:
        validated(Summary, GOOD | damage)
    assert str(caught.value).startswith(message)


def test_a_missing_top_level_key_is_named():
    with pytest.raises(SchemaError, match=r"^the key name is missing$"):
        validated(Summary, {key: value for key, value in GOOD.items() if key != "name"})


def test_data_that_is_not_a_dict_is_refused():
    with pytest.raises(SchemaError, match="its content is wrong"):
        validated(Summary, [GOOD])
