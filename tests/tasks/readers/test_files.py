import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interp.errors import InterpError, InterpWarning
from interp.tasks import Call, Tool, load_items, read_conversations
from interp.tasks.readers import streaming

TOOL = Tool("tides", "Tide times", {"type": "object", "properties": {"port": {"type": "string"}}})
ROWS = [
    {"id": "a", "query": 'High tide, in "Málaga"; when?\nThanks', "tools": [TOOL.to_json()]},
    {"id": "b", "query": "What is 2 + 2?", "answer": "4"},
]


@pytest.fixture
def load(tmp_path):
    def load(content, name="items.jsonl", encoding="utf-8"):
        text = content if isinstance(content, str) else lines(content)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return load_items(tmp_path / name)

    return load


def lines(rows):
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)


def table(delimiter=",", header=("id", "query", "tools", "answer")):
    text = io.StringIO()
    cells = [[row.get(key, "") for key in ("id", "query", "tools", "answer")] for row in ROWS]
    cells[0][2] = json.dumps(cells[0][2])
    csv.writer(text, delimiter=delimiter).writerows([header, *cells])
    return text.getvalue()


def test_a_query_is_enough(load):
    first, second = load(ROWS)
    assert first.messages == ({"role": "user", "content": ROWS[0]["query"]},)
    assert (first.tools, second.tools, second.answers) == ((TOOL,), (), ("4",))
    assert [item.id for item in load("query\nHello\nBye\n", "mine.csv")] == ["mine/1", "mine/2"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", "\n" + lines(ROWS).replace("\n", "\r\n\r\n")),
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.json", json.dumps({"items": ROWS})),
        ("a.txt", "".join(json.dumps(row, indent=2) for row in ROWS)),
        ("a.csv", table()),
        ("a.CSV", table(";", (" ID", "Query ", "TOOLS", "Answer"))),
        ("a.tsv", table("\t")),
        ("a.csv", f"My test set,,,\n\n{table()},,,\n\n"),
    ],
    ids=range(8),
)
def test_files_read_the_same_however_saved(load, name, text, encoding):
    assert load(text, name, encoding) == load(ROWS)


@pytest.mark.parametrize("name", ["simpletoolhallu", "records", "calculator", "chat"])
def test_items_survive_a_round_trip(load, name):
    items = load_items(name, tools=6)
    assert load([item.to_json() for item in items]) == items


@given(
    st.lists(st.dictionaries(st.text(max_size=3), st.text() | st.floats(-1, 1) | st.booleans())),
    st.sampled_from([None, 1]),
    st.integers(1, 9),
)
def test_records_may_straddle_the_buffer(records, indent, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "_CHUNK", chunk)
        for text in (json.dumps(records, indent=indent), lines(records)):
            read = streaming.json_records(io.StringIO(text), Path("a.json"))
            assert [record for _, record in read] == records


def test_values_as_a_spreadsheet_writes_them(load):
    rows = [
        {"id": 7.0, "query": "Caf\u00e9?", "answer": "1.2345E+03", "condition": "No-Tool"},
        {"query": "Cafe\u0301?", "answer": "1,234", "group": float("nan"), "Notes": "checked"},
    ]
    first, second = load(rows)
    assert (first.id, first.answers, first.condition) == ("7", ("1234.5",), "no_tool")
    assert (second.answers, second.metadata) == (("1,234",), {"notes": "checked"})
    assert first.group == second.group


def test_a_trailing_reply_is_not_part_of_the_prompt(load):
    turns = [("user", "Hi"), ("assistant", "Hello"), ("user", "Tides?"), ("assistant", "At 6")]
    messages = [{"role": role, "content": content} for role, content in turns]
    (item,) = load([{"messages": [*messages, messages[-1]], "response": "At 6"}])
    assert list(item.messages) == messages[:3]
    assert "At 6" not in json.dumps(item.to_json())


def asking(query, *tools, **fields):
    return {"query": query, "expected": [{"name": tool} for tool in tools], **fields}


def test_shared_queries_and_target_tools_form_one_group(load):
    rows = [asking("x"), asking("y", "f"), asking("X ", "g"), asking("z", "f", "g"), asking("w")]
    items = load(rows)
    assert {(item.group, item.split) for item in items[:4]} == {("f", items[0].split)}
    assert items[4].group != "f"
    assert [item.group for item in load(rows[::-1])] == [item.group for item in items[::-1]]
    assert items[1].expected == (Call("f"),)


def test_stated_groups_and_splits_spread_to_related_items(load):
    items = load([asking("x"), asking("x", group="mine", split="dev"), asking("x", group="other")])
    assert items[0].group in ("mine", "other")
    assert [item.group for item in items[1:]] == ["mine", "other"]
    items = load([asking("x"), asking("x", group="mine", split="dev")])
    assert {(item.group, item.split) for item in items} == {("mine", "validation")}


def test_stated_splits_that_leak_are_kept_with_a_warning(load):
    with pytest.warns(InterpWarning, match="line 1 and .*line 2"):
        items = load([asking("x", "f", split="train"), asking("y", "f", split="test")])
    assert [item.split for item in items] == ["train", "test"]


def test_a_folder_is_read_in_order_of_name(load, tmp_path):
    load("query\nsecond\n", "b.csv")
    load([{"query": "first"}], "a.jsonl")
    (tmp_path / "README.md").write_text("Notes")
    assert [item.query for item in load_items(tmp_path)] == ["first", "second"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"query": "cut', "not valid JSON"),
        ('{"query": "a"', "not valid JSON"),
        ('"text"', "JSON object"),
        ('{"text": "a"}', '"query" or "messages"'),
        ('{"id": "a", "query": "again"}', "also at .*line 1"),
        ('{"query": "a", "Query": "b"}', "Rename"),
        ('{"query": {"a": 1}}', "must be text"),
        ('{"messages": [{"role": "narrator", "content": "a"}]}', "narrator"),
        ('{"messages": [{"role": "assistant", "content": "a"}]}', "user"),
        ('{"query": "a", "tools": "tides"}', "JSON list"),
        ('{"query": "a", "tools": [{"description": "x"}]}', "no name"),
        ('{"query": "a", "split": "holdout"}', "holdout"),
        ('{"query": "a", "group": "g", "split": "test"}', "one split"),
        ('{"query": "a", "x": ' + "[" * 200 + "]" * 200 + "}", "100 deep"),
        ('{"query": "a", "x": ' + "[" * 100_000, "100 deep"),
        ('{"query": "a", "x": ' + "1" * 5_000 + "}", "too long"),
    ],
    ids=range(16),
)
def test_a_bad_line_is_named(load, line, message):
    good = '{"id": "a", "query": "fine", "group": "g", "split": "train"}'
    with pytest.raises(InterpError, match=rf"items\.jsonl, line 3: .*{message}"):
        load(f'{good}\n\n{line}\n{{"query": "more"}}\n')


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", "\n", "no items"),
        ("a.json", '[{"query": "a"}', "no closing"),
        ("a.jsonl", '{"query": "café"}', "UTF-8"),
        ("a.csv", "text\nHello\n", "no header"),
        ("a.csv", "query\nHello, you\n", "line 2: 2 cells under 1"),
        ("a.csv", 'query\n"Hello\nBye\n', "line 2: .*quote"),
        ("a.csv", "query;answer\nHalf of 25?;12,5\n", "line 2: .*decimal comma"),
        ("a.csv", "query,Query\na,b\n", "two columns"),
        ("a.csv", 'id,query\n1,"a\nb"\n2,\n', "line 4"),
    ],
)
def test_a_bad_file_is_named(load, name, text, message):
    with pytest.raises(InterpError, match=rf"{name}.*{message}"):
        load(text, name, "cp1252")


def test_missing_files_and_overlong_records_are_refused(load, tmp_path, monkeypatch):
    with pytest.raises(InterpError, match="Name the file"):
        load_items(tmp_path)
    with pytest.raises(InterpError, match=r"absent\.jsonl"):
        load_items(tmp_path / "absent.jsonl")
    monkeypatch.setattr(streaming, "MAX_RECORD_LENGTH", 1_000)
    with pytest.raises(InterpError, match="longer than 1,000"):
        load([{"query": "x" * 200_000}])


@pytest.mark.parametrize(
    "tool",
    [
        {"name": "tides", "description": "Tide times", "input_schema": TOOL.parameters},
        {"name": "tides", "description": "Tide times", "parameters": {"port": {"type": "str"}}},
        json.dumps(TOOL.to_json()).replace("object", "dict"),
    ],
)
def test_tool_spellings(load, tool):
    assert load([{"query": "a", "tools": [tool]}])[0].tools == (TOOL,)


def test_only_types_are_renamed_in_a_schema(load):
    def schema(number, **anything):
        values = {"type": "array", "items": {"type": number}, "default": [{"type": "float"}]}
        return {"type": "object", "properties": {"type": values, "extra": anything}}

    tool = {"name": "f", "parameters": schema("float", type="any")}
    assert load([{"query": "a", "tools": [tool]}])[0].tools[0].parameters == schema("number")


CASES = Path(__file__).parent / "cases"


def test_lists_in_cells_may_be_as_pandas_writes_them(load):
    assert load_items(CASES / "list-cell-a.csv")[0].answers == ("Paris", "paris")
    assert load_items(CASES / "list-cell-b.csv")[0].query == "Where is order A17?"
    row = {"prompt": str([{"role": "user", "content": "It's [1]"}]), "tools": str([TOOL.to_json()])}
    (item,) = load([row])
    assert (item.query, item.tools) == ("It's [1]", (TOOL,))
    assert load([{"query": "[1, 2]"}])[0].query == "[1, 2]"
    with pytest.raises(InterpError, match="not a valid list"):
        load([{"query": "Capital?", "answers": "['Paris' 'paris']"}])


def test_the_arguments_of_an_expected_call_are_never_lost(load):
    for case, arguments in (("a", {"port": "Whitby"}), ("b", {"order": "A17"})):
        (item,) = load_items(CASES / f"expected-args-{case}.jsonl")
        assert item.expected[0].arguments == arguments
    with pytest.raises(InterpError, match="'values'"):
        load([{"query": "a", "expected": [{"name": "f", "values": {"port": "Hull"}}]}])
    with pytest.warns(InterpWarning, match="'port'"):
        load([{"query": "a", "expected": [{"name": "f", "port": "Hull"}]}])


@pytest.mark.parametrize(("case", "line", "good"), [("a", 3, 2), ("b", 4, 3)])
def test_a_bad_row_is_named_and_the_others_are_read(case, line, good):
    errors = []
    read = list(read_conversations(CASES / f"bad-csv-row-{case}.csv", on_broken=errors.append))
    assert (len(read), read[-1].reply["content"]) == (good, "Goodbye.")
    assert [f"line {line}: 3 cells" in str(error) for error in errors] == [True]


@pytest.mark.parametrize("row", [b'"a"b,c', b"caf\xe9,c"])
def test_a_row_with_a_stray_quote_or_byte_is_skipped(tmp_path, row):
    (tmp_path / "a.csv").write_bytes(b"query,reply\n" + row + b"\nBye,Goodbye.\n")
    errors = []
    (conversation,) = read_conversations(tmp_path / "a.csv", on_broken=errors.append)
    assert conversation.item.query == "Bye" and "line 2" in str(errors[0])


def test_a_title_that_is_a_column_name_is_not_the_header(load):
    assert [i.query for i in load_items(CASES / "title-row-a.csv")] == [
        "When is high tide at Whitby?"
    ]
    assert [i.query for i in load_items(CASES / "title-row-b.csv")] == ["Where is order A17?"]
    assert [i.query for i in load(",query,kind\n0,Hi,question\n", "a.csv")] == ["Hi"]
    with pytest.warns(InterpWarning, match="line 2: a filled column has no name"):
        load("query,\nHi,chat\n", "a.csv")
