import re

import pytest

from interp.engine.prompts.positions import find_span

REASONED = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant"
CALL = "commentary to=functions.f<|message|>{}"


def pieces_of(reply):
    return re.findall(r"<\|\w+\|>| ?\w+|.", reply)


@pytest.mark.parametrize(
    ("before", "answer"),
    [
        (f"{REASONED}<|channel|>", "final<|message|>No"),
        (f"{REASONED}<|channel|>", CALL),
        (REASONED, " to=functions.f<|channel|>commentary<|message|>{}"),
        ("<|channel|>", "final<|message|>No"),
        ("", "final<|message|>No"),
        ("", f"commentary<|message|>Wait<|end|><|start|>assistant<|channel|>{CALL}"),
        ("analysis<|message|>Hm<|end|><|start|>assistant<|channel|>", CALL),
    ],
)
def test_a_harmony_answer_begins_where_calls_and_prose_part(before, answer):
    span = find_span("first_answer", 10, pieces_of(before + answer), opened=False)
    assert list(span) == [10 + len(pieces_of(before))]


@pytest.mark.parametrize("reply", ["<|channel|>analysis<|message|>Hm", "analysis<|message|>Hm"])
def test_harmony_reasoning_that_never_closes_has_no_decision(reply):
    assert not find_span("decision", 10, pieces_of(reply), opened=False)
