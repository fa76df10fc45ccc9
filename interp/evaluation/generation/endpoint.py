"""Asking a model that runs behind an OpenAI-compatible server."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from interp.errors import InterpError
from interp.evaluation.schema import ModelDetails
from interp.progress import track
from interp.tasks import Item, Message, to_reply
from interp.verdicts.client import ChatClient, RequestFailure

_BATCHES_BETWEEN_UPDATES = 8


@dataclass(frozen=True)
class Endpoint:
    """The address of a model on an OpenAI-compatible server, to give to `evaluate`.

    Args:
        url: The base URL of the API, such as "http://localhost:8000/v1".
        model: The name under which the server knows the model.
        key_env: The environment variable that holds the API key, if the server needs one.
        concurrency: How many requests are sent at once.
        timeout: How many seconds to wait for one response.
        retries: How many times a request is sent again after a temporary failure.
        extra_body: Fields to add to every request, or to replace in it.

    Example:
        ```python
        served = interp.Endpoint("http://localhost:8000/v1", "my-model")
        result = interp.evaluate(served, interp.load_items("simpletoolhallu", tools=8))
        ```
    """

    url: str
    model: str
    _: KW_ONLY
    key_env: str = "OPENAI_API_KEY"
    concurrency: int = 4
    timeout: float = 120.0
    retries: int = 3
    extra_body: Mapping[str, Any] = field(default_factory=dict)


class ServedModel:
    """The model at an `Endpoint`. A request that fails becomes a reply with an `error` key."""

    def __init__(self, endpoint: Endpoint, *, think: bool | None) -> None:
        self.name = endpoint.model
        self.think = bool(think)
        self._endpoint = endpoint
        self._think_option = (
            {} if think is None else {"chat_template_kwargs": {"enable_thinking": think}}
        )
        self._has_answered = False
        self._client = ChatClient(
            endpoint.url,
            endpoint.model,
            key_env=endpoint.key_env,
            timeout=endpoint.timeout,
            retries=endpoint.retries,
            concurrency=endpoint.concurrency,
            extra_body=dict(endpoint.extra_body),
        )

    def describe(self) -> ModelDetails:
        extra_body = {**self._think_option, **self._endpoint.extra_body}
        details: ModelDetails = {"endpoint": self._client.url, "extra_body": extra_body}
        limit = extra_body.get("max_completion_tokens") or extra_body.get("max_tokens")
        return {**details, "max_new_tokens": limit} if limit else details

    def reply(
        self,
        items: Sequence[Item],
        *,
        max_new_tokens: int,
        temperature: float,
        seed: int,
        sample: int,
    ) -> list[Message]:
        decoding = {"temperature": temperature, "seed": (seed * 1_000_003 + sample) % 2**31}
        if "max_completion_tokens" not in self._endpoint.extra_body:
            decoding["max_tokens"] = max_new_tokens
        replies: list[Message] = []
        size = self._endpoint.concurrency * _BATCHES_BETWEEN_UPDATES
        with track(f"Asking {self.name}", len(items)) as advance:
            for start in range(0, len(items), size):
                chunk = items[start : start + size]
                bodies = [{**_request(item), **decoding, **self._think_option} for item in chunk]
                replies += map(_reply, self._client.complete(bodies))
                self._stop_if_nothing_works(replies)
                advance(len(chunk))
        return replies

    def _stop_if_nothing_works(self, replies: Sequence[Message]) -> None:
        self._has_answered |= any("error" not in reply for reply in replies)
        if not self._has_answered:
            raise InterpError(
                f"The first {len(replies)} requests to {self._client.url} all failed: "
                f"{replies[0]['error']}\nCheck that the server accepts tools and these settings."
            )


def _request(item: Item) -> dict[str, Any]:
    tools = {"tools": [tool.to_json() for tool in item.tools]} if item.tools else {}
    return {"messages": _wire_messages(item.messages), **tools}


def _wire_messages(messages: Sequence[Message]) -> list[Message]:
    """Give calls the form that servers expect: arguments as JSON text, and ids for the results."""
    sent: list[Message] = []
    unanswered: list[str] = []
    for position, original in enumerate(messages):
        message = {key: value for key, value in original.items() if key != "finish_reason"}
        if calls := message.get("tool_calls"):
            message["tool_calls"] = [
                _wire_call(call, f"c{position:04}{number:04}") for number, call in enumerate(calls)
            ]
            unanswered = [call["id"] for call in message["tool_calls"]]
        elif message["role"] == "tool" and unanswered:
            message.setdefault("tool_call_id", unanswered.pop(0))
        sent.append(message)
    return sent


def _wire_call(call: Mapping[str, Any], spare_id: str) -> dict[str, Any]:
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    function = {"name": name, "arguments": text}
    return {"id": call.get("id") or spare_id, "type": "function", "function": function}


def _reply(choice: dict[str, Any] | RequestFailure) -> Message:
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


def _failed(reason: str) -> Message:
    return {"role": "assistant", "content": "", "finish_reason": "error", "error": reason}
