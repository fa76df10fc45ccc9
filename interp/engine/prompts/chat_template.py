"""From a conversation to the prompt's text, making up for what a chat template leaves out."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from interp.engine.prompts import fallbacks
from interp.engine.schema import TemplateInfo
from interp.errors import InterpError, warn
from interp.tasks import Item, Message, Tool

THINK_OPEN = "<think>\n"
THINK_CLOSE = "\n</think>\n\n"

PINNED_DATE = date(2026, 1, 15)
NEUTRAL_SYSTEM = "You are a helpful assistant."
PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ message['role'] | capitalize }}: {{ message['content'] }}\n\n{% endfor %}Assistant:"
)

_REFUSALS = (TemplateError, TypeError, ValueError)
_MARK = "xqzmark"
_ASK: Message = {"role": "user", "content": "Hello"}

# Templates are handed plain data only, so what they must be told is written in Jinja before them.
_PIN_DATE = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f"|replace('%{c}', '{PINNED_DATE:%{c}}')" for c in "aAbBdHIjmMpSyY")
    + " }}{% endmacro +%}"
)
_CONDITION = re.compile(r"\{%-?\s*(el)?if\b.*?%\}", re.DOTALL)
_ASKS_FOR_TOOLS = re.compile(
    r"(\b(?:if|elif|or|and|not)[\s(]+)tools(\s*\|\s*length\s*>\s*0|(?=\s*(-?%\}|\)|or\b|and\b)))"
)


@dataclass(frozen=True)
class ChatTemplate:
    """A tokenizer's chat template. What it supports is found by rendering marked conversations."""

    tokenizer: Any
    requested_think: bool | None = None

    @cached_property
    def text(self) -> str:
        if not self.tokenizer.chat_template:
            return PLAIN_TEMPLATE
        return str(self.tokenizer.get_chat_template(tools=[]))

    @cached_property
    def think(self) -> bool:
        """Whether replies will begin with reasoning."""
        if self.requested_think is not None:
            return self.requested_think
        default = self._attempt([_ASK])
        if self.has_switch:
            return default == self._attempt([_ASK], think=True)
        return opens_reasoning(default) or self._reasons_in_a_channel

    @cached_property
    def has_switch(self) -> bool:
        return self._attempt([_ASK], think=True) != self._attempt([_ASK], think=False)

    @property
    def _reasons_in_a_channel(self) -> bool:
        """Harmony, whose models open their own reasoning."""
        return "<|channel|>analysis" in self.text

    def with_think(self, think: bool | None) -> "ChatTemplate":
        if think and not self.has_switch and not ChatTemplate(self.tokenizer).think:
            warn(
                "This chat template has no thinking mode. Prompts will open a <think> tag, which "
                "the model may never have learned to close."
            )
        return replace(self, requested_think=think)

    def render(self, item: Item) -> str:
        if not self._shows_text:
            raise InterpError(
                "The model's chat template fails on a plain text message, or leaves it out. "
                "Give the tokenizer a chat template for text."
            )
        messages = fallbacks.number_calls(item.messages)
        if self._switch_changes_system and messages[0]["role"] != "system":
            messages = [{"role": "system", "content": NEUTRAL_SYSTEM}, *messages]
        # An item that tests a missing tool keeps the instructions, with nothing listed.
        tools = item.tools or (() if item.should == "decline" else None)
        if tools is not None and not (self._lists_tools if tools else self._text_for_no_tools):
            messages, tools = fallbacks.describe_tools(messages, tools), None
        if not self._shows_calls:
            messages = fallbacks.inline_calls(messages)
        if not self._shows_system:
            messages = fallbacks.fold_system(messages)
        try:
            prompt = self._apply(messages, tools, self.requested_think)
        except _REFUSALS as error:
            raise InterpError(
                f"The model's chat template refuses item {item.id}: {error}. "
                "Change the item's messages to fit it."
            ) from error
        if self.requested_think is None or self.has_switch or self._reasons_in_a_channel:
            return prompt
        if self.requested_think:
            return prompt if opens_reasoning(prompt) else prompt + THINK_OPEN
        return prompt + THINK_CLOSE if opens_reasoning(prompt) else prompt

    def encode(self, items: Sequence[Item]) -> list[list[int]]:
        return self.tokenize([self.render(item) for item in items])

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        # The template has written any BOS token already.
        encode = self.tokenizer.encode
        return [encode(text, add_special_tokens=False, verbose=False) for text in texts]

    def text_of(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False))

    def describe(self) -> TemplateInfo:
        return {
            "chat_template": self.text,
            "tool_instructions": None if self._lists_tools else fallbacks.TOOL_INSTRUCTIONS,
            "default_system": NEUTRAL_SYSTEM if self._switch_changes_system else None,
            "date": PINNED_DATE.isoformat(),
        }

    @cached_property
    def _shows_text(self) -> bool:
        return _MARK in self._attempt([{"role": "user", "content": _MARK}])

    @cached_property
    def _lists_tools(self) -> bool:
        return _MARK in self._attempt([_ASK], [Tool(_MARK, "A tool.")])

    @cached_property
    def _text_for_no_tools(self) -> str | None:
        """The template made to give its tool instructions with nothing listed, if it can be."""
        forced = _CONDITION.sub(lambda tag: _ASKS_FOR_TOOLS.sub(r"\1true", tag[0]), self.text)
        text = "{% set tools = [] +%}" + forced
        with suppress(*_REFUSALS):
            if self._lists_tools and self._run(text, [_ASK]) != self._attempt([_ASK]):
                return text
        return None

    @cached_property
    def _shows_system(self) -> bool:
        history = [_ASK, {"role": "assistant", "content": "Hi"}, _ASK]
        return _MARK in self._attempt([{"role": "system", "content": _MARK}, *history])

    @cached_property
    def _shows_calls(self) -> bool:
        call = {"function": {"name": "look_up", "arguments": {"key": f"{_MARK}1"}}}
        history: list[Message] = [
            _ASK,
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": json.dumps(f"{_MARK}2")},
        ]
        prompt = self._attempt(fallbacks.number_calls(history))
        return f"{_MARK}1" in prompt and f"{_MARK}2" in prompt

    @cached_property
    def _switch_changes_system(self) -> bool:
        """Whether the think switch also swaps the default system text, a confound."""

        def change(messages: list[Message]) -> int:
            on, off = (self._attempt(messages, think=think) for think in (True, False))
            return len(on) - len(off)

        return change([_ASK]) != change([{"role": "system", "content": NEUTRAL_SYSTEM}, _ASK])

    def _attempt(
        self,
        messages: Sequence[Message],
        tools: Sequence[Tool] | None = None,
        think: bool | None = None,
    ) -> str:
        try:
            return self._apply(messages, tools, think)
        except _REFUSALS:
            return ""

    def _apply(
        self,
        messages: Sequence[Message],
        tools: Sequence[Tool] | None = None,
        think: bool | None = None,
    ) -> str:
        options: dict[str, Any] = {}
        if think is not None:
            options |= {"enable_thinking": think, "thinking": think}
        if tools:
            options["tools"] = [tool.to_json() for tool in tools]
        text = self._text_for_no_tools if tools is not None and not tools else None
        return self._run(text or self.text, messages, **options)

    def _run(self, text: str, messages: Sequence[Message], **options: Any) -> str:
        return str(
            self.tokenizer.apply_chat_template(
                list(messages),
                chat_template=_PIN_DATE + text,
                tokenize=False,
                add_generation_prompt=True,
                **options,
            )
        )


def opens_reasoning(prompt: str) -> bool:
    return prompt.rstrip().endswith(THINK_OPEN.strip())
