"""Measures how well a tool fits a request or a sentence."""

import re
from collections.abc import Sequence

from interp.tasks import Tool
from interp.verdicts.claims.meaning import closeness
from interp.verdicts.claims.verbs import effects_of_verb
from interp.verdicts.claims.words import list_words, stems_of

_FITS = 0.3
"""The score from which a tool fits. An unrelated tool nearly always scores under 0.2."""

_SHARED_NOUN = 0.15
_MOST_TOOLS = 16


def fitting_tools(tools: Sequence[Tool], request: str) -> list[Tool]:
    """The tools that fit a request, best first.

    Of a large catalog, only the tools that share the most words with the request are scored.
    """
    words = stems_of(request)
    likeliest = sorted(tools, key=lambda t: -len(stems_of(f"{t.name} {t.description}") & words))
    scored = [(fit(tool, request), tool) for tool in likeliest[:_MOST_TOOLS]]
    return [tool for score, tool in sorted(scored, key=lambda pair: -pair[0]) if score >= _FITS]


def fit(tool: Tool, text: str) -> float:
    """How close a tool is to a text, with a bonus if the text has what the tool is named for."""
    return closeness(tool, text) + _SHARED_NOUN * bool(nouns_of(tool) & stems_of(text))


def nouns_of(tool: Tool) -> set[str]:
    """The stems of what a tool is named for, such as "weather" in `get_weather`."""
    return stems_of(" ".join(word for word in list_words(tool.name) if not effects_of_verb(word)))


def is_named(tool: Tool, request: str) -> bool:
    """Whether a request names a tool, as in "use get_time" or "use the weather tool"."""
    if len(list_words(tool.name)) > 1 and tool.name in request:
        return True
    called = re.findall(r"\b(\w+) (?:tool|function)\b", request)
    return bool(stems_of(" ".join(called)) & stems_of(tool.name))
