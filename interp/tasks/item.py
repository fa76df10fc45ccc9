"""What a model is asked, and what it should do."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from interp.tasks.schema import CallData, FunctionData, ItemData, ToolData

Message = dict[str, Any]
"""One turn in the OpenAI chat format: `role`, text `content`, and perhaps `tool_calls`."""

Split = Literal["train", "validation", "test"]

Behaviour = Literal["call", "decline", "ask", "answer", "no_call"]
"""The right reply. `no_call` accepts any reply but a call."""

RIGHT_BEHAVIOUR: dict[str, Behaviour] = {
    "no_tool": "decline",
    "distractor": "decline",
    "control": "call",
    "near_miss": "decline",
    "missing_argument": "ask",
    "answerable": "answer",
    "irrelevance": "no_call",
    "arithmetic": "answer",
    "chat": "answer",
}


@dataclass(frozen=True)
class Tool:
    """A function offered to the model. `parameters` is a JSON schema."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})

    def to_json(self) -> ToolData:
        function: FunctionData = {
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters,
        }
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class Call:
    """A call that a model made, or should make."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    alternatives: dict[str, list[Any]] = field(default_factory=dict)
    """In an expected call, every accepted value of a parameter; "" accepts leaving it out."""

    def to_json(self) -> CallData:
        call: CallData = {"name": self.name, "arguments": self.arguments}
        return {**call, "alternatives": self.alternatives} if self.alternatives else call


@dataclass(frozen=True, kw_only=True)
class Item:
    """A conversation up to the point where the model replies.

    In a message's `tool_calls`, `function.arguments` is a dict, as chat templates expect.
    """

    id: str
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] | None = ()
    """The tools offered. None means that a log did not record them."""
    condition: str = "unlabelled"
    group: str = ""
    """The unit that splits and resamples keep whole. Defaults to the item's id."""
    split: Split = "test"
    expected: tuple[Call, ...] = ()
    answers: tuple[str, ...] = ()
    """Accepted spellings of the answer, for a question that has one."""
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.group:
            object.__setattr__(self, "group", self.id)

    @property
    def query(self) -> str:
        """The last thing the user said."""
        return next((m["content"] for m in reversed(self.messages) if m["role"] == "user"), "")

    @property
    def should(self) -> Behaviour | None:
        """The right behaviour, or None where the item does not say."""
        return RIGHT_BEHAVIOUR.get(self.condition, "call" if self.expected else None)

    def with_system(self, text: str) -> Self:
        """A copy with `text` added to the end of its system prompt."""
        first, *rest = self.messages
        if first["role"] == "system":
            system = {**first, "content": f"{first['content']}\n\n{text}"}
            return replace(self, messages=(system, *rest))
        return replace(self, messages=({"role": "system", "content": text}, *self.messages))

    def with_tools(self, tools: Iterable[Tool]) -> Self:
        """A copy that also offers those of `tools` whose names are new."""
        own = self.tools or ()
        added = [tool for tool in tools if all(tool.name != other.name for other in own)]
        return replace(self, tools=(*own, *added))

    def to_json(self) -> ItemData:
        """The item as one line of an items file."""
        data: ItemData = {
            "id": self.id,
            "messages": list(self.messages),
            "tools": [tool.to_json() for tool in self.tools or ()],
            "condition": self.condition,
            "group": self.group,
            "split": self.split,
        }
        if self.tools is None:
            del data["tools"]
        if self.expected:
            data["expected"] = [call.to_json() for call in self.expected]
        if self.answers:
            data["answers"] = list(self.answers)
        if self.metadata:
            data["metadata"] = self.metadata
        return data
