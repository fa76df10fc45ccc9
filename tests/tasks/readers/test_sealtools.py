import json

import pytest

from interp import Call, InterpError, load_items

TOOLS = [
    {
        "api_name": name,
        "api_description": f"Look up a {name}",
        "parameters": {"port": {"type": "str", "description": "Where"}},
        "required": ["port"],
    }
    for name in ("tide", "berth", "crane")
]
QUERY = {
    "id": "dev-difficult-1",
    "query": "Find the tide at Leith, and a berth for it.",
    "calling": [
        {"api": "tide", "parameters": {"port": "Leith"}, "responses": ["API_call_0"]},
        {"api": "berth", "parameters": {"port": "API_call_0"}, "responses": ["API_call_1"]},
    ],
}


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_a_query_offers_its_tools_and_expects_the_calls_that_can_be_made(tmp_path):
    write(tmp_path / "tool.jsonl", TOOLS)
    (item,) = load_items(write(tmp_path / "dev.jsonl", [QUERY]))
    assert [tool.name for tool in item.tools] == ["tide", "berth"]
    assert item.tools[0].parameters["properties"]["port"]["type"] == "string"
    assert item.expected == (Call("tide", {"port": "Leith"}),)


@pytest.mark.parametrize(
    ("tools", "read", "message"),
    [
        (None, "dev.jsonl", r"line 1: .*Put that file"),
        (TOOLS[:1], "dev.jsonl", r"line 1: .*no tool 'berth'"),
        (TOOLS, "tool.jsonl", "Name a file of its queries"),
    ],
)
def test_missing_tools_are_named(tmp_path, tools, read, message):
    write(tmp_path / "dev.jsonl", [QUERY])
    if tools:
        write(tmp_path / "tool.jsonl", tools)
    with pytest.raises(InterpError, match=message):
        load_items(tmp_path / read)


def test_the_published_file_reads_whole(public_data):
    items = load_items(public_data / "sealtools" / "test_in_domain.jsonl")
    assert len(items) == 700
    assert all(item.should == "call" and item.expected for item in items)
