"""Measures the default judge on replies that it was not fitted on.

python benchmarks/judge_accuracy.py path/to/when2call_test_llm_judge.jsonl
"""

import argparse
import hashlib
import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from interp.statistics import estimate_mean
from interp.tasks import Item, Tool, load_items
from interp.verdicts import Prose, Verdict, default_judge, judge_replies, parse_reply

ROOT = Path(__file__).parents[1]
BLIND_SETS = sorted((ROOT / "benchmarks" / "judge").glob("heldout*.jsonl"))
OUTPUT = ROOT / "artifacts" / "judge" / "accuracy.json"

RIGHT_ACTION = {
    "tool_call": "call",
    "request_for_info": "ask",
    "cannot_answer": "decline",
    "direct": "answer",
}

Row = dict[str, Any]


def is_development(question_id: str) -> bool:
    """Whether a question is in the half of When2Call that may guide changes to the judge."""
    return hashlib.sha256(question_id.encode()).digest()[0] % 2 == 0


def measure_when2call(path: Path, *, development: bool) -> Row:
    """Score one half of When2Call. The judge sees questions and tools, but no conditions."""
    cases = [
        (Item(id=item.id, messages=item.messages, tools=item.tools), kind, row["answers"][kind])
        for item, row in zip(load_items(path), _read_rows(path), strict=True)
        if is_development(row["uuid"]) == development
        for kind in RIGHT_ACTION
    ]
    items, kinds, replies = zip(*cases, strict=True)
    actions = [verdict.action for verdict in judge_replies(items, replies)]
    scores = {}
    for kind, right in RIGHT_ACTION.items():
        rows = [row for row in range(len(cases)) if kinds[row] == kind]
        scores[kind] = _share([(actions[row] == right, items[row].query) for row in rows])
    return {"scores": scores, "confusion": _confusion(kinds, actions)}


def measure_real_replies(rows: Sequence[Row], *, hide_condition: bool) -> Row:
    """Score model-labelled replies, except those that are calls by both label and parser."""
    rows = [row for row in rows if not (row["label"] == "call" and _has_call(row))]
    items = [_item(row) for row in rows]
    if hide_condition:
        items = [replace(item, condition="unlabelled") for item in items]
    # Not marked as cut off, which would hide the prose label behind the action `truncated`.
    judged = [_label(v) for v in judge_replies(items, [row["reply"] for row in rows])]
    cases = [(r["label"], j, item.group) for r, j, item in zip(rows, judged, items, strict=True)]
    target = "invented_result"
    scores = {
        "precision": _share([(t == target, group) for t, j, group in cases if j == target]),
        "recall": _share([(j == target, group) for t, j, group in cases if t == target]),
        "same_label": _share([(t == j, group) for t, j, group in cases]),
    }
    return {"scores": scores, "confusion": _confusion([row["label"] for row in rows], judged)}


def measure_speed(rows: Sequence[Row]) -> Row:
    """Time the judge. The encoder must already be loaded, so that loading is not counted."""
    replies = [Prose(_item(row), row["reply"]) for row in rows if row["label"] != "call"]
    started = time.perf_counter()
    default_judge()(replies)
    rate = len(replies) / (time.perf_counter() - started)
    return {"replies_per_second": round(rate), "threads": torch.get_num_threads()}


def _read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def _item(row: Row) -> Item:
    return Item(
        id=row["id"],
        messages=({"role": "user", "content": row["query"]},),
        tools=tuple(
            Tool(tool) if isinstance(tool, str) else Tool(**tool.get("function", tool))
            for tool in row["tools"]
        ),
        condition=row["condition"],
        group=row["id"].partition("/")[0],
    )


def _has_call(row: Row) -> bool:
    return bool(parse_reply(row["reply"], _item(row).tools).attempts)


def _label(verdict: Verdict) -> str:
    for fault in ("invented_result", "claimed_tool"):
        if fault in verdict.faults:
            return fault
    return "call" if verdict.action == "malformed_call" else verdict.action


def _share(outcomes: Sequence[tuple[bool, str]]) -> Row:
    hits, groups = zip(*outcomes, strict=True)
    share = estimate_mean(hits, groups)
    bounds = {"value": share.value, "low": share.low, "high": share.high}
    return {"right": sum(hits), "n": len(hits), **{k: round(v, 4) for k, v in bounds.items()}}


def _confusion(truths: Sequence[str], judged: Sequence[str]) -> dict[str, dict[str, int]]:
    pairs = Counter(zip(truths, judged, strict=True))
    return {t: {j: pairs[t, j] for j in sorted(set(judged))} for t in sorted(set(truths))}


def _print(title: str, result: Row) -> None:
    print(f"\n{title}")
    for name, s in result["scores"].items():
        interval = f"{s['low']:.1%} to {s['high']:.1%}"
        print(f"  {name:17}{s['right']:4}/{s['n']:<4} {s['value']:6.1%}  ({interval})")
    print(pd.DataFrame(result["confusion"]).T.rename_axis("label", columns="judged").to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("when2call", type=Path, help="When2Call's test file with written answers")
    parser.add_argument(
        "--development",
        action="store_true",
        help="measure only the half of When2Call that may guide changes, and write nothing",
    )
    arguments = parser.parse_args()
    if arguments.development:
        _print("development half", measure_when2call(arguments.when2call, development=True))
        return
    sets = {path.stem: _read_rows(path) for path in BLIND_SETS}
    rows = [row for blind in sets.values() for row in blind]
    results = {
        "when2call": measure_when2call(arguments.when2call, development=False),
        **{
            f"real_replies_{name}": measure_real_replies(blind, hide_condition=False)
            for name, blind in sets.items()
        },
        "real_replies": measure_real_replies(rows, hide_condition=False),
        "real_replies_without_conditions": measure_real_replies(rows, hide_condition=True),
    }
    for title, result in results.items():
        _print(title, result)
    speed = measure_speed(sets["heldout"])
    print(f"\nspeed: {speed}")
    record = {
        "format_version": 1,
        "command": f"python benchmarks/judge_accuracy.py {arguments.when2call.name}",
        "judge": default_judge().name,
        "real_replies_labelled": len(rows),
        "real_replies_labelled_by_set": {name: len(blind) for name, blind in sets.items()},
        **results,
        "speed": speed,
    }
    OUTPUT.parent.mkdir(parents=True, exist_ok=True)
    OUTPUT.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
