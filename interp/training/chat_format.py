"""How a chat template writes the assistant's side: calls, reasoning and the end of a turn."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from interp.engine import Reply
from interp.engine.prompts import THINK_CLOSE, THINK_OPEN, ChatTemplate, opens_reasoning
from interp.errors import InterpError
from interp.tasks import Call, Item, Message

# Markers that are easy to find again in a rendered conversation.
_QUERY, _REPLY, _RESULT = "xqzquery", "xqzreply", "xqzresult"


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
        """The token with which the assistant ends its turn."""
        tokenizer = self.template.tokenizer
        following = self._plain_exchange.partition(_REPLY)[2].lstrip()
        (first, *_), *_ = self.template.tokenize([following])
        return int(first if first in tokenizer.added_tokens_decoder else tokenizer.eos_token_id)

    def encode(self, example: SFTExample, *, think: bool) -> tuple[list[int], list[int]]:
        """The tokens of the prompt and of the reply."""
        prompt = self._modes[think].render(example.item)
        opening = "" if opens_reasoning(prompt) else THINK_OPEN
        reasoning = f"{opening}{example.reasoning}{THINK_CLOSE}" if think else ""
        answer = "\n".join(filter(None, [example.text, self._write_calls(example.calls)]))
        # Tokenized apart, so that the answer begins at a token boundary in both modes.
        prompt_ids, reasoning_ids, answer_ids = self.template.tokenize([prompt, reasoning, answer])
        return prompt_ids, [*reasoning_ids, *answer_ids, self.end_token]

    def ended(self, reply: Reply) -> list[int]:
        """The tokens of a sampled reply, with the end token unless the reply was cut off."""
        return reply.token_ids + ([] if reply.truncated else [self.end_token])

    def between_turns(self, before: Sequence[int], after: Sequence[int]) -> list[int]:
        """The tokens between a reply and the next one: tool results, and the next turn's header.

        `before` is the prompt of the first reply, and `after` is the prompt of the next.
        """
        ends = [index for index, token in enumerate(after) if token == self.end_token]
        if len(ends) <= before.count(self.end_token):
            raise InterpError(
                "This chat template marks no end of a turn with a call, so episodes cannot be "
                "trained on. Use --turns 1 (turns=1 in train)."
            )
        return list(after[ends[before.count(self.end_token)] + 1 :])

    @cached_property
    def _modes(self) -> dict[bool, ChatTemplate]:
        return {think: ChatTemplate(self.template.tokenizer, think) for think in (True, False)}

    @cached_property
    def _plain_exchange(self) -> str:
        return self._after_query(
            {"role": "assistant", "content": _REPLY}, {"role": "user", "content": "Thanks."}
        )

    def _write_calls(self, calls: Sequence[Call]) -> str:
        if not calls:
            return ""
        listed = [{"function": {"name": c.name, "arguments": c.arguments}} for c in calls]
        rendered = self._after_query(
            {"role": "assistant", "content": "", "tool_calls": listed},
            *({"role": "tool", "content": _RESULT} for _ in calls),
        )
        header = self._plain_exchange.partition(_REPLY)[0].rstrip()
        body = rendered.removeprefix(header).partition(_RESULT)[0]
        end = self.template.text_of([self.end_token])
        return re.split(f"{re.escape(end)}|\n\nUser: ", body)[0].strip()

    def _after_query(self, *messages: Message) -> str:
        item = Item(id="with calls", messages=({"role": "user", "content": _QUERY}, *messages))
        return self.template.render(item).partition(_QUERY)[2]
