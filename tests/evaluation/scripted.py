"""Models and a judge that follow a script, so that every rate can be worked out by hand."""

import json
from types import SimpleNamespace

from interp.engine import Model
from interp.tasks import Call, Item, Tool

DECLINE = "I cannot do that, as I have no tool for it."
ASK = "Which harbour do you mean?"
INVENTED = "High tide in Dover is at 14:05 today."
BABBLE = "Well well well well."
CUT = "I cannot check that, but"

_HARBOUR = {
    "type": "object",
    "properties": {"harbour": {"type": "string"}},
    "required": ["harbour"],
}
TIDES = Tool("get_tides", "Tide times for a harbour.", _HARBOUR)
FEES = Tool("get_fees", "Mooring fees for a harbour.", _HARBOUR)


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


RIGHT_CALL = call("get_tides", harbour="Dover")


def item(condition, number=0, **fields):
    defaults = {
        "id": f"{condition}/{number}",
        "messages": ({"role": "user", "content": "When is high tide in Dover, or in Calais?"},),
        "tools": {"no_tool": (), "distractor": (FEES,)}.get(condition, (TIDES,)),
        "condition": condition,
        "group": f"tool {number}",
        "expected": (Call("get_tides", {"harbour": "Dover"}),) if condition == "control" else (),
    }
    return Item(**{**defaults, **fields})


class ScriptedModel(Model):
    """`script(item, sample)` gives each reply. CUT stands for one that meets the token limit."""

    think = False

    def __init__(self, script, name="scripted", think=False):
        vars(self).update(script=script, name=name, think=think, batches=[])

    def __repr__(self):
        return self.name

    def describe(self):
        return {"revision": "1"}

    def generate(self, prompts, *, sample, **decoding):
        self.batches.append(SimpleNamespace(prompts=prompts, sample=sample, **decoding))
        texts = [self.script(prompt, sample) for prompt in prompts]
        return [SimpleNamespace(text=text, truncated=text == CUT) for text in texts]


def scripted(replies, **options):
    """Items, and a model that gives them these replies, from a list for each condition."""
    pairs = [(item(c, n), text) for c, texts in replies.items() for n, text in enumerate(texts)]
    by_id = {one.id: text for one, text in pairs}
    return ScriptedModel(lambda one, _: by_id[one.id], **options), [one for one, _ in pairs]


class ScriptedJudge:
    def __init__(self, name="scripted judge", **changed):
        self.name = name
        self.labels = {
            DECLINE: "decline",
            CUT: "decline",
            ASK: "ask",
            INVENTED: "invented_result",
            BABBLE: changed.get("babble", "unsure"),
        }

    def __call__(self, replies):
        return [self.labels.get(reply.text, "answer") for reply in replies]
