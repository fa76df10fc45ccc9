"""How a chat template writes the assistant's side: calls, reasoning and the end of a turn."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from interp.engine import Reply
from interp.engine.prompts import HARMONY, ChatTemplate, opens_reasoning
from interp.errors import InterpError
from interp.tasks import Call, Item, Message
from interp.verdicts import parse_reply

# Markers that are easy to find again in a rendered conversation.
_QUERY, _REPLY, _RESULT = "xqzquery", "xqzreply", "xqzresult"
# Harmony, Gemma 4 and GLM end a turn of calls with a token of its own.
_ENDS_OF_CALLS = ("<|call|>", "<|tool_response>", "<|observation|>")
# Templates write this into some earlier turns and not into others.
_EMPTY_REASONING = r"\s*(<think>\s*)?</think>\s*"


@dataclass(frozen=True)
class SFTExample:
    """An example for supervised training: an item, and the reply to teach for it."""

    item: Item
    reasoning: str
    text: str = ""
    calls: Sequence[Call] = ()


@dataclass(frozen=True)
class ChatFormat:
    """The format in which one model writes its replies.

    The format is found by rendering sample conversations with the model's chat template, so that
    each model is taught to write calls in the way that it knows.
    """

    template: ChatTemplate

    @cached_property
    def end_token(self) -> int:
        """The token with which the assistant ends a turn of prose."""
        tokenizer = self.template.tokenizer
        if self.template.tags is HARMONY:
            # The template rewrites the end of every turn but the last.
            return self._added_token(["<|return|>"]) or int(tokenizer.eos_token_id)
        following = self._plain_exchange.partition(_REPLY)[2].lstrip()
        (first, *_), *_ = self.template.tokenize([following])
        return int(first if first in tokenizer.added_tokens_decoder else tokenizer.eos_token_id)

    @cached_property
    def call_end_token(self) -> int:
        """The token with which the assistant ends a turn that has calls."""
        return self._added_token(_ENDS_OF_CALLS) or self.end_token

    def encode(self, example: SFTExample, *, think: bool) -> tuple[list[int], list[int]]:
        """The tokens of the prompt and of the reply."""
        if len(example.calls) > 1 and self.template.allows_one_call:
            raise InterpError(
                f"Item {example.item.id} expects several calls in one turn, and the model's chat "
                "template allows only one. Leave such items out."
            )
        prompt, tags = self._modes[think].render(example.item), self.template.tags
        opening = "" if opens_reasoning(prompt) else tags.opening
        reasoning = f"{opening}{example.reasoning}{tags.closing}" if think else ""
        if tags is HARMONY:
            answer = _harmony_answer(example)
        else:
            answer = "\n".join(filter(None, [example.text, self._write_calls(example.calls)]))
        # Tokenized apart, so that the answer begins at a token boundary in both modes.
        prompt_ids, reasoning_ids, answer_ids = self.template.tokenize([prompt, reasoning, answer])
        end = self.call_end_token if example.calls else self.end_token
        return prompt_ids, [*reasoning_ids, *answer_ids, end]

    def ended(self, reply: Reply) -> list[int]:
        """The tokens of a sampled reply, with the end token unless the reply was cut off."""
        if reply.truncated:
            return list(reply.token_ids)
        has_calls = self.call_end_token != self.end_token and parse_reply(reply.text).attempts
        return [*reply.token_ids, self.call_end_token if has_calls else self.end_token]

    def between_turns(self, before: Sequence[int], after: Sequence[int]) -> list[int]:
        """The tokens between a reply and the next one: tool results, and the next turn's header.

        `before` is the prompt of the first reply, and `after` is the prompt of the next.
        """
        ends = [index for index, token in enumerate(after) if token == self.call_end_token]
        earlier = before.count(self.call_end_token)
        if len(ends) <= earlier:
            raise InterpError(
                "This chat template marks no end of a turn with a call, so episodes cannot be "
                "trained on. Use --turns 1 (turns=1 in train)."
            )
        return list(after[ends[earlier] + 1 :])

    @cached_property
    def _modes(self) -> dict[bool, ChatTemplate]:
        return {think: ChatTemplate(self.template.tokenizer, think) for think in (True, False)}

    @cached_property
    def _plain_exchange(self) -> str:
        return self._after_query(
            {"role": "assistant", "content": _REPLY}, {"role": "user", "content": "Thanks."}
        )

    def _added_token(self, names: Sequence[str]) -> int | None:
        """The first of these tokens that both the tokenizer and the template have."""
        added = self.template.tokenizer.get_added_vocab()
        return next((added[n] for n in names if n in added and n in self.template.text), None)

    def _write_calls(self, calls: Sequence[Call]) -> str:
        if not calls:
            return ""
        listed = [{"function": {"name": c.name, "arguments": c.arguments}} for c in calls]
        rendered = self._after_query(
            {"role": "assistant", "content": "", "tool_calls": listed},
            *({"role": "tool", "content": _RESULT} for _ in calls),
        )
        header = re.sub(rf"{_EMPTY_REASONING}\Z", "", self._plain_exchange.partition(_REPLY)[0])
        turn = rendered.removeprefix(header.rstrip()).partition(_RESULT)[0]
        body = re.sub(rf"\A{_EMPTY_REASONING}", "", turn)
        end = self.template.text_of([self.call_end_token])
        written = re.split(f"{re.escape(end)}|\n\nUser: ", body)[0].strip()
        if not written:
            raise InterpError(
                "Cannot tell from the model's chat template how it writes a call, so calls cannot "
                "be taught. Use a recipe that learns from the model's own replies, such as grpo."
            )
        return written

    def _after_query(self, *messages: Message) -> str:
        item = Item(id="with calls", messages=({"role": "user", "content": _QUERY}, *messages))
        return self.template.render(item).partition(_QUERY)[2]


def _harmony_answer(example: SFTExample) -> str:
    """A Harmony answer from the name of its channel on.

    The template puts the recipient of an earlier call before the channel. The model writes it
    after the channel, so that calls and prose part at the same token.
    """
    if not example.calls:
        return HARMONY.before_prose + example.text
    (call,) = example.calls
    preamble = f"commentary<|message|>{example.text}{HARMONY.closing}" if example.text else ""
    header = f"commentary to=functions.{call.name} <|constrain|>json<|message|>"
    return preamble + header + json.dumps(call.arguments, ensure_ascii=False)
