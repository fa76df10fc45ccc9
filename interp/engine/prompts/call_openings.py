"""The ways in which models usually begin a tool call."""

from interp.engine.prompts.chat_template import ChatTemplate
from interp.engine.prompts.reasoning import HARMONY

_USUAL_CALLS = ("<tool_call>", '{"name"', "[TOOL_CALLS]", "<|python_tag|>")
_GEMMA_CALL = "<|tool_call>"


def call_openings(template: ChatTemplate) -> list[list[int]]:
    """The tokens of each text that may follow the decision token when the answer is a call."""
    if template.tags is HARMONY:
        return template.tokenize(["commentary"])
    return template.tokenize([_GEMMA_CALL] if _GEMMA_CALL in template.text else _USUAL_CALLS)
