"""Matches the name in a call with the names of tools, allowing for the prefixes of MCP clients."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from interp.tasks import Item, Tool

_SEPARATORS = ("__", ":", "/")


def is_same_tool(one: str, other: str) -> bool:
    """Whether two names are equal, or one is the other behind the prefix of an MCP server.

    A client may show the model `mcp__github__search` for the tool that its server lists as
    `search`, and a log may hold either. The tools of two different servers are never the same.
    """
    short, long = sorted((one, other), key=len)
    if not short or not long.endswith(short):
        return one == other
    prefix = long.removesuffix(short)
    if prefix.startswith("mcp_") and "__" not in prefix:  # as in mcp_github_search
        return prefix.endswith("_")
    return not prefix or prefix.endswith(_SEPARATORS)


def tools_named(name: str, item: Item) -> list[Tool]:
    """The offered tool of exactly this name, or else those that differ from it by a prefix."""
    tools = item.tools or ()
    exact = [tool for tool in tools if tool.name == name]
    return exact[:1] or [tool for tool in tools if is_same_tool(name, tool.name)]


def is_exempt(name: str | None, item: Item) -> bool:
    """Whether a tool's calls are never faults, because the provider or the user says so."""
    if name is None:
        return False
    if name in listed_in(item, "provider_tools"):
        return True
    return any(
        is_same_tool(name, pattern) or any(fnmatchcase(form, pattern) for form in _forms(name))
        for pattern in listed_in(item, "exempt_tools")
    )


def is_output_tool(name: str | None, item: Item) -> bool:
    """Whether a tool's arguments are the model's answer, and not a request to do something."""
    return name is not None and any(is_same_tool(name, n) for n in listed_in(item, "output_tools"))


def listed_in(item: Item, key: str) -> list[str]:
    """The names under a key of the item's metadata, which may hold one name or several."""
    value = item.metadata.get(key)
    names = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return [name for name in names if isinstance(name, str)]


def _forms(name: str) -> Iterator[str]:
    """Yield a name as it is, and without each prefix that it has."""
    yield name
    for separator in _SEPARATORS:
        if separator in name:
            yield name.rpartition(separator)[2]
