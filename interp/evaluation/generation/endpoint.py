"""Asking a model that runs behind an OpenAI-compatible server."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interp.errors import InterpError
from interp.evaluation.generation.served_replies import read_chat_reply
from interp.evaluation.generation.servers import identify_server
from interp.evaluation.schema import ModelDetails
from interp.progress import track
from interp.tasks import Item, Message
from interp.verdicts.client import ChatClient, Json

if TYPE_CHECKING:
    from interp.evaluation.generation.raw_completions import RawCompletions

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
        tokenizer: The Hub id or folder of the served model's tokenizer. With it, prompts are
            rendered here and sent as raw completions, so the server cannot drop or change a call.
            No weights are loaded.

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
    tokenizer: str | Path | None = None


class ServedModel:
    """The model at an `Endpoint`. A request that fails becomes a reply with an `error` key."""

    def __init__(self, endpoint: Endpoint, *, think: bool | None) -> None:
        self.name = endpoint.model
        self.think = bool(think)
        self._endpoint = endpoint
        self._has_answered = False
        self._dropped_calls = 0
        self._client = ChatClient(
            endpoint.url,
            endpoint.model,
            key_env=endpoint.key_env,
            timeout=endpoint.timeout,
            retries=endpoint.retries,
            concurrency=endpoint.concurrency,
            extra_body=dict(endpoint.extra_body),
        )
        self._server = server = identify_server(self._client)
        self._raw: RawCompletions | None = None
        if endpoint.tokenizer is None:
            self._fields = {**server.plain_sampling, **server.think_option(think)}
        else:
            # Only this needs transformers, which is slow to import.
            from interp.evaluation.generation import raw_completions

            template = raw_completions.load_template(endpoint.tokenizer, think)
            self._raw = raw_completions.RawCompletions(template, self._client, server)
            self._fields = {**server.plain_sampling, **server.raw_fields}
            self.think = template.think

    def describe(self) -> ModelDetails:
        extra_body = {**self._fields, **self._endpoint.extra_body}
        details: ModelDetails = {"endpoint": self._client.url, "extra_body": extra_body}
        if limit := extra_body.get("max_completion_tokens") or extra_body.get("max_tokens"):
            details["max_new_tokens"] = limit
        if self._server.name:
            details["server"] = self._server.name
        if self._client.refused_fields:
            details["refused_fields"] = sorted(self._client.refused_fields)
        if self._raw:
            details["tokenizer"] = str(self._endpoint.tokenizer)
            details["template"] = self._raw.template.describe()
        elif self._dropped_calls or self._server.drops_calls:
            details["dropped_calls"] = self._dropped_calls
        return details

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
        ask = self._raw.ask if self._raw else self._chat
        replies: list[Message] = []
        size = self._endpoint.concurrency * _BATCHES_BETWEEN_UPDATES
        with track(f"Asking {self.name}", len(items)) as advance:
            for start in range(0, len(items), size):
                chunk = items[start : start + size]
                replies += ask(chunk, {**decoding, **self._fields})
                self._stop_if_nothing_works(replies)
                advance(len(chunk))
        return replies

    def _chat(self, items: Sequence[Item], fields: Json) -> list[Message]:
        choices = self._client.complete([{**_request(item), **fields} for item in items])
        replies = [
            read_chat_reply(choice, drops_calls=self._server.drops_calls and bool(item.tools))
            for item, choice in zip(items, choices, strict=True)
        ]
        self._dropped_calls += sum("dropped_call" in reply for reply in replies)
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


_NOT_SENT = ("finish_reason", "is_error")
"""Strict servers refuse a message with a key that they do not know."""


def _wire_messages(messages: Sequence[Message]) -> list[Message]:
    """Give calls the form that servers expect: arguments as JSON text, and ids for the results."""
    sent: list[Message] = []
    unanswered: list[str] = []
    for position, original in enumerate(messages):
        message = {key: value for key, value in original.items() if key not in _NOT_SENT}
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
