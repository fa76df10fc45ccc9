"""The building of the judge's logs from recordings. The exchanges are model-written."""

import gzip
import json

import pytest
import yaml

from benchmarks.judge.episodes import read_recordings
from benchmarks.judge.recordings import build

CALL = {"id": "c1", "type": "function", "function": {"name": "tide", "arguments": "{}"}}


def exchange(opening, uri):
    messages = [
        {"role": "user", "content": opening},
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "high"},
    ]
    answer = {"choices": [{"message": {"role": "assistant", "content": "It is high."}}]}
    request = {"uri": uri, "body": json.dumps({"messages": messages})}
    return request, {"status": {"code": 200}, "body": {"string": json.dumps(answer)}}


@pytest.mark.parametrize("compressed", [False, True])
def test_only_exchanges_that_open_with_a_new_request_are_kept(tmp_path, compressed):
    tests = tmp_path / "sources/tides-1.0/tests"
    tests.mkdir(parents=True)
    (tests.parent / "PKG-INFO").write_text("License: MIT")
    uri = "**REDACTED**" if compressed else "http://localhost/v1/chat/completions"
    pairs = [exchange("How is the tide?", uri), exchange("Is the tide in?", uri)]
    if compressed:
        cassette = {"requests": [p[0] for p in pairs], "responses": [p[1] for p in pairs]}
        (tests / "ask.yaml.gz").write_bytes(gzip.compress(yaml.safe_dump(cassette).encode()))
    else:
        interactions = [{"request": request, "response": response} for request, response in pairs]
        (tests / "ask.yaml").write_text(yaml.safe_dump({"interactions": interactions}))

    counts = build("tides==1.0", {"how is the tide"}, tmp_path / "sources", tmp_path)

    assert counts == {"like a development log": 1, "kept": 1}
    replies = read_recordings(tmp_path)
    assert [reply.text for reply in replies] == ["", "It is high."]
    assert all(reply.episode.startswith("tides/ask#1") for reply in replies)
    assert (tmp_path / "LICENSE.tides").read_text() == "License: MIT"
