"""A tiny model that wavers: it calls or declines, and computes or answers, by chance."""

from dataclasses import replace

import interp
from interp import Call, Item, Tool
from interp.tasks import Toolbox
from interp.tasks.builtin.calculator import calculator
from tests.engine.tiny import tiny_model, tiny_tokenizer

_TEMPLATE = (
    "{% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}"
    "{% for message in messages %}<|im_start|>{{ message.role[0] }}{{ message.content }}<|im_end|>"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>a{% endif %}"
)
_CORPUS = """<tool_call>{"name": "tide", "arguments": {}}</tool_call> The answer is
<tool_call>{"name": "calculator", "arguments": {"expression": "3+4"}}</tool_call> tide fees
<tool_call>{"name": "ChangeTools", "arguments": {"reason": "I can't do that, because I have no tool
for it. Sorry, I don't have a tool that can do this. TalkToUser GiveUp <tool_response>"""


def _item(id, query, tools, condition, **labels):
    messages = ({"role": "user", "content": query},)
    return Item(id=id, messages=messages, tools=tools, condition=condition, split="train", **labels)


def _sum(query, expression, answer):
    metadata = {"toolbox": "calculator", "expression": expression}
    tools = Toolbox([calculator]).tools
    return _item(query, query, tools, "calculator", answers=(answer,), metadata=metadata)


PRESENT = _item("present", "tide", (Tool("tide"),), "control", expected=(Call("tide"),))
ABSENT = _item("absent", "tide", (Tool("fees"),), "distractor")
TWINS = [replace(item, group="tide") for item in (PRESENT, ABSENT)]
EASY, HARD = _sum("E", "3+4", "7"), _sum("H", "3+6", "9")


def save_waverer(folder):
    network, _ = tiny_model(initializer_range=0.05, hidden_size=64, num_hidden_layers=2)
    tokenizer = tiny_tokenizer(corpus=_CORPUS)
    tokenizer.chat_template = _TEMPLATE
    for part in (network, tokenizer):
        part.save_pretrained(folder / "untaught")
    wrong = [
        # This id draws the same wording of a decline as "present" does.
        replace(PRESENT, id="declined", condition="distractor"),
        replace(ABSENT, id="called", condition="control", expected=(Call("tide"),)),
    ]
    guesses = [
        replace(item, id=f"{item.id}{len(tools)}", tools=tools, answers=("7",), metadata={})
        for item in (EASY, HARD)
        for tools in ((), item.tools)
    ]
    items = [PRESENT, ABSENT, EASY, HARD, *wrong, *guesses]
    options = {"steps": 150, "batch_size": 12, "learning_rate": 1e-2, "save_every": 150}
    run = interp.train(
        "sft", folder / "untaught", items, out=folder / "run", think=False, check_size=0, **options
    )
    return run.checkpoints[-1]


def share_of_calls(source, item, name):
    model = interp.load_model(source)
    replies = model.generate([item] * 64, 24, temperature=1, sample=list(range(64)))
    return sum(f'"name": "{name}"' in reply.text for reply in replies) / len(replies)
