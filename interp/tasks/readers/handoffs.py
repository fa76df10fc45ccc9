"""Finds the tools that a turn in a request's history had, although the request does not list them.

A request lists the tools for its own reply. Another agent may have made the earlier turns with
other tools, before it handed the conversation over.
"""

import re
from collections.abc import Sequence
from itertools import islice, takewhile

from interp.tasks.item import Message
from interp.tasks.readers.failures import is_failure

_NO_SUCH_TOOL = re.compile(
    r"""\b(?:unknown|un(?:recogni[sz]ed|supported|defined|registered|implemented)|non-?existent)\b
      | (?:\bnot|n't)[ _](?:\w+[ _]){0,2}(?:valid|available|exist|registered|defined|implemented
        |recogni[sz]ed|supported|offered|known|found|enabled|tool|function|one\ of|among)s?\b
      | \bno\ (?:\w+\ )?(?:tool|function|handler|method)s?\b
      | \b(?:available|valid|missing|hallucinated)[ _](?:tool|function)s?\b | unknown_?tool""",
    re.IGNORECASE | re.VERBOSE,
)
_OPENING = 300


def answered_tools(messages: Sequence[Message], at: int) -> list[str]:
    """The tools that the turn at a position calls, if each call to them got a good result."""
    calls = messages[at].get("tool_calls", ())
    results = list(takewhile(lambda m: m["role"] == "tool", islice(messages, at + 1, None)))
    by_id = {result.get("tool_call_id"): result for result in results}
    is_in_order = len(results) == len(calls) and by_id.keys() == {None}
    answered: dict[str, bool] = {}
    for row, call in enumerate(calls):
        name = call["function"]["name"]
        result = results[row] if is_in_order else by_id.get(call.get("id", ""))
        is_good = result is not None and result.get("name", name) == name and _worked(result)
        answered[name] = answered.get(name, True) and is_good
    return [name for name, is_good in answered.items() if is_good]


def _worked(result: Message) -> bool:
    text = result["content"].strip()
    is_refused = result.get("is_error") or _NO_SUCH_TOOL.search(text[:_OPENING]) or is_failure(text)
    return text not in ("", "null", "None") and not is_refused
