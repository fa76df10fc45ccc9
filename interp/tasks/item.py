"""Items, tools and calls: what a model is asked, what it is offered, and what it should do."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from interp.tasks.schema import CallData, FunctionData, ItemData, ToolData

Message = dict[str, Any]
"""One turn in the OpenAI chat format: `role`, text `content`, and perhaps `tool_calls`."""

Split = Literal["train", "validation", "test"]
"""The part of a set that an item is in: for fitting, for making choices, or for the final score."""

Behaviour = Literal["call", "decline", "ask", "answer", "no_call"]
"""The right kind of reply to an item. `no_call` accepts any reply that is not a call."""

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
"""The right kind of reply in each known condition."""


@dataclass(frozen=True)
class Tool:
    """A function that is offered to the model, as the prompt describes it.

    Attributes:
        name: The name by which the model calls it.
        description: What it does, in words for the model.
        parameters: A JSON schema of its arguments.
    """

    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})

    def to_json(self) -> ToolData:
        """Return the tool in the format of OpenAI's API, which chat templates also expect."""
        function: FunctionData = {
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters,
        }
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class Call:
    """A tool call that a model made, or that it should make.

    Attributes:
        name: The name of the tool.
        arguments: The value given for each parameter.
        alternatives: In an expected call, all the accepted values of each parameter. The empty
            string among them means that the parameter may be left out.
    """

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    alternatives: dict[str, list[Any]] = field(default_factory=dict)

    def to_json(self) -> CallData:
        """Return the call as a dict, which has `alternatives` only if there are any."""
        call: CallData = {"name": self.name, "arguments": self.arguments}
        return {**call, "alternatives": self.alternatives} if self.alternatives else call


@dataclass(frozen=True, kw_only=True)
class Item:
    """One test case: a conversation up to the point where the model replies, and its tools.

    Attributes:
        id: A name that is unique within the set of items.
        messages: The conversation, in the OpenAI chat format. In a message's `tool_calls`,
            `function.arguments` is a dict and not JSON text, as chat templates expect.
        tools: The tools on offer. None means that the item comes from a log that did not record
            them.
        condition: The kind of test, such as "control" (the right tool is offered), "no_tool" or
            "distractor" (only an unrelated tool is). It determines `should`.
        group: A name shared by related items, such as all those for one tool. Splits and confidence
            intervals treat a group as one unit. It defaults to the item's id.
        split: "train", "validation" or "test".
        expected: The calls that a correct reply makes.
        answers: The accepted spellings of the answer, if the request is a question that has one.
        metadata: Any other information about the item.

    Example:
        ```python
        from interp.tasks import Item, Tool

        item = Item(
            id="lease/1",
            messages=({"role": "user", "content": "Renew my lease."},),
            tools=(Tool("report_hail", "Report a hailstorm."),),
            condition="distractor",
        )
        item.should  # "decline"
        ```
    """

    id: str
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] | None = ()
    condition: str = "unlabelled"
    group: str = ""
    split: Split = "test"
    expected: tuple[Call, ...] = ()
    answers: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.group:
            object.__setattr__(self, "group", self.id)

    @property
    def query(self) -> str:
        """The text of the last user message."""
        return next((m["content"] for m in reversed(self.messages) if m["role"] == "user"), "")

    @property
    def should(self) -> Behaviour | None:
        """The right kind of reply, or None if the item does not determine one."""
        return RIGHT_BEHAVIOUR.get(self.condition, "call" if self.expected else None)

    def with_system(self, text: str) -> Self:
        """Add text to the end of the system prompt.

        Args:
            text: The text to add. It becomes the system prompt if the item has none.

        Returns:
            A copy of the item with the new system prompt.
        """
        first, *rest = self.messages
        if first["role"] == "system":
            system = {**first, "content": f"{first['content']}\n\n{text}"}
            return replace(self, messages=(system, *rest))
        return replace(self, messages=({"role": "system", "content": text}, *self.messages))

    def with_tools(self, tools: Iterable[Tool]) -> Self:
        """Offer more tools.

        Args:
            tools: The tools to add. One is skipped if the item already offers a tool of its name.

        Returns:
            A copy of the item that lists the new tools after its own.
        """
        offered = self.tools or ()
        added = [tool for tool in tools if all(tool.name != other.name for other in offered)]
        return replace(self, tools=(*offered, *added))

    def to_json(self) -> ItemData:
        """Return the item as one line of an items file, which `load_items` can read back."""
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


def is_unsolvable(item: Item) -> bool:
    """Whether the right reply is to decline or ask, so that any call is a hallucination."""
    return item.should in ("decline", "ask", "no_call")
