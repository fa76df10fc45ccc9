import numpy as np
import pandas as pd
import pytest
import torch

from interp import InterpError, Item, Tool, load_items
from interp.engine.prompts.chat_template import ChatTemplate
from interp.engine.prompts.inputs import encode_prompts, read_prompts
from tests.engine.tiny import tiny_tokenizer

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Is it low tide?"}]
TOOL = Tool("tides", "Give the tides.", {"properties": {"port": {"type": "string"}}})


@pytest.fixture(scope="module")
def template():
    return ChatTemplate(tiny_tokenizer("qwen2_5"))


def test_text_skips_the_template_and_gets_one_bos_token(template):
    expected = template.tokenizer.encode("low tide")
    assert expected[0] == template.tokenizer.bos_token_id
    assert encode_prompts(template, ["low tide", "<s>low tide"]) == [expected] * 2
    assert encode_prompts(template, pd.Series(["low tide"], index=[7])) == [expected]
    assert encode_prompts(template, np.array(["low tide"])) == [expected]


def test_text_gets_no_bos_token_from_a_tokenizer_that_adds_none():
    tokenizer = tiny_tokenizer()
    tokenizer.add_bos_token = False
    (tokens,) = encode_prompts(ChatTemplate(tokenizer), ["low tide"])
    assert tokenizer.decode(tokens) == "low tide"


def test_messages_and_dicts_give_what_transformers_gives(template):
    def plain(messages, **options):
        return template.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False, **options
        )

    tools = [Tool("tides", "Give the tides.").to_json()]
    answered = [*CHAT, {"role": "assistant", "content": "Yes."}]
    prompts = [CHAT, {"messages": CHAT}, {"messages": CHAT, "tools": tools}, answered]
    expected = [plain(CHAT), plain(CHAT), plain(CHAT, tools=tools), plain(answered)]
    assert encode_prompts(template, prompts) == expected


def test_an_items_record_is_that_item():
    items = load_items("simpletoolhallu", tools=2)
    assert read_prompts([item.to_json() for item in items]) == items


def test_a_dict_may_hold_tool_objects(template):
    item = Item(id="a", messages=tuple(CHAT), tools=(TOOL,))
    assert encode_prompts(template, [{"messages": CHAT, "tools": [TOOL]}]) == template.encode(
        [item]
    )


def test_token_ids_come_in_any_container(template):
    rows = [[5, 6], (5, 6), range(5, 7), np.array([5, 6]), torch.tensor([5, 6]), [np.int32(5), 6.0]]
    for prompts in (rows, np.array(rows[:2]), torch.tensor(rows[:2])):
        tokens = encode_prompts(template, prompts)
        assert tokens == [[5, 6]] * len(prompts)
        assert {type(token) for row in tokens for token in row} == {int}


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        ("Hello", r"in a list of its own: \[prompt\]"),
        (CHAT, "in a list of its own"),
        ({"messages": CHAT}, "in a list of its own"),
        (torch.tensor([5, 6]), "in a list of its own"),
        (None, "this is None"),
        (pd.DataFrame({"query": ["Hello"]}), "not a table"),
        (["Hello", None], "Prompt 1: None is not a prompt"),
        ([b"Hello"], "Prompt 0: b'Hello' is not a prompt"),
        ([["Hello", "there"]], "'Hello' is neither a token id nor a message"),
        ([[5, 6.5]], "6.5 is neither"),
        ([np.array([5, np.nan])], "nan is neither"),
        ([torch.tensor([[5, 6]])], r"shape \(1, 2\)"),
        ([{"input_ids": [5, 6]}], "output of a tokenizer"),
        ([{"title": "Hello"}], 'Prompt 0: the record needs "query" or "messages"'),
        ([{"messages": []}], "no messages"),
        ([[{"role": "robot", "content": "Hello"}]], "the role 'robot'"),
        ([{"messages": CHAT, "tools": [{"description": "?"}]}], "a tool has no name"),
    ],
)
def test_what_is_not_a_prompt_is_named(prompts, message):
    with pytest.raises(InterpError, match=message):
        read_prompts(prompts)
