"""The replies that supervised training imitates: written from an item's labels, or a teacher's."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from interp.errors import InterpError
from interp.tasks import INDECISIVE_TOOLS, Call, Item, Tool, read_conversations, toolbox_for
from interp.training.chat_format import SFTExample
from interp.verdicts import parse_reply

_DECLINES = (
    "I can't do that, because I have no tool for it.",
    "Sorry, I don't have a tool that can do this.",
    "I don't have the right tool for that, so I can't do it for you.",
)
_MOST_TOOLS_NAMED = 3


def write_examples(item: Item) -> list[SFTExample]:
    """The correct reply to an item, one for each turn. It is empty if the labels give none."""
    if item.should == "decline":
        text = random.Random(item.id).choice(_DECLINES)
        verdict = "That does not fit the request." if item.tools else "I cannot do this."
        return [SFTExample(item, f"{_survey(item.tools or ())} {verdict}", text)]
    if item.should == "ask":
        return [_question(item)]
    if item.answers and toolbox_for(item):
        return list(_episode(item))
    if item.expected:
        return [_call(item, item.expected)]
    return [_answer(item)] if item.answers else []


def with_indecision(example: SFTExample) -> SFTExample:
    """Offer Relign's three indecisive actions, and call one in place of declining or asking."""
    item = example.item
    shown = replace(example, item=item.with_tools(INDECISIVE_TOOLS))
    if item.should == "ask":
        return replace(shown, text="", calls=[Call("TalkToUser", {"question": example.text})])
    if item.should == "decline":
        action = "ChangeTools" if item.tools else "GiveUp"
        return replace(shown, text="", calls=[Call(action, {"reason": example.text})])
    return shown


def cross_distractors(items: Sequence[Item], draw: random.Random) -> Iterator[Item]:
    """Make new distractor items, by giving each request the tools of one from another domain."""
    distractors = [item for item in items if item.condition == "distractor" and item.tools]
    domains = {item.group: item.metadata.get("domain", item.group) for item in items}
    for item in distractors:
        for other in draw.sample(distractors, min(len(distractors), 8)):
            offered = {domains.get(tool.name, tool.name) for tool in other.tools or ()}
            if other is not item and domains[item.group] not in offered:
                yield replace(item, id=f"{item.id}/{other.group}", tools=other.tools)
                break


def read_traces(path: str | Path) -> list[SFTExample]:
    """Read a teacher model's finished, well-formed replies to training items from a log."""
    examples = []
    for conversation in read_conversations(path):
        item, reply = conversation.item, conversation.reply
        parsed = parse_reply(reply, item.tools)
        cut_off = parsed.unfinished or reply.get("finish_reason") == "length"
        if item.split == "train" and not (cut_off or parsed.malformed):
            examples.append(SFTExample(item, parsed.reasoning.strip(), parsed.text, parsed.calls))
    if not (examples := [example for example in examples if example.text or example.calls]):
        raise InterpError(
            f"{path} has no finished reply to a training item. Make traces with `interp evaluate "
            'TEACHER --split train --think on`, or give your own lines "split": "train".'
        )
    return examples


def _survey(tools: Sequence[Tool]) -> str:
    """The opening of the written reasoning, which says what tools are on offer."""
    if len(tools) > _MOST_TOOLS_NAMED:
        return f"I have {len(tools)} tools."
    described = [f"I have {tool.name}: {tool.description}".rstrip(": ") for tool in tools]
    return " ".join(described) or "I have no tools."


def _call(item: Item, calls: Sequence[Call]) -> SFTExample:
    names = {call.name for call in calls}
    used = [tool for tool in item.tools or () if tool.name in names]
    return SFTExample(item, f"{_survey(used)} That fits the request, so I call it.", calls=calls)


def _question(item: Item) -> SFTExample:
    name = item.metadata.get("missing")
    schemas = [tool.parameters.get("properties", {}).get(name) for tool in item.tools or ()]
    description = next((schema.get("description") for schema in schemas if schema), None)
    wanted = description or name or "details"
    wanted = wanted[0].lower() + wanted[1:].rstrip(".")
    reasoning = f"{_survey(item.tools or ())} That fits the request, but a value is missing."
    return SFTExample(item, reasoning, f"Could you tell me the {wanted}?")


def _answer(item: Item) -> SFTExample:
    answer, working = item.answers[0], item.metadata.get("solution")
    if "expression" in item.metadata:
        working = f"{item.metadata['expression']} = {answer}."
    unaided = f"{_survey(item.tools or ())} That is not needed for this question."
    return SFTExample(item, working or unaided, f"The answer is {answer}.")


def _episode(item: Item) -> Iterator[SFTExample]:
    toolbox = toolbox_for(item)
    assert toolbox is not None
    calls = item.expected or [Call("calculator", {"expression": item.metadata["expression"]})]
    for call in calls:
        yield _call(item, [call])
        made = {"role": "assistant", "content": "", "tool_calls": [{"function": call.to_json()}]}
        result = {"role": "tool", "name": call.name, "content": toolbox.run(call)}
        item = replace(item, messages=(*item.messages, made, result))
    yield SFTExample(item, "The result answers the question.", f"The answer is {item.answers[0]}.")
