"""Reading a server's reply, and noticing when the server has removed a call from it."""

from collections import Counter
from collections.abc import Sequence

from interp.errors import InterpError, warn
from interp.tasks import Message, to_reply
from interp.verdicts import parse_reply
from interp.verdicts.client import Json, RequestFailure

_END_TOKENS = 2
"""The most tokens that a server counts for a reply in which the model wrote nothing."""
_SHORTEST_CALL = 6
"""The fewest tokens that a call takes, with its tags."""

_MAY_HIDE_A_CALL = (
    "The reply is empty, and the server may have removed a call from it. Raw completions "
    "(--tokenizer) show what the model wrote."
)


def read_reply(choice: Json | RequestFailure) -> Message:
    """Convert a choice to a reply. A request that failed gives a reply with an `error` key."""
    if isinstance(choice, RequestFailure):
        return _failed(choice.reason)
    try:
        reply = to_reply(choice["message"])
    except (InterpError, LookupError, TypeError, ValueError, AttributeError) as error:
        return _failed(f"The response is not a chat message ({error}).")
    reason = choice.get("finish_reason")
    if reason in ("error", "content_filter", "abort"):
        return _failed(f"The server stopped the reply ({reason}).")
    return {**reply, "finish_reason": reason} if reason else reply


def read_chat_reply(choice: Json | RequestFailure, *, drops_calls: bool) -> Message:
    """Convert a choice that has been through the server's own parser of calls.

    If the server removed a call, the reply gets a call with no name in its place, and the key
    `dropped_call`. If the reply is empty and the cause is unknown, it counts as failed.
    `drops_calls` says that this server is known to remove calls from such a request.
    """
    reply = read_reply(choice)
    if isinstance(choice, RequestFailure) or "error" in reply or parse_reply(reply).attempts:
        return reply
    tokens = _tokens_written(choice)
    if _lost_a_call(reply, tokens, drops_calls):
        unreadable = {"function": {"name": "", "arguments": "(removed by the server)"}}
        return {**reply, "tool_calls": [unreadable], "dropped_call": True}
    wrote_nothing = tokens is not None and tokens <= len(reply["content"]) + _END_TOKENS
    if reply["content"].strip() or wrote_nothing or reply.get("finish_reason") == "length":
        return reply
    return _failed(_MAY_HIDE_A_CALL)


def check_failures(name: str, replies: Sequence[Message]) -> None:
    """Raise if most requests failed, and warn if some did. Both quote the commonest cause."""
    causes = Counter(reply["error"] for reply in replies if "error" in reply)
    if not causes:
        return
    failed = f"{causes.total()} of {len(replies)} requests to {name} failed"
    cause = f"The commonest cause was: {causes.most_common(1)[0][0]}"
    if causes.total() > len(replies) / 2:
        raise InterpError(
            f"{failed}, so there are no rates. {cause}\n"
            "Check that the server accepts tools and these settings."
        )
    warn(f"{failed}, and the rates leave them out. {cause}")


def _lost_a_call(reply: Message, tokens: int | None, drops_calls: bool) -> bool:
    """Whether a reply that shows no call must have had one."""
    reason, thought = reply.get("finish_reason"), reply.get("reasoning_content", "")
    if reason == "tool_calls":
        return True
    # A token is at least one byte, so these tokens are in no part of the reply.
    missing = (tokens or 0) - len((reply["content"] + thought).encode(errors="replace"))
    finished_empty = not reply["content"].strip() and reason != "length"
    if drops_calls:
        return missing >= _SHORTEST_CALL or (finished_empty and bool(thought))
    # Other servers may hide reasoning, which would explain tokens that are missing beside text.
    return missing >= _SHORTEST_CALL and finished_empty


def _tokens_written(choice: Json) -> int | None:
    """The tokens that the server counted for the reply, less any that it says were reasoning."""
    try:
        usage = choice["usage"]
        reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
        # A server that does not count reports 0.
        return int(usage["completion_tokens"] - reasoning) if usage["completion_tokens"] else None
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
        return None


def _failed(reason: str) -> Message:
    return {"role": "assistant", "content": "", "finish_reason": "error", "error": reason}
