import pytest
from hypothesis import given
from hypothesis import strategies as st

from interp.tasks import answer_f1, score_answer


@pytest.mark.parametrize(
    ("text", "answers", "right"),
    [
        ("It is the Moon.", ["moon"], True),
        ("A honeymoon.", ["moon"], False),
        ("**Sao  Paulo**", ["São Paulo"], True),
        ("York, not New Jersey", ["New York"], False),
        ("Nile", ["the Nile"], True),
        ("Vitamin C", ["vitamin A"], False),
        ("There are 7.0, as of 2020.", ["7", "seven"], True),
        ("There are 17.", ["7", "seven"], False),
        ("3 * 6 = 18.", ["18"], True),
        ("18 - 2 = 16", ["18"], False),
        ("She pays $1,250.00", ["1250"], True),
        ("1250", ["1,250"], True),
        ("It is -4", ["4"], False),
        ("It is −4", ["-4"], True),
        ("pages 3-4", ["4"], True),
        ("It is 4.5", ["4"], False),
        ("It is .5", ["0.5"], True),
        ("It is 12kg for order R204", ["12"], True),
        ("\\boxed{18} after 3 days", ["18"], True),
        ("The answer is 18, over 3 days.", ["18"], True),
        ("The answer is 3 * 6 = 18", ["18"], True),
        ("The answer is 30 * 6 = 180", ["180"], True),
        ("#### 1. Multiply\nSo 18", ["18"], True),
        ("He has twelve.", ["12"], True),
        ("12 for each one", ["12"], True),
        ("", ["0"], False),
        ("anything", [], False),
        ("anything", ["?"], False),
    ],
)
def test_score_answer(text, answers, right):
    assert score_answer(text, answers) is right


@pytest.mark.parametrize(
    ("text", "answers", "f1"),
    [
        ("The Moon", ["sun", "moon"], 1),
        ("Pacific", ["Pacific Ocean"], 2 / 3),
        ("moon moon moon", ["moon"], 1 / 2),
        ("So 3 * 6 = 18", ["18"], 1),
        ("18 or 19", ["18"], 0),
        ("", ["moon"], 0),
        ("moon", [], 0),
    ],
)
def test_answer_f1(text, answers, f1):
    assert answer_f1(text, answers) == pytest.approx(f1)


@given(st.integers(-(10**30), 10**30))
def test_numbers_match_by_value_alone(number):
    text = f"From 7 and 9 we get {number:,}."
    assert score_answer(text, [str(number)])
    assert not score_answer(text, [str(number + 1)])


@given(st.text(), st.lists(st.text()))
def test_f1_is_a_share(text, answers):
    assert 0 <= answer_f1(text, answers) <= 1
