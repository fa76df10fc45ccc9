import json
from contextlib import suppress
from dataclasses import replace

import pytest
from transformers import AutoTokenizer

from interp import InterpError, Item, Tool, load_items
from interp.engine.prompts.chat_template import ChatTemplate
from interp.engine.prompts.spans import find_spans, span_tokens
from interp.engine.prompts.text_spans import find_text_spans
from tests.engine.tiny import ARCHITECTURES, tiny_tokenizer
from tests.families.families import FAMILIES
from tests.needs import unavailable

DESCRIPTION = 'Give "tides" for Å\n<b> & it\'s \\ {x}.'
PARAMETERS = {
    "type": "object",
    "properties": {
        "port": {"type": "string", "description": 'The "port" {é}'},
        "days": {"type": "integer", "description": "How long."},
    },
    "required": ["port"],
}
CALL = {"function": {"name": "tides", "arguments": {"key": "tides"}}}
# One word is the system prompt, two requests, a call, its result and the name of a tool.
ITEM = Item(
    id="tides",
    messages=(
        {"role": "system", "content": " tides "},
        {"role": "user", "content": "tides"},
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "tides"},
        {"role": "assistant", "content": "Done."},
        {"role": "user", "content": "tides\n"},
    ),
    tools=(Tool("tides", DESCRIPTION, PARAMETERS), Tool("sea.tides", DESCRIPTION, PARAMETERS)),
)
TEMPLATES = sorted(
    {family.template for family in FAMILIES if "/" not in family.template}
    | {template for template, _ in ARCHITECTURES.values() if template}
    | {"qwen3_coder"}
)


def with_message(item, at, content):
    messages = list(item.messages)
    messages[at] = {**messages[at], "content": content}
    return replace(item, messages=tuple(messages))


def with_tool(item, at, **fields):
    tools = list(item.tools)
    tools[at] = replace(tools[at], **fields)
    return replace(item, tools=tuple(tools))


@pytest.mark.parametrize("name", [*TEMPLATES, None])
def test_a_span_is_the_text_that_changes_with_its_part(name):
    template = ChatTemplate(tiny_tokenizer(name))
    prompt = template.render(ITEM)
    spans = find_text_spans(template, ITEM, prompt)
    changed = {"system": with_message(ITEM, 0, " Z "), "query": with_message(ITEM, 5, "Z\n")}
    for at, tool in enumerate(ITEM.tools):
        changed[f"{tool.name}.name"] = with_tool(ITEM, at, name="Z")
        changed[f"{tool.name}.description"] = with_tool(ITEM, at, description="Z")
        parameters = spans[f"{tool.name}.parameters"]
        text = prompt[parameters.start : parameters.stop]
        assert text.count("How long.") == text.count("{é}") == 1
        assert "tides" not in text
        if '"parameters": {' in prompt:
            assert json.loads(text) == PARAMETERS
    for key, item in changed.items():
        assert prompt[: spans[key].start] + "Z" + prompt[spans[key].stop :] == template.render(item)
    parts = [set(span) for key, span in spans.items() if key != "tools"]
    assert sum(map(len, parts)) == len(set().union(*parts))
    for key, span in spans.items():
        assert key == "tools" or set(span).issubset(spans["tools"]) == ("." in key)
    assert spans["tides.parameters"].stop <= spans["sea.tides.parameters"].start


def test_a_template_may_act_on_the_text_or_print_python():
    tokenizer = tiny_tokenizer(None)
    tokenizer.chat_template = (
        "{% for tool in tools or [] %}{{ tool | string }}\n{% endfor %}{% for m in messages %}"
        "<{{ m.content.replace('/no_think', '').rstrip() }}>{% endfor %}"
    )
    template = ChatTemplate(tokenizer)
    messages = ({"role": "system", "content": "Be brief. /no_think"}, ITEM.messages[1])
    item = replace(ITEM, messages=messages, tools=ITEM.tools[:1])
    prompt = template.render(item)
    spans = find_text_spans(template, item, prompt)
    assert {key: prompt[span.start : span.stop] for key, span in spans.items()} == {
        "system": "Be brief.",
        "query": "tides",
        "tools": repr(item.tools[0].to_json()),
        "tides.name": "tides",
        "tides.description": repr(DESCRIPTION)[1:-1],
        "tides.parameters": repr(PARAMETERS),
    }


def real_tokenizer(name):
    with suppress(OSError):
        return AutoTokenizer.from_pretrained(name, local_files_only=True)
    try:
        return AutoTokenizer.from_pretrained(name)
    except OSError as error:
        unavailable(f"Cannot get the tokenizer of {name}: {error}")


@pytest.mark.parametrize(
    "name", [None, "HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-4.0-350m"]
)
def test_a_span_has_the_fewest_tokens_that_hold_its_part(name):
    template = ChatTemplate(real_tokenizer(name) if name else tiny_tokenizer("qwen2_5"))
    items = [ITEM, with_message(ITEM, 5, "潮 🌊"), *load_items("simpletoolhallu", tools=1)]
    for item, tokens, spans in zip(
        items, template.encode(items), find_spans(template, items), strict=True
    ):
        expected = {"query": item.query.strip()}
        for tool in item.tools:
            expected[f"{tool.name}.name"] = tool.name
            quoted = json.dumps(tool.description, ensure_ascii=False)
            expected[f"{tool.name}.description"] = quoted[1:-1]
            expected[f"{tool.name}.parameters"] = json.dumps(tool.parameters, ensure_ascii=False)
        for key, text in expected.items():
            inside = tokens[spans[key].start : spans[key].stop]
            assert text in template.text_of(inside)
            assert text not in template.text_of(inside[1:])
            assert text not in template.text_of(inside[:-1])


def test_a_name_may_stand_for_every_tool_and_a_missing_part_is_empty():
    template = ChatTemplate(tiny_tokenizer())
    prompts = [ITEM, [{"role": "user", "content": "Hello"}]]
    full, bare, text = find_spans(template, [*prompts, "Hello"])
    assert span_tokens(template, prompts, "tool.name") == [
        [*full["tides.name"], *full["sea.tides.name"]],
        [],
    ]
    assert span_tokens(template, prompts, "tides.name") == [list(full["tides.name"]), []]
    assert [key for key, span in bare.items() if not span] == ["system", "tools"]
    assert text == {}


@pytest.mark.parametrize(
    ("prompt", "name", "message"),
    [
        (ITEM, "request", "no span 'request'. Use system, query"),
        (ITEM, "tide.name", "None of the prompts has the span 'tide.name'"),
        ("Hello", "query", "Prompt 0 is text or token ids"),
    ],
)
def test_a_span_that_cannot_be_found_is_named(prompt, name, message):
    with pytest.raises(InterpError, match=message):
        span_tokens(ChatTemplate(tiny_tokenizer()), [prompt], name)
