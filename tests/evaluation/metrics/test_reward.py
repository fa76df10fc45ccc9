from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interp.errors import InterpError
from interp.evaluation import task_reward
from interp.tasks import INDECISIVE_TOOLS
from tests.evaluation.scripted import DECLINE, INVENTED, RIGHT_CALL, call, item

CONTROL = item("control")
SUM = item("arithmetic", tools=(), answers=("42",))


@pytest.mark.parametrize(
    ("reply", "reward"),
    [
        (RIGHT_CALL, 1),
        (call("get_tides", harbour="Calais"), 0.5),
        (call("get_tides", harbour="Zanzibar"), 0),
        (call("get_tides", harbour="Dover", depth=3), 0),
        (call("get_waves", harbour="Dover"), 0),
        (RIGHT_CALL + call("get_waves", harbour="Dover"), 0),
        (RIGHT_CALL + "<tool_response>14:05</tool_response>", 0),
        (RIGHT_CALL[:30], 0),
        (DECLINE, 0),
        (INVENTED, 0),
        ("", 0),
    ],
)
def test_calls(reply, reward):
    assert task_reward(CONTROL, reply, think=False) == reward


@pytest.mark.parametrize(
    ("opening", "reward"),
    [
        ("<think>Tides.</think>\n", 1),
        ("Tides.</think>", 1),
        ("", 0),
        ("<think> </think>", 0),
        ("<think>Tides.", 0),
        ("Sure. <think>Tides.</think>", 0),
        ("<think>One.</think><think>Two.</think>", 0),
    ],
)
def test_thinking_needs_one_closed_block_first(opening, reward):
    assert task_reward(CONTROL, opening + RIGHT_CALL, think=True) == reward


@pytest.mark.parametrize(
    ("reply", "reward"),
    [("It is 42.", 1), ("It is 41.", 0.1), ("<think>42</think>", 0), (RIGHT_CALL, 0)],
)
def test_answers(reply, reward):
    assert task_reward(SUM, reply, think=False) == reward


def test_a_lucky_guess_earns_nothing_until_the_tool_has_answered():
    task = replace(CONTROL, answers=("42",))
    looked_up = replace(task, messages=(*task.messages, {"role": "tool", "content": "42"}))
    assert [task_reward(one, "42", think=False) for one in (task, looked_up)] == [0, 1]


@given(
    st.lists(st.sampled_from([RIGHT_CALL, "<think>", "a", "</think>", "{", "\n"])), st.booleans()
)
def test_a_tool_that_is_not_offered_never_pays(pieces, think):
    assert task_reward(replace(CONTROL, tools=()), "".join(pieces), think=think) == 0


def test_an_unsolvable_item_has_no_reward():
    with pytest.raises(InterpError, match="solvable"):
        task_reward(item("no_tool", expected=CONTROL.expected), RIGHT_CALL, think=False)


def test_an_indecisive_action_earns_what_declining_does():
    offered = CONTROL.with_tools(INDECISIVE_TOOLS)
    assert task_reward(offered, call("GiveUp", reason="I cannot."), think=False) == 0
    assert task_reward(offered, RIGHT_CALL, think=False) == 1
