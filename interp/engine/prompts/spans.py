"""The spans of a prompt: the tokens of its system prompt, its query and each part of its tools."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping

from interp.engine.prompts.chat_template import ChatTemplate
from interp.engine.prompts.inputs import Prompts, prompt_label, read_prompts
from interp.engine.prompts.text_spans import find_text_spans
from interp.errors import InterpError
from interp.tasks import Item

TOOL_PARTS = ("name", "description", "parameters")
SPANS = ("system", "query", "tools", *(f"tool.{part}" for part in TOOL_PARTS))
"""The names that suit any item. "tool.name" and its like mean that part of every tool on offer."""


def is_span(name: object) -> bool:
    """Whether this has the form of a span's name, such as "query" or "get_weather.description"."""
    if not isinstance(name, str):
        return False
    tool, _, part = name.rpartition(".")
    return name in SPANS or (bool(tool) and part in TOOL_PARTS)


def find_spans(template: ChatTemplate, prompts: Prompts) -> list[dict[str, range]]:
    """The token indices of each prompt's parts, by name. Text and token ids have no parts.

    A span holds every token that has a character of the part. It is empty if the part is absent.
    """
    return [_spans(template, p) if isinstance(p, Item) else {} for p in read_prompts(prompts)]


def span_indices(spans: Mapping[str, range], name: str) -> list[int]:
    """The indices of the named span among one prompt's spans."""
    ending = name.removeprefix("tool") if name in SPANS and "." in name else None
    keys = [key for key in spans if key == name or (ending and key.endswith(ending))]
    return sorted({at for key in keys for at in spans[key]})


def span_tokens(template: ChatTemplate, prompts: Prompts, name: str) -> list[list[int]]:
    """The indices of the named span in each prompt. There are none where a prompt lacks it."""
    if not is_span(name):
        raise InterpError(
            f"There is no span {name!r}. Use {', '.join(SPANS)}, or a tool's own name in place of "
            '"tool".'
        )
    tokens = []
    for index, spans in enumerate(find_spans(template, prompts)):
        if not spans:
            raise InterpError(
                f"{prompt_label(prompts, index)} is text or token ids, so it has no span {name!r}. "
                "Give it as an item, a dict or a list of messages, or use token indices."
            )
        tokens.append(span_indices(spans, name))
    if tokens and not any(tokens):
        raise InterpError(
            f"None of the prompts has the span {name!r}. `model.spans(prompts)` lists theirs."
        )
    return tokens


def _spans(template: ChatTemplate, item: Item) -> dict[str, range]:
    if not template.tokenizer.is_fast:
        raise InterpError(
            "This tokenizer cannot say which characters a token covers, so spans cannot be found. "
            "Load the model with its fast tokenizer, or use token indices."
        )
    prompt = template.render(item)
    offsets = template.tokenizer(
        prompt, add_special_tokens=False, return_offsets_mapping=True, verbose=False
    )["offset_mapping"]
    starts, stops = zip(*offsets, strict=True)
    return {
        name: range(bisect_right(stops, span.start), bisect_left(starts, span.stop))
        if span
        else range(0)
        for name, span in find_text_spans(template, item, prompt).items()
    }
