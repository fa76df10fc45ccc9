"""Small model-written logs, and a folder to judge them in."""

import json
from pathlib import Path

from tests.evaluation.scripted import FEES, TIDES, ScriptedJudge


def work_in(folder, monkeypatch):
    """Use the scripted judge, and leave the plotting library out of reports to save time."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr("interp.verdicts.default_judge", ScriptedJudge)
    monkeypatch.setattr("interp.reports.page.get_plotlyjs", str)


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def called(name, **arguments):
    return {
        "role": "assistant",
        "tool_calls": [{"function": {"name": name, "arguments": arguments}}],
    }


def record(*messages, tools=(TIDES, FEES), **fields):
    return {"messages": messages, "tools": [tool.to_json() for tool in tools], **fields}


def write(records, path="log.jsonl"):
    Path(path).write_text("".join(json.dumps(line) + "\n" for line in records))
    return path


def write_replies(replies, path="log.jsonl", place="Berth"):
    """Write a log in which each reply answers a request of its own."""
    return write(
        (
            record(user(f"{place} {n}: when is high tide in Dover?"), said(reply), id=f"c{n}")
            for n, reply in enumerate(replies)
        ),
        path,
    )
