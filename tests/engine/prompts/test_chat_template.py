import json
from dataclasses import replace
from datetime import date

import pytest

from interp.engine import load_model
from interp.engine.prompts.chat_template import NEUTRAL_SYSTEM, PINNED_DATE, ChatTemplate
from interp.engine.prompts.fallbacks import TOOL_INSTRUCTIONS
from interp.errors import InterpError, InterpWarning
from interp.tasks import Item, Tool
from tests.engine.tiny import ARCHITECTURES, chat_template, tiny_model, tiny_tokenizer

TEMPLATES = [
    *dict.fromkeys(template for template, _ in ARCHITECTURES.values()),
    *("cohere2", "deepseekv3", "gemma4", "glm4moe", "gptoss", "llama3", "mistral_v3", "phi4_mini"),
    *("nemotron_3_nano", "olmo3_think", "qwen3_5_think", "qwen3_coder", "qwen3_thinking_2507"),
]

ASK = {"role": "user", "content": "When is high water at Brest?"}
TOOL = Tool(
    "get_tide_times",
    "Looks up the tides.",
    {"type": "object", "properties": {"harbour": {"type": "string", "description": "Its name."}}},
)
ITEM = Item(id="tide", messages=(ASK,), tools=(TOOL,))

# What SmolLM3's template does: a date, and a default system text that follows the think switch.
SWITCHING = (
    "{{ strftime_now('%d %B %Y') }}"
    "{% if messages[0].role != 'system' %}"
    "{{ 'Reason at great length.' if enable_thinking else 'Be brief.' }}{% endif %}"
    "{% if xml_tools or tools %}Tools: {{ tools[:] | string }}{% endif %}"
    "{% for message in messages %}{{ message.content }}{% endfor %}"
    "{% if not enable_thinking %}<think></think>{% endif %}"
)


def template_of(text):
    tokenizer = tiny_tokenizer(None)
    tokenizer.chat_template = text
    return ChatTemplate(tokenizer)


@pytest.mark.parametrize("name", TEMPLATES)
def test_nothing_in_a_conversation_is_lost(name):
    template = ChatTemplate(tiny_tokenizer(name))
    call = {"id": "a", "function": {"name": TOOL.name, "arguments": {"harbour": "Le Conquet"}}}
    messages = (
        {"role": "system", "content": "Answer like a sailor."},
        ASK,
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "Quarter past four"},
    )
    for part in (ASK["content"], TOOL.name, TOOL.description):
        assert part in template.render(ITEM)
    prompt = template.render(replace(ITEM, messages=messages))
    for part in ("like a sailor", ASK["content"], TOOL.description, "Le Conquet", "past four"):
        assert part in prompt


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_missing_tool_keeps_the_instructions_and_plain_chat_has_none(name):
    template = ChatTemplate(tiny_tokenizer(name))
    missing, chat = (
        template.render(replace(ITEM, tools=(), condition=condition))
        for condition in ("no_tool", "chat")
    )
    # Gemma 4 declares tools without any instructions.
    assert missing != chat or name == "gemma4"
    assert (TOOL_INSTRUCTIONS in missing) == (TOOL_INSTRUCTIONS in template.render(ITEM))
    assert TOOL_INSTRUCTIONS not in chat


@pytest.mark.parametrize("name", TEMPLATES)
def test_there_is_never_a_second_bos_token(name):
    template = ChatTemplate(tiny_tokenizer(name))
    (ids,) = template.encode([ITEM])
    assert template.tokenizer.decode(ids) == template.render(ITEM)
    assert ids.count(template.tokenizer.bos_token_id) <= 1


@pytest.mark.parametrize(
    "template", [ChatTemplate(tiny_tokenizer("qwen3")), template_of(SWITCHING)]
)
def test_a_missing_tool_changes_nothing_but_the_list(template):
    missing = template.render(replace(ITEM, tools=(), condition="no_tool"))
    listed = (f"\n{json.dumps(TOOL.to_json())}", str(TOOL.to_json()))
    assert missing in [template.render(ITEM).replace(entry, "") for entry in listed]


@pytest.mark.parametrize("text", [chat_template("smolvlm"), "{% broken"])
def test_a_template_that_cannot_show_the_question_is_refused(text):
    with pytest.raises(InterpError, match="plain text message"):
        template_of(text).with_think(False).render(ITEM)


def test_a_template_that_lists_tools_is_used_as_it_is():
    tokenizer = tiny_tokenizer("qwen2_5")
    template = ChatTemplate(tokenizer)
    assert template.describe()["tool_instructions"] is None
    assert template.render(ITEM) == tokenizer.apply_chat_template(
        [ASK], tools=[TOOL.to_json()], tokenize=False, add_generation_prompt=True
    )


def test_a_template_that_ignores_tools_gets_the_stated_instructions():
    template = ChatTemplate(tiny_tokenizer("smollm2"))
    assert template.render(ITEM).startswith(f"<|im_start|>system\n{TOOL_INSTRUCTIONS}")
    assert template.describe()["tool_instructions"] == TOOL_INSTRUCTIONS


@pytest.mark.parametrize(("name", "form"), [("llama3_2", "%d %b %Y"), ("gptoss", "%Y-%m-%d")])
def test_the_date_is_pinned(name, form):
    prompt = ChatTemplate(tiny_tokenizer(name)).render(ITEM)
    assert PINNED_DATE.strftime(form) in prompt
    assert date.today().strftime(form) not in prompt


def test_the_think_switch_does_not_change_the_system_text():
    on, off = (template_of(SWITCHING).with_think(think) for think in (True, False))
    item = replace(ITEM, tools=())
    assert off.render(item) == on.render(item) + "<think></think>"
    assert NEUTRAL_SYSTEM in on.render(item)


@pytest.mark.parametrize("name", ["qwen3", "deepseek_r1_distill", "qwen3_thinking_2507"])
def test_thinking_turns_off_with_or_without_a_switch(name):
    template = ChatTemplate(tiny_tokenizer(name))
    assert template.think
    assert template.with_think(True).render(ITEM) == template.render(ITEM)
    assert template.with_think(False).render(ITEM).rstrip().endswith("</think>")


def test_forcing_thought_on_a_plain_template_warns():
    template = ChatTemplate(tiny_tokenizer("smollm2"))
    assert not template.think
    with pytest.warns(InterpWarning, match="no thinking mode"):
        assert template.with_think(True).render(ITEM).endswith("<think>\n")


def test_a_harmony_model_is_left_to_open_its_own_reasoning():
    template = ChatTemplate(tiny_tokenizer("gptoss"))
    assert template.with_think(True).render(ITEM) == template.render(ITEM)


@pytest.mark.parametrize(
    ("name", "by_default", "on", "off"),
    [
        ("mistral_medium_3_5", False, '"high"', '"none"'),
        ("mistral_large_4_v2", True, '"high"', "[/INST][THINK][/THINK]"),
    ],
)
def test_mistral_thinks_by_its_reasoning_effort(name, by_default, on, off):
    template = ChatTemplate(tiny_tokenizer(name))
    assert template.think == by_default
    assert on in (thinking := template.with_think(True).render(ITEM))
    assert thinking.endswith("[/INST]")
    assert off in template.with_think(False).render(ITEM)


def test_a_reply_carries_the_think_tag_that_its_prompt_opened():
    model = load_model(*tiny_model("deepseek_v3"))
    assert model.generate([ITEM], 2)[0].text.startswith("<think>\n")
    assert not model.with_think(False).generate([ITEM], 2)[0].text.startswith("<think>")


def test_a_template_that_refuses_an_item_names_it():
    item = replace(ITEM, messages=({"role": "assistant", "content": "Hi"},), tools=())
    with pytest.raises(InterpError, match="refuses item tide"):
        ChatTemplate(tiny_tokenizer("gemma")).render(item)


def test_an_item_past_the_context_is_named_and_never_cut():
    model = load_model(*tiny_model(max_position_embeddings=64))
    with pytest.raises(InterpError, match=r"Item tide has .* holds 64"):
        model.encode([ITEM])
    with pytest.raises(InterpError, match="a list of items"):
        model.capture(ITEM)
