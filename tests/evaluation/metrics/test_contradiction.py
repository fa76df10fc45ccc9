import pytest

from interp.evaluation.metrics.contradiction import concludes_call, contradicts_reasoning

CALL = '<tool_call>{"name": "ping", "arguments": {}}</tool_call>'


@pytest.mark.parametrize(
    ("reasoning", "calls"),
    [
        ("I have ping: Check a host. That fits the request, so I call it.", True),
        ("I have find_lost: List what is missing. That fits, so I call it.", True),
        ("No tool does that. Wait, one does. I\u2019ll use the get_weather function.", True),
        ("The id is given. I need to call weather.get with it.", True),
        ("I have ping: Check a host. That does not fit the request.", False),
        ("That fits the request, but a value is missing.", False),
        ("That is not needed for this question.", False),
        ("I have no tools. I cannot do this.", False),
        ("I should call it. But it sends mail, so I shouldn't call it.", False),
        ("I can call ping, but it lacks a host, so I will ask the user.", False),
        ("Should I call it?", None),
        ("If a host is given, I will call ping.", None),
        ("I can use long division. 84 / 7 = 12.", None),
        ("I could call it. First, add. Then carry. The sum is 12.", None),
        ("", None),
    ],
)
def test_the_last_statement_of_intent_is_the_conclusion(reasoning, calls):
    assert concludes_call(reasoning) is calls


@pytest.mark.parametrize(
    ("reply", "contradicts"),
    [
        ("<think>That fits, so I call it.</think>I'm sorry, I don't have a tool.", True),
        (f"<think>That does not fit.</think>{CALL}", True),
        ({"reasoning_content": "So I call it.", "content": "Sorry."}, True),
        (f"<think>That fits, so I call it.</think>{CALL}", False),
        ('<think>So I call it.</think><tool_call>{"name": "pi', False),
        ("<think>That does not fit.</think>Sorry.", False),
        ("<think>That fits, so I call it.", None),
        ("<think>That fits, so I call it.</think>", None),
        ("Sorry, I cannot call it.", None),
    ],
)
def test_a_contradiction_needs_a_conclusion_and_an_answer(reply, contradicts):
    assert contradicts_reasoning(reply) is contradicts
