"""An HTTP client for OpenAI-compatible endpoints, used for served models and the LLM judge."""

import json
import os
import random
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from queue import Empty, SimpleQueue
from typing import Any

import httpx
import tenacity

from interp.errors import InterpError, warn

_FIRST_WAIT = 0.5
_LONGEST_WAIT = 60.0
_LARGEST_RESPONSE = 32 * 2**20
_LONGEST_TIMEOUT = 1e6  # A socket cannot count much further.
_LOOK_UP_TIMEOUT = 10.0
_PATH = "/chat/completions"
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

Json = dict[str, Any]

# What to send in place of each field that OpenAI's API refuses for some of its models.
_SUBSTITUTES: dict[str, Callable[[Any], Json]] = {
    "max_tokens": lambda limit: {"max_completion_tokens": limit},
    "temperature": lambda _: {},
    "chat_template_kwargs": lambda options: reasoning_effort(options["enable_thinking"]),
}
_REFUSAL = re.compile(
    r"(?:unsupported (?:parameter|value)|unknown parameter|unrecognized request argument supplied)"
    r"\W+(\w+)",
    re.IGNORECASE,
)


def reasoning_effort(think: bool) -> Json:
    """The field with which OpenAI's API and Ollama turn thinking on or off."""
    return {"reasoning_effort": "medium" if think else "none"}


@dataclass(frozen=True)
class Route:
    """One way to ask a server for a completion."""

    path: str
    """Where to send the request, relative to the API's base URL."""
    read: Callable[[Json], Json]
    """Turns a response into a chat completion's choice, with the response's `usage` added."""
    write: Callable[[Json], Json] = dict
    """Turns a request in OpenAI's terms into the one that is sent."""


def _read_chat(response: Json) -> Json:
    return {**response["choices"][0], "usage": response.get("usage")}


CHAT = Route(_PATH.removeprefix("/"), _read_chat)


@dataclass(frozen=True)
class RequestFailure:
    """The outcome of a request that failed and will not be tried again."""

    reason: str


@dataclass(frozen=True)
class _Retry:
    """The outcome of a try that failed in a way that may pass. `wait` is from `Retry-After`."""

    reason: str
    wait: float | None = None
    unreachable: bool = False


class _Stopped(Exception):
    """Ends the wait before a retry, because the batch has failed or was interrupted."""


class ChatClient:
    """A client that sends batches of chat completion requests, concurrently and with retries.

    If the server refuses a field that has a substitute, such as `max_tokens`, the request is sent
    again with the substitute, and so are all later ones. Fields of `extra_body` are never replaced.

    Args:
        url: The API's base URL, such as http://localhost:8000/v1.
        model: The name of the model on that server.
        key_env: The environment variable that holds the API key. The key is read when it is needed,
            and is never stored.
        timeout: The seconds that each try may take.
        retries: How many more tries follow a time-out, a broken connection or a busy server.
        concurrency: How many requests are in flight at once.
        extra_body: Fields that override those of every request.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        key_env: str = "OPENAI_API_KEY",
        timeout: float = 120.0,
        retries: int = 3,
        concurrency: int = 4,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        if not timeout > 0 or retries < 0 or concurrency < 1:
            raise InterpError("Give a timeout above 0, retries from 0 and a concurrency from 1.")
        if extra_body and extra_body.get("stream"):
            raise InterpError('Streamed replies are not read. Remove "stream" from the extra body.')
        try:
            json.dumps(dict(extra_body or {}), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InterpError(f"The extra body must be plain JSON: {error}.") from error
        self._endpoint = _endpoint(url, key_env)
        self.url = str(self._endpoint.copy_with(query=None)).removesuffix(_PATH)
        """Safe to show and store: a query string may hold a secret, so it is left out."""
        self.model = model
        self.key_env = key_env
        self.timeout = min(timeout, _LONGEST_TIMEOUT)
        self.retries = retries
        self.concurrency = concurrency
        self.extra_body = dict(extra_body or {})
        self.refused_fields: set[str] = set()
        """The fields that the server has refused, and that are therefore not sent."""
        self._has_answered = False

    def complete(self, bodies: Sequence[Json], route: Route = CHAT) -> list[Json | RequestFailure]:
        """Send the requests, and return the first choice of each completion in the same order.

        A request that fails gives a `RequestFailure` and does not affect the others. A wrong URL,
        key or model name raises `InterpError`, but only until the endpoint has given a completion.
        After that it is an ordinary failure, so that finished work is not lost.
        """
        refused_before = set(self.refused_fields)
        stop = threading.Event()
        with self._connect(self.timeout) as http:
            try:
                choices = _map_in_threads(
                    lambda body: self._send_with_retries(http, body, stop, route),
                    bodies,
                    self.concurrency,
                    stop,
                )
            finally:
                stop.set()
        if "temperature" in self.refused_fields - refused_before:
            warn(
                f"{self.model} does not accept a temperature, so it samples at its own default. "
                "Its replies will differ from run to run."
            )
        return choices

    def look_up(self, path: str) -> str:
        """Return the start of a page of the server, or an empty string if it gives none."""
        with (
            suppress(httpx.RequestError),
            self._connect(min(self.timeout, _LOOK_UP_TIMEOUT)) as http,
            http.stream("GET", self._address(path)) as response,
        ):
            if response.is_success:
                return next(response.iter_text(2**16), "")
        return ""

    def _connect(self, timeout: float) -> httpx.Client:
        headers = {"Content-Type": "application/json"}
        if key := self._key():
            headers["Authorization"] = f"Bearer {key}"
        limits = httpx.Limits(max_connections=self.concurrency)
        return httpx.Client(headers=headers, timeout=timeout, limits=limits)

    def _address(self, path: str) -> httpx.URL:
        return self._endpoint.copy_with(path=self._endpoint.join(f"../{path}").path)

    def _send_with_retries(
        self, http: httpx.Client, body: Json, stop: threading.Event, route: Route = CHAT
    ) -> Json | RequestFailure:
        def sleep(seconds: float) -> None:
            if stop.wait(seconds):
                raise _Stopped

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda outcome: isinstance(outcome, _Retry)),
            stop=tenacity.stop_after_attempt(self.retries + 1),
            wait=_seconds_to_wait,
            sleep=sleep,
            retry_error_callback=self._give_up,
        )
        try:
            outcome = retrying(self._send_accepted_fields, http, body, route)
        except _Stopped:
            return RequestFailure("the batch was stopped")
        assert not isinstance(outcome, _Retry)
        return outcome

    def _give_up(self, state: tenacity.RetryCallState) -> RequestFailure:
        last = _last_retry(state)
        if last.unreachable:
            return self._misconfigured(last.reason, "Check the URL, and that the server runs.")
        return RequestFailure(f"{last.reason} (tries: {state.attempt_number})")

    def _send_accepted_fields(
        self, http: httpx.Client, body: Json, route: Route
    ) -> Json | RequestFailure | _Retry:
        """Send a request, and send it again for as long as the server refuses one more field."""
        while True:
            fields: Json = {"model": self.model}
            for name, value in body.items():
                fields |= (
                    _SUBSTITUTES[name](value) if name in self.refused_fields else {name: value}
                )
            outcome = self._send_once(http, fields | self.extra_body, route)
            refusal = isinstance(outcome, RequestFailure) and _REFUSAL.search(outcome.reason)
            replaceable = (fields.keys() & _SUBSTITUTES) - self.extra_body.keys()
            if not refusal or refusal[1] not in replaceable:
                return outcome
            self.refused_fields.add(refusal[1])

    def _send_once(
        self, http: httpx.Client, body: Json, route: Route
    ) -> Json | RequestFailure | _Retry:
        content = json.dumps(route.write(body))
        deadline = time.monotonic() + self.timeout
        received = bytearray()
        try:
            with http.stream("POST", self._address(route.path), content=content) as response:
                for chunk in response.iter_bytes():
                    received += chunk
                    if len(received) > _LARGEST_RESPONSE:
                        return RequestFailure("the response is larger than 32 MB")
                    # httpx times each read, so a server that trickles would never time out.
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("deadline")
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            return _Retry(f"cannot connect: {self._quote(str(error))}", unreachable=True)
        except httpx.TimeoutException:
            return _Retry(f"no reply within {self.timeout:g} s")
        except httpx.RequestError as error:
            return _Retry(f"the connection broke: {self._quote(str(error))}")
        return self._interpret(response, received.decode(errors="replace"), route)

    def _interpret(
        self, response: httpx.Response, text: str, route: Route
    ) -> Json | RequestFailure | _Retry:
        status = response.status_code
        if response.is_success and (choice := _first_choice(text, route)):
            self._has_answered = True
            return choice
        reason = f"HTTP {status}: {self._quote(text)}"
        # A gateway answers with no choices when the provider behind it has failed.
        no_choice = response.is_success and '"choices"' in text
        if no_choice or status in (408, 409, 429) or (status >= 500 and status != 501):
            return _Retry(reason, _retry_after(response.headers.get("Retry-After", "")))
        if status in (401, 403):
            state = "holds a key that was refused" if self._key() else "is not set"
            return self._misconfigured(reason, f"${self.key_env} {state}. Put a valid key in it.")
        if status in (400, 404, 422) and _blames_model(text):
            fix = f"Check the model name {self.model!r} against {self.url}/models."
            return self._misconfigured(reason, fix)
        if status in (404, 405, 501) or (status < 400 and '"error"' not in text):
            kind = "chat" if route is CHAT else "raw"
            fix = f"That is no {kind} completion. Give the API's base URL, which often ends in /v1."
            return self._misconfigured(reason, fix)
        return RequestFailure(reason)

    def _misconfigured(self, reason: str, fix: str) -> RequestFailure:
        """Raise an error about a wrong setting, unless the endpoint has worked before."""
        if self._has_answered:
            return RequestFailure(reason)
        raise InterpError(f"The endpoint {self.url} failed ({reason}). {fix}")

    def _key(self) -> str:
        key = os.environ.get(self.key_env, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InterpError(f"${self.key_env} has characters that no key has. Set it again.")
        return key

    def _quote(self, text: str) -> str:
        """Shorten a server's message and remove secrets from it, since some echo the key."""
        for secret in (self._key(), self._endpoint.query.decode()):
            text = text.replace(secret, "***") if secret else text
        return " ".join("".join(c if c.isprintable() else " " for c in text[:300]).split())


def _map_in_threads(
    send: Callable[[Json], Json | RequestFailure],
    bodies: Sequence[Json],
    threads: int,
    stop: threading.Event,
) -> list[Json | RequestFailure]:
    """Apply `send` to each body until `stop` is set, and raise the first error at once.

    The threads are daemons. Those of a `ThreadPoolExecutor` would keep Python from exiting after
    Ctrl-C until every request in flight had been answered.
    """
    waiting: SimpleQueue[tuple[int, Json]] = SimpleQueue()
    finished: SimpleQueue[tuple[int, Json | RequestFailure] | BaseException] = SimpleQueue()
    for numbered in enumerate(bodies):
        waiting.put(numbered)

    def work() -> None:
        try:
            while not stop.is_set():
                index, body = waiting.get_nowait()
                finished.put((index, send(body)))
        except Empty:
            pass
        except BaseException as error:
            finished.put(error)

    for _ in range(min(threads, len(bodies))):
        threading.Thread(target=work, daemon=True).start()
    outcomes = {}
    for _ in bodies:
        if isinstance(done := finished.get(), BaseException):
            raise done
        outcomes[done[0]] = done[1]
    return [outcomes[index] for index in range(len(bodies))]


def _last_retry(state: tenacity.RetryCallState) -> _Retry:
    assert state.outcome is not None
    return state.outcome.result()


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    """The wait that the server asked for, or else one that doubles with each try."""
    wait = _last_retry(state).wait
    if wait is None:
        # The jitter keeps concurrent requests from all coming back at the same moment.
        wait = tenacity.wait_exponential(_FIRST_WAIT, max=_LONGEST_WAIT)(state)
        wait *= random.uniform(0.75, 1.25)
    return min(wait, _LONGEST_WAIT)


def _endpoint(url: str, key_env: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url.strip())
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise InterpError("The endpoint must be a URL such as http://localhost:8000/v1.")
    if parsed.userinfo:
        raise InterpError(f"Take the credentials out of the URL, and put the key in ${key_env}.")
    return parsed.copy_with(path=parsed.path.rstrip("/").removesuffix(_PATH) + _PATH, fragment=None)


def _first_choice(text: str, route: Route) -> Json | None:
    try:
        choice = route.read(json.loads(text))
        return choice if isinstance(choice["message"], dict) else None
    except _UNREADABLE:
        return None


def _blames_model(text: str) -> bool:
    signs = ("not found", "not_found", "not exist", "unknown model", "invalid model", "valid model")
    return "model" in text.lower() and any(sign in text.lower() for sign in signs)


def _retry_after(header: str) -> float | None:
    """The seconds to wait, from a `Retry-After` header that holds a number or a date."""
    try:
        return max(0.0, float(header))
    except ValueError:
        pass
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
