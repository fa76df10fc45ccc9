"""Small items and a stand-in judge."""

import json

from interp.tasks import Item, Tool

WEATHER = Tool(
    "get_weather",
    "Look up the forecast.",
    {
        "type": "object",
        "properties": {
            "city": {"type": "string"},
            "days": {"type": "integer", "default": 3},
            "unit": {"type": "string", "enum": ["celsius", "fahrenheit"]},
        },
        "required": ["city"],
    },
)
CLOCK = Tool("get_time")


def user(text):
    return {"role": "user", "content": text}


def make_item(query="Will it rain in Oslo?", *, history=(), tools=(WEATHER, CLOCK), **fields):
    return Item(id="one", messages=(user(query), *history), tools=tools, **fields)


def tagged(name="get_weather", /, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


class FakeJudge:
    name = "fake"

    def __init__(self, label="decline"):
        self.label = label
        self.batches = []

    def __call__(self, replies):
        self.batches.append([prose.text for prose in replies])
        return [self.label] * len(replies)
