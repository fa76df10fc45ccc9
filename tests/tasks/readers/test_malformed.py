"""A damaged record of any format gives an error or keeps its call. It never gives a traceback."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interp.errors import InterpError
from interp.tasks import load_items, read_conversations
from tests.tasks.readers.samples import INVENTED, SAMPLES

JUNK = [None, 1, True, "", "x", "[]", "{", [], [1], [[]], [{}], ["x"], {}, {"type": []}, {"x": {}}]
CHANGES = [
    *(("set", value) for value in JUNK),
    *((change, None) for change in ("drop", "rename", "in a list", "in an object", "as text")),
]


def places(value):
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in children:
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


def damaged(name, place, change, junk):
    record = json.loads(json.dumps(SAMPLES[name]))
    everywhere = list(places(record))
    parent, key = everywhere[place % len(everywhere)]
    value = parent[key]
    if change in ("drop", "rename"):
        del parent[key]
        if change == "rename" and isinstance(parent, dict):
            parent["other"] = value
    else:
        wrapped = {"in a list": [value], "in an object": {"x": value}, "as text": json.dumps(value)}
        parent[key] = wrapped.get(change, junk)
    return record


def check(path, record):
    path.write_text(json.dumps(record))
    with suppress(InterpError):
        assert all(
            isinstance(m["content"], str) for item in load_items(path) for m in item.messages
        )
    # A good record follows, so that skipping the damaged one without a word cannot pass.
    path.write_text(f'{json.dumps(record)}\n{{"query": "Hi", "reply": "Hello"}}')
    errors = []
    replies = [c.reply for c in read_conversations(path, turns="all", on_broken=errors.append)]
    assert all(isinstance(reply["content"], str) for reply in replies)
    if INVENTED in json.dumps(record):
        is_nameless = '"name": ""' in json.dumps(replies)
        assert errors or INVENTED in json.dumps(replies) or is_nameless


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("logs") / "log.jsonl"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(list(SAMPLES)), st.integers(0, 200), st.sampled_from(CHANGES))
def test_one_change_anywhere_loses_no_call(path, name, place, change):
    check(path, damaged(name, place, *change))
