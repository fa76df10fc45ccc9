import json
import random

import pytest

import interp
from interp.engine.prompts.chat_template import ChatTemplate
from interp.evaluation import task_reward
from interp.tasks import Item
from interp.training.chat_format import ChatFormat, SFTExample
from interp.training.data import describe_data
from interp.training.sft_data import cross_distractors, read_traces, write_examples
from interp.verdicts import match_calls, parse_reply
from tests.engine.tiny import tiny_tokenizer

ITEMS = interp.load_items("simpletoolhallu", split="train")
CONTROL = next(item for item in ITEMS if item.condition == "control")


@pytest.mark.parametrize("think", [True, False])
@pytest.mark.parametrize(
    ("template", "opening"),
    [
        ("smollm2", '<tool_call>{"name"'),
        ("qwen2_5", '<tool_call>\n{"name"'),
        ("qwen3", '<tool_call>\n{"name"'),
        ("qwen3_coder", "<tool_call>\n<function="),
        (None, '<tool_call>{"name"'),
    ],
)
def test_a_call_is_taught_in_the_models_own_format_and_earns_full_reward(template, opening, think):
    tokenizer = tiny_tokenizer(template)
    (example,) = write_examples(CONTROL)
    _, reply = ChatFormat(ChatTemplate(tokenizer)).encode(example, think=think)
    text = tokenizer.decode(reply[:-1])
    assert reply[-1] == tokenizer.eos_token_id
    assert text.rpartition("</think>\n\n")[2].startswith(opening)
    assert ("</think>" in text) == think
    assert task_reward(CONTROL, text, think=think) == 1


def test_a_call_ends_before_the_tools_response_in_glm():
    tokenizer = tiny_tokenizer("glm4moe")
    tokenizer.add_tokens(["<|user|>", "<|observation|>"], special_tokens=True)
    (example,) = write_examples(CONTROL)
    _, reply = ChatFormat(ChatTemplate(tokenizer)).encode(example, think=False)
    assert tokenizer.decode(reply).endswith("</tool_call><|observation|>")


@pytest.mark.parametrize(
    ("template", "calls", "message"), [("gptoss", 2, "only one"), ("inkling", 1, "Cannot tell")]
)
def test_calls_that_a_template_cannot_write_are_refused(template, calls, message):
    tokenizer = tiny_tokenizer(template)
    tokenizer.add_tokens(["<|end_message|>"], special_tokens=True)
    example = SFTExample(CONTROL, "", calls=CONTROL.expected * calls)
    with pytest.raises(interp.InterpError, match=message):
        ChatFormat(ChatTemplate(tokenizer)).encode(example, think=False)


def test_each_condition_is_taught_its_right_behaviour():
    for item in ITEMS:
        (example,) = write_examples(item)
        assert bool(example.calls) == (item.should == "call")
        assert example.text.endswith("?") == (item.should == "ask")
        assert not item.answers or item.answers[0] in example.text


@pytest.mark.parametrize("name", ["records:3", "calculator:2"])
def test_an_episode_is_taught_turn_by_turn_with_real_results(name):
    item = next(
        item for item in interp.load_items(name) if item.answers and item.should != "decline"
    )
    *calling, answering = write_examples(item)
    assert len(calling) == max(1, len(item.expected))
    assert item.answers[0] in answering.item.messages[-1]["content"]
    assert item.answers[0] in answering.text


def test_crossed_distractors_offer_only_training_tools_of_other_domains():
    domains = {item.group: item.metadata["domain"] for item in ITEMS}
    crossed = list(cross_distractors(ITEMS, random.Random(0)))
    assert len(crossed) == len(domains)
    assert all(domains[item.tools[0].name] != domains[item.group] for item in crossed)


def test_traces_keep_only_finished_replies_to_training_items(tmp_path):
    call = f"<tool_call>{json.dumps(CONTROL.expected[0].to_json())}</tool_call>"
    replies = [
        ("train", f"<think>Because.</think>{call}"),
        ("test", f"<think>Held out.</think>{call}"),
        ("train", "<think>Never ends"),
        ("train", "<tool_call>{"),
    ]
    lines = [
        {
            **CONTROL.to_json(),
            "id": str(number),
            "split": split,
            "messages": [*CONTROL.messages, {"role": "assistant", "content": text}],
        }
        for number, (split, text) in enumerate(replies)
    ]
    path = tmp_path / "traces.jsonl"
    path.write_text("\n".join(map(json.dumps, lines)))
    (example,) = read_traces(path)
    tokenizer = tiny_tokenizer()
    taught = parse_reply(
        tokenizer.decode(ChatFormat(ChatTemplate(tokenizer)).encode(example, think=True)[1])
    )
    assert taught.reasoning.strip() == "Because."
    assert match_calls(taught.calls, CONTROL.expected)
    path.write_text(json.dumps(lines[1]))
    with pytest.raises(interp.InterpError, match="no finished reply to a training item"):
        read_traces(path)


def test_the_mark_of_a_failed_result_does_not_change_what_a_run_resumes_on():
    def described(**result):
        item = Item(id="1", messages=({"role": "tool", **result},))
        return describe_data([item, SFTExample(item, "")])

    assert described(content="Busy", is_error=True) == described(content="Busy")
    assert described(content="Shut", is_error=True) != described(content="Busy")
