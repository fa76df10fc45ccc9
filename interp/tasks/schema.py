"""The shapes of the dicts in which items are stored, and in which a result describes them."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict


class FunctionData(TypedDict):
    """The name, description and parameters of a tool."""

    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON schema."""


class ToolData(TypedDict):
    """A tool in the format of OpenAI's API, as `Tool.to_json` returns it."""

    type: Literal["function"]
    function: FunctionData


class CallData(TypedDict):
    """A tool call, as `Call.to_json` returns it."""

    name: str
    arguments: dict[str, Any]
    alternatives: NotRequired[dict[str, list[Any]]]
    """The accepted values of each parameter. Only an expected call has this key."""


class ItemData(TypedDict):
    """One line of an items file, as `Item.to_json` returns it. `Item` describes the keys."""

    id: str
    messages: list[dict[str, Any]]
    tools: NotRequired[list[ToolData]]
    """This key is absent if the item comes from a log that did not record its tools."""
    condition: str
    group: str
    split: str
    expected: NotRequired[list[CallData]]
    answers: NotRequired[list[str]]
    metadata: NotRequired[dict[str, Any]]


class ItemsInfo(TypedDict):
    """A summary of the items that a run used, which is stored with its result."""

    count: int
    groups: int
    most_tools: NotRequired[int]
    """The largest number of tools that any one item offers."""
    splits: dict[str, int]
    """The number of items in each split."""
    fingerprint: str
    """A hash of the items, which tells whether two runs used the same ones."""
    reconstruction: bool
    """Whether any item comes from the built-in reconstruction of SimpleToolHalluBench."""
