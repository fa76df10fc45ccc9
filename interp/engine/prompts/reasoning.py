"""The tags that each model family writes around its reasoning."""

from dataclasses import dataclass

THINK_OPEN = "<think>\n"
THINK_CLOSE = "\n</think>\n\n"

CHANNEL = "<|channel|>"
"""The token after which a Harmony model, such as gpt-oss, says whether it calls or answers."""


@dataclass(frozen=True)
class ReasoningTags:
    """The text before and after a model's reasoning. The answer follows `closing` directly."""

    marker: str
    """The text by which a chat template that uses these tags is recognised."""
    opening: str
    closing: str
    before_prose: str = ""
    """The text that begins an answer which is not a call."""


THINK = ReasoningTags("<think>", THINK_OPEN, THINK_CLOSE)
MISTRAL = ReasoningTags("[THINK]", "[THINK]", "[/THINK]")
GEMMA = ReasoningTags("<|channel>", "<|channel>thought\n", "\n<channel|>")
HARMONY = ReasoningTags(
    f"{CHANNEL}analysis",
    f"{CHANNEL}analysis<|message|>",
    f"<|end|><|start|>assistant{CHANNEL}",
    before_prose="final<|message|>",
)
_FAMILIES = (HARMONY, THINK, GEMMA, MISTRAL)


def tags_of(template: str) -> ReasoningTags:
    """The tags that a chat template uses. One that has no thinking mode gets think tags."""
    return next((tags for tags in _FAMILIES if tags.marker in template), THINK)


def opens_reasoning(prompt: str) -> bool:
    """Whether the prompt ends with a tag that opens the reasoning."""
    return bool(_open_tag(prompt))


def reply_opening(prompt: str) -> str:
    """The tag at the end of a prompt that its reply continues, and cannot be parsed without."""
    return CHANNEL if prompt.endswith(CHANNEL) else _open_tag(prompt)


def _open_tag(prompt: str) -> str:
    end = prompt.rstrip()
    return next((tags.opening for tags in _FAMILIES if end.endswith(tags.opening.strip())), "")
