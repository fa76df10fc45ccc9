"""Rendering a conversation as a prompt, and supplying what the model's chat template lacks."""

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
from interp.engine.prompts.reasoning import (
    HARMONY,
    MISTRAL,
    ReasoningTags,
    opens_reasoning,
    tags_of,
)
from interp.engine.schema import TemplateInfo
from interp.errors import InterpError, warn
from interp.tasks import Item, Message, Tool

PINNED_DATE = date(2026, 1, 15)
NEUTRAL_SYSTEM = "You are a helpful assistant."
PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ message['role'] | capitalize }}: {{ message['content'] }}\n\n{% endfor %}Assistant:"
)

_TEMPLATE_ERRORS = (TemplateError, TypeError, ValueError)
_MARKER = "xqzmark"
_USER_TURN: Message = {"role": "user", "content": "Hello"}

# Some templates print today's date. They can be passed only plain data, so the function that they
# call for it is redefined in Jinja, ahead of the template.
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
    """A tokenizer's chat template, which turns items into prompts.

    Templates differ in whether they show tools, earlier calls and system messages. Each ability is
    tested by rendering a conversation that holds a marker and looking for the marker in the result.
    What a template would drop is written into the messages instead (see `fallbacks`).
    """

    tokenizer: Any
    requested_think: bool | None = None

    @cached_property
    def text(self) -> str:
        """The template's Jinja source, or that of a plain one if the tokenizer has none."""
        if not self.tokenizer.chat_template:
            return PLAIN_TEMPLATE
        return str(self.tokenizer.get_chat_template(tools=[]))

    @cached_property
    def tags(self) -> ReasoningTags:
        """The tags that the model writes around its reasoning."""
        return tags_of(self.text)

    @cached_property
    def think(self) -> bool:
        """Whether replies will begin with reasoning."""
        if self.requested_think is not None:
            return self.requested_think
        default = self._attempt([_USER_TURN])
        if self.has_switch:
            return default == self._attempt([_USER_TURN], think=True)
        return opens_reasoning(default) or self._reasons_unprompted

    @cached_property
    def has_switch(self) -> bool:
        """Whether the template has an option that turns thinking on and off."""
        return self._attempt([_USER_TURN], think=True) != self._attempt([_USER_TURN], think=False)

    @cached_property
    def allows_one_call(self) -> bool:
        """Whether the template refuses a turn with several calls, or shows only one of them."""
        return self._shows_calls and not self._shows_turn_of_calls(2)

    @property
    def _takes_effort(self) -> bool:
        return self.tags is MISTRAL and "reasoning_effort" in self.text

    @cached_property
    def _switches_by_effort(self) -> bool:
        """Whether thinking is turned off by a `reasoning_effort` of "none", as Mistral's is."""
        with suppress(*_TEMPLATE_ERRORS):
            return self._takes_effort and bool(
                self._run(self.text, [_USER_TURN], reasoning_effort="none")
            )
        return False

    @property
    def _reasons_unprompted(self) -> bool:
        """Whether a model whose template has no switch opens its reasoning itself."""
        return self.tags is HARMONY or self._takes_effort

    def with_think(self, think: bool | None) -> "ChatTemplate":
        if think and not self.has_switch and not ChatTemplate(self.tokenizer).think:
            warn(
                "This chat template has no thinking mode. Prompts will open a "
                f"{self.tags.opening.strip()} tag, which the model may never have learned to close."
            )
        return replace(self, requested_think=None if think is None else bool(think))

    def render(self, item: Item) -> str:
        """The text of an item's prompt, up to where the model's reply begins."""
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
        elif any(len(m.get("tool_calls", ())) > 1 for m in messages) and self.allows_one_call:
            messages = fallbacks.one_call_per_turn(messages)
        if not self._shows_system:
            messages = fallbacks.fold_system(messages)
        try:
            prompt = self._apply(messages, tools, self.requested_think)
        except _TEMPLATE_ERRORS as error:
            raise InterpError(
                f"The model's chat template refuses item {item.id}: {error}. "
                "Change the item's messages to fit it."
            ) from error
        return prompt + self._in_place_of_a_switch(prompt)

    def encode(self, items: Sequence[Item]) -> list[list[int]]:
        return self.tokenize([self.render(item) for item in items])

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        # The template has written any BOS token already.
        encode = self.tokenizer.encode
        return [encode(text, add_special_tokens=False, verbose=False) for text in texts]

    def tokenize_prose(self, texts: Sequence[str]) -> list[list[int]]:
        """The tokens that follow the decision token when the model answers with each text."""
        return self.tokenize([self.tags.before_prose + text for text in texts])

    def text_of(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False))

    def describe(self) -> TemplateInfo:
        return {
            "chat_template": self.text,
            "tool_instructions": None if self._lists_tools else fallbacks.TOOL_INSTRUCTIONS,
            "default_system": NEUTRAL_SYSTEM if self._switch_changes_system else None,
            "date": PINNED_DATE.isoformat(),
        }

    def _in_place_of_a_switch(self, prompt: str) -> str:
        """The tags that end a prompt, to turn thinking on or off where the template cannot."""
        if self.requested_think is None or self.has_switch:
            return ""
        if opens_reasoning(prompt):
            return "" if self.requested_think else self.tags.closing
        if self._reasons_unprompted:
            return "" if self.requested_think else self.tags.opening + self.tags.closing
        return self.tags.opening if self.requested_think else ""

    @cached_property
    def _shows_text(self) -> bool:
        return _MARKER in self._attempt([{"role": "user", "content": _MARKER}])

    @cached_property
    def _lists_tools(self) -> bool:
        return _MARKER in self._attempt([_USER_TURN], [Tool(_MARKER, "A tool.")])

    @cached_property
    def _text_for_no_tools(self) -> str | None:
        """A variant of the template that prints its tool instructions for an empty list of tools.

        It is None if the template cannot be made to do so.
        """
        forced = _CONDITION.sub(lambda tag: _ASKS_FOR_TOOLS.sub(r"\1true", tag[0]), self.text)
        text = "{% set tools = [] +%}" + forced
        with suppress(*_TEMPLATE_ERRORS):
            if self._lists_tools and self._run(text, [_USER_TURN]) != self._attempt([_USER_TURN]):
                return text
        return None

    @cached_property
    def _shows_system(self) -> bool:
        history = [_USER_TURN, {"role": "assistant", "content": "Hi"}, _USER_TURN]
        return _MARKER in self._attempt([{"role": "system", "content": _MARKER}, *history])

    @cached_property
    def _shows_calls(self) -> bool:
        return self._shows_turn_of_calls(1)

    def _shows_turn_of_calls(self, count: int) -> bool:
        markers = [f"{_MARKER}{number}" for number in range(2 * count)]
        calls = [{"function": {"name": "look_up", "arguments": {"key": m}}} for m in markers[::2]]
        history: list[Message] = [
            _USER_TURN,
            {"role": "assistant", "content": "", "tool_calls": calls},
            *({"role": "tool", "content": json.dumps(marker)} for marker in markers[1::2]),
        ]
        prompt = self._attempt(fallbacks.number_calls(history))
        return all(marker in prompt for marker in markers)

    @cached_property
    def _switch_changes_system(self) -> bool:
        """Whether thinking also changes the default system prompt, which would be a confound."""

        def change(messages: list[Message]) -> int:
            on, off = (self._attempt(messages, think=think) for think in (True, False))
            return len(on) - len(off)

        return change([_USER_TURN]) != change(
            [{"role": "system", "content": NEUTRAL_SYSTEM}, _USER_TURN]
        )

    def _attempt(
        self,
        messages: Sequence[Message],
        tools: Sequence[Tool] | None = None,
        think: bool | None = None,
    ) -> str:
        """Render a conversation, or return an empty string if the template refuses it."""
        try:
            return self._apply(messages, tools, think)
        except _TEMPLATE_ERRORS:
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
            if self._switches_by_effort:
                options["reasoning_effort"] = "high" if think else "none"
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
