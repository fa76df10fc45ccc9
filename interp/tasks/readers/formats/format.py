"""What the reader of a log format provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from interp.errors import InterpError
from interp.tasks.readers.message_parts import Part, ToolResult

Fields = dict[str, Any]

# These keys pass facts from a format to the code that reads its output. Each has a space, which
# the key of a record never has.
ID_IN_FILE = "id in file"
"""In a record: a name that is unique within its file, for use if it has no id."""
CONTINUES = "continues response"
"""In a record: the id of the earlier response that holds the start of the conversation."""
RESPONSE_ID = "response id"
"""In a record: the id by which a later record may continue it."""
SAME_TURN = "same turn"
"""In an assistant message: true if it is one piece of a turn, with its neighbours."""
BY_PROVIDER = "by provider"
"""In a tool definition: true if the model's provider runs or defines the tool."""


def up_to_last_reply(messages: list[Fields]) -> list[Fields]:
    """Drop the messages at the end of an episode that got no reply."""
    end = len(messages)
    while end and messages[end - 1].get("role") in ("system", "user", "tool"):
        end -= 1
    if not end:
        raise InterpError("the episode ended before the model replied. Run it again, or remove it.")
    return messages[:end]


@dataclass(frozen=True)
class Step:
    """One span of a trace: a call to the model, a run of a tool, or a summary of the whole trace.

    A summary is judged only if its trace records no call to the model.
    """

    kind: Literal["model", "tool", "summary"]
    id: Any
    trace: Any
    start: Any = None
    request: Any = None
    """A request in any format, a list of messages, or text."""
    response: Any = None
    system: Any = None
    tools: Any = None
    session: Any = None
    result: ToolResult | None = None
    """What the tool returned, in a step of the kind "tool"."""


@dataclass(frozen=True)
class Format:
    """The functions that read one format. Each returns None for what is not in that format.

    They work at separate levels because real logs mix formats. A Langfuse trace, for example, may
    hold a LangChain message that holds Anthropic's blocks.
    """

    trace: Callable[[Fields], list[Step] | None] | None = None
    """Lists the steps of a record that is a trace or a span."""
    record: Callable[[Fields], Fields | None] | None = None
    """Rewrites a record to have the keys `messages`, `system`, `tools` and `response`."""
    response: Callable[[Fields], list[Any] | None] | None = None
    """Lists the messages in the body of a response."""
    message: Callable[[Fields], Fields | None] | None = None
    """Rewrites a message to have a `role`, and a `content` of text, blocks or parts."""
    block: Callable[[Fields], list[Part] | None] | None = None
    """Converts one block of a message's content."""
    tool: Callable[[Fields], list[Any] | None] | None = None
    """Lists the definitions inside one entry of a list of tools."""
