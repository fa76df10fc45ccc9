import signal
import socket
import subprocess
import sys
import threading
import time

import pytest

from interp.errors import InterpError, InterpWarning
from interp.verdicts import client
from interp.verdicts.client import ChatClient, RequestFailure
from tests.verdicts.server import completion, serve

KEY = "made-up-key"


@pytest.fixture(autouse=True)
def quick_retries_and_a_fake_key(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_WAIT", 0.001)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "*")


def in_turn(*responses):
    remaining = iter(responses)
    return lambda request: next(remaining)


def test_requests_overlap_and_come_back_in_order():
    together = threading.Barrier(3, timeout=20)

    def respond(request):
        together.wait()
        return completion(request.body["n"])

    with serve(respond) as server:
        chat = ChatClient(server.url, "m", concurrency=3, retries=0)
        choices = chat.complete([{"n": n} for n in range(6)])
    assert [choice["message"]["content"] for choice in choices] == list(range(6))


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_what_is_sent(ending):
    with serve(in_turn(completion("Hi"))) as server:
        chat = ChatClient(server.url + ending, "m", extra_body={"seed": 2})
        chat.complete([{"seed": 1, "messages": []}])
    (request,) = server.requests
    assert request.path == "/v1/chat/completions"
    assert request.body == {"model": "m", "seed": 2, "messages": []}
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    assert KEY not in repr(vars(chat))


def test_passing_trouble_is_retried():
    with serve(in_turn((503, "busy"), None, (429, "slow"), completion("Hi"))) as server:
        (choice,) = ChatClient(server.url, "m").complete([{}])
    assert choice["message"]["content"] == "Hi"


@pytest.mark.parametrize(
    ("header", "wait"),
    [("7", 7), ("9999", 60), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", 0.001)],
)
def test_retry_after_sets_the_wait(header, wait):
    waits = []

    class Recorder(threading.Event):
        def wait(self, timeout=None):
            waits.append(timeout)

    with (
        serve(in_turn((429, "slow", {"Retry-After": header}), completion("Hi"))) as server,
        client.httpx.Client() as http,
    ):
        ChatClient(server.url, "m")._send_with_retries(http, {}, Recorder())
    assert waits == [pytest.approx(wait, rel=0.3)]


def test_the_wait_doubles_and_the_failure_counts_the_tries():
    waits = []

    class Recorder(threading.Event):
        def wait(self, timeout=None):
            waits.append(timeout)

    with serve(lambda request: (503, "busy")) as server, client.httpx.Client() as http:
        failure = ChatClient(server.url, "m")._send_with_retries(http, {}, Recorder())
    assert waits == pytest.approx([0.001, 0.002, 0.004], rel=0.26)
    assert failure == RequestFailure("HTTP 503: busy (tries: 4)")


def test_a_fatal_error_ends_the_wait_of_the_other_requests():
    together = threading.Barrier(2, timeout=20)

    def respond(request):
        together.wait()
        return (429, "slow", {"Retry-After": "60"}) if request.body["n"] else (401, "no")

    started = time.monotonic()
    with serve(respond) as server, pytest.raises(InterpError, match="refused"):
        ChatClient(server.url, "m").complete([{"n": 0}, {"n": 1}])
    assert time.monotonic() - started < 30
    assert len(server.requests) == 2


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (400, 1)])
def test_a_failure_is_bounded_and_spares_the_batch(status, tries):
    with serve(lambda r: (status, "no\x1b[2J") if r.body["n"] else completion("Hi")) as server:
        bad, good = ChatClient(server.url, "m", retries=2).complete([{"n": 1}, {"n": 0}])
    assert f"HTTP {status}" in bad.reason
    assert bad.reason.isprintable()
    assert good["message"]["content"] == "Hi"
    assert len(server.requests) == tries + 1


def test_a_silent_server_times_out():
    release = threading.Event()
    with serve(lambda request: release.wait(20) and None) as server:
        (failure,) = ChatClient(server.url, "m", timeout=0.2, retries=0).complete([{}])
        release.set()
    assert "no reply within 0.2 s" in failure.reason


@pytest.mark.parametrize(
    ("response", "advice"),
    [
        ((401, f"Incorrect key {KEY}"), "OPENAI_API_KEY holds a key that was refused"),
        ((404, {"error": "The model `m` does not exist"}), "Check the model name 'm'"),
        ((404, "Not Found"), "base URL"),
        ((200, "<html>Welcome</html>"), "base URL"),
        ((307, "", {"Location": "/elsewhere"}), "base URL"),
    ],
)
def test_a_wrong_setting_is_named_without_the_key(response, advice):
    with serve(lambda request: response) as server, pytest.raises(InterpError) as error:
        ChatClient(server.url, "m").complete([{}])
    assert advice in str(error.value)
    assert KEY not in str(error.value)
    assert len(server.requests) == 1


@pytest.mark.parametrize("choices", [[], None, [{"message": None}]])
def test_a_response_without_a_choice_is_retried_even_if_it_is_the_first(choices):
    empty = (200, {"choices": choices})
    with serve(in_turn(empty, empty, empty, completion("Hi"))) as server:
        failure, choice = ChatClient(server.url, "m", concurrency=1, retries=1).complete([{}, {}])
    assert "tries: 2" in failure.reason
    assert choice["message"]["content"] == "Hi"


@pytest.mark.parametrize("timeout", [float("inf"), 1e10, 10**400])
def test_an_endless_timeout_waits(timeout):
    with serve(in_turn((404, ""), completion("Hi"))) as server:
        chat = ChatClient(server.url, "m", timeout=timeout)
        assert chat.look_up("models") == ""
        assert chat.complete([{}])[0]["message"]["content"] == "Hi"


def test_ctrl_c_does_not_wait_for_the_request_in_flight():
    asked, release = threading.Event(), threading.Event()

    def respond(request):
        asked.set()
        release.wait(60)

    # A shell starts background jobs with Ctrl-C ignored.
    code = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from interp.verdicts.client import ChatClient; ChatClient(sys.argv[1], 'm').complete([{}])"
    )
    with (
        serve(respond) as server,
        subprocess.Popen([sys.executable, "-c", code, server.url], stderr=subprocess.PIPE) as run,
    ):
        try:
            assert asked.wait(60)
            run.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in run.communicate(timeout=10)[1]
        finally:
            run.kill()
            release.set()


def refusing_temperature(request):
    if "temperature" in request.body:
        return 400, {"error": {"message": "Unsupported value: 'temperature' does not support 0"}}
    return completion("Hi")


def test_a_refused_field_is_left_out_of_later_requests():
    with serve(refusing_temperature) as server, pytest.warns(InterpWarning, match="temperature"):
        choices = ChatClient(server.url, "m", concurrency=1).complete([{"temperature": 0}] * 2)
    assert [choice["message"]["content"] for choice in choices] == ["Hi", "Hi"]
    assert ["temperature" in request.body for request in server.requests] == [True, False, False]


def test_a_refused_field_of_the_extra_body_is_a_failure():
    with serve(refusing_temperature) as server:
        chat = ChatClient(server.url, "m", extra_body={"temperature": 0.5})
        (failure,) = chat.complete([{"temperature": 0}])
    assert "Unsupported value" in failure.reason
    assert len(server.requests) == 1


def test_finished_work_survives_a_key_that_expires():
    with serve(in_turn(completion("Hi"), (401, "expired"))) as server:
        first, second = ChatClient(server.url, "m", concurrency=1).complete([{}, {}])
    assert (type(first), type(second)) == (dict, RequestFailure)


def test_a_server_that_is_not_running():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        chat = ChatClient(f"http://127.0.0.1:{reserved.getsockname()[1]}/v1?key=hidden", "m")
        with pytest.raises(InterpError, match="that the server runs") as error:
            chat.complete([{}])
    assert "hidden" not in str(error.value)


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("localhost:8000", {}),
        ("http://localhost:port", {}),
        ("http://me:secret@localhost/v1", {}),
        ("http://localhost/v1", {"concurrency": 0}),
        ("http://localhost/v1", {"extra_body": {"stream": True}}),
        ("http://localhost/v1", {"extra_body": {"top_p": float("nan")}}),
        ("http://localhost/v1", {"extra_body": {"stop": {"a set"}}}),
        ("http://localhost/v1", {"timeout": float("nan")}),
    ],
)
def test_bad_settings_are_refused_before_any_request(url, options):
    with pytest.raises(InterpError) as error:
        ChatClient(url, "m", **options)
    assert "secret" not in str(error.value)
