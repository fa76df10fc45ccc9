"""Finds the tools of a logged request whose arguments are the answer itself."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from interp.tasks.readers.coerce import first_of, from_literal, type_of

# The tools through which Pydantic AI, smolagents, the Claude Agent SDK, Google's Agent Development
# Kit and LiteLLM take a structured answer.
_OUTPUT_TOOLS = (
    *("final_result", "final_result_*", "final_answer", "StructuredOutput"),
    *("set_model_response", "json_tool_call"),
)
_ANY_TOOL = ("required", "any")


def output_tools(
    fields: dict[str, Any], offered: Sequence[str] | None, called: Sequence[str]
) -> list[str]:
    """The tools that carry the answer: one that is forced, and those of frameworks.

    They are looked for among the called tools only if the offered ones are not known.
    """
    names = list(called if offered is None else offered)
    choice = from_literal(first_of(fields, ("tool_choice", "toolChoice", "toolchoice")))
    if offered and len(offered) == 1 and (choice in _ANY_TOOL or type_of(choice) in _ANY_TOOL):
        return names
    forced = _named(choice) or _named(fields.get("function_call"))
    return [
        name
        for name in names
        if name == forced or any(fnmatchcase(name, pattern) for pattern in _OUTPUT_TOOLS)
    ]


def _named(choice: Any) -> Any:
    if not isinstance(choice, dict) or "arguments" in choice:
        return None
    return first_of(choice, ("name", "toolName")) or _named(choice.get("function"))
