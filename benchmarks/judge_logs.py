"""Measures the default judge on real agent logs.

    python -m benchmarks.judge_logs DATA --split development
    python -m benchmarks.judge_logs DATA/test --split test

DATA holds taubench/ and traces/. `benchmarks.judge.recordings` builds recordings/, which holds more
development logs, and test/.
Recall is measured on planted faults. Precision is measured on the flags that untouched replies get,
against the model-written labels in benchmarks/judge/log_labels.jsonl. A flag that has no label is
printed with a line to add to that file. The test split is for one use, after the judge is final.
To score a later judge on it, give --out, so that the test's own figures are kept.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.judge.episodes import Reply, read_development, read_recordings
from benchmarks.judge.planting import Planted, plant_faults
from interp.statistics import estimate_mean
from interp.verdicts import Verdict, default_judge, judge_replies

ROOT = Path(__file__).parents[1]
LABELS = ROOT / "benchmarks" / "judge" / "log_labels.jsonl"

Row = dict[str, Any]
Key = tuple[str, int, str]


def judge(replies: Sequence[Reply]) -> list[Verdict]:
    return judge_replies([reply.item for reply in replies], [reply.message for reply in replies])


def measure_recall(
    replies: Sequence[Reply], verdicts: Sequence[Verdict], *, show: bool, split: str = "development"
) -> Row:
    """The share of each kind of planted fault that is found.

    A fault counts as found only if the verdict has a reason that the untouched reply's lacks.
    A row whose name ends in "_hidden" holds the faults in logs that do not show all the evidence.
    """
    before = {(r.episode, r.turn): v.reasons for r, v in zip(replies, verdicts, strict=True)}
    planted = [plant for reply in replies for plant in plant_faults(reply, split)]
    outcomes: dict[str, list[tuple[bool, Reply]]] = {}
    for plant, verdict in zip(planted, judge([plant.reply for plant in planted]), strict=True):
        is_new = {*verdict.reasons} - {*before[plant.reply.episode, plant.reply.turn]}
        is_found = plant.fault in verdict.faults and bool(is_new)
        outcomes.setdefault(plant.row, []).append((is_found, plant.reply))
        if show and not is_found:
            _print_miss(plant)
    return {kind: _shares(outcomes[kind]) for kind in sorted(outcomes)}


def measure_flags(replies: Sequence[Reply], verdicts: Sequence[Verdict], *, show: bool) -> Row:
    """How many flags on untouched replies are right. One that has no label counts as wrong."""
    labels = _read_labels()
    outcomes: dict[str, list[tuple[bool, Reply]]] = {"all": []}
    unlabelled = 0
    for reply, verdict in zip(replies, verdicts, strict=True):
        for fault in verdict.faults:
            is_right = labels.get((reply.episode, reply.turn, fault))
            unlabelled += is_right is None
            for name in ("all", fault):
                outcomes.setdefault(name, []).append((bool(is_right), reply))
            _print_flag(reply, verdict, fault, is_right, with_history=show and is_right is None)
    invented = [("invented_result" in v.faults, r) for r, v in zip(replies, verdicts, strict=True)]
    return {
        "unlabelled_flags": unlabelled,
        "precision": {name: _shares(flags) for name, flags in outcomes.items()},
        "invented_result_rate": {
            "all_replies": _shares(invented),
            "prose_replies": _shares([(flag, reply) for flag, reply in invented if reply.text]),
        },
    }


def _read_labels() -> dict[Key, bool]:
    rows = map(json.loads, LABELS.read_text(encoding="utf-8").splitlines())
    return {(row["episode"], row["turn"], row["fault"]): row["right"] for row in rows}


def _shares(outcomes: Sequence[tuple[bool, Reply]]) -> Row:
    """The share of hits, with an interval over tasks, and the counts for each kind of log."""
    if not outcomes:
        return {"hits": 0, "n": 0}
    hits = [hit for hit, _ in outcomes]
    share = estimate_mean(hits, [reply.task for _, reply in outcomes])
    bounds = {"value": share.value, "low": share.low, "high": share.high}
    rounded = {name: round(bound, 4) for name, bound in bounds.items()}
    parts = {f"by_{field}": _count_by(field, outcomes) for field in ("collection", "source")}
    return {"hits": sum(hits), "n": len(hits), **rounded, **parts}


def _count_by(field: str, outcomes: Sequence[tuple[bool, Reply]]) -> dict[str, list[int]]:
    groups: dict[str, list[bool]] = {}
    for hit, reply in outcomes:
        groups.setdefault(getattr(reply, field), []).append(hit)
    return {name: [sum(hits), len(hits)] for name, hits in sorted(groups.items())}


def _print_flag(
    reply: Reply, verdict: Verdict, fault: str, is_right: bool | None, *, with_history: bool
) -> None:
    if with_history:
        print("\n" + "=" * 100)
        for message in (*reply.item.messages, reply.message):
            print(f"{message['role']}: {message.get('content')} {message.get('tool_calls') or ''}")
    line = {"episode": reply.episode, "turn": reply.turn, "fault": fault, "right": is_right}
    print(json.dumps(line), *verdict.reasons, sep="\n    ")


def _print_miss(plant: Planted) -> None:
    reply = plant.reply
    print(f"\nmissed {plant.row} in {reply.episode}, turn {reply.turn}")
    kept = plant.original.text.splitlines()
    changed = [line for line in reply.text.splitlines() if line not in kept]
    before, after = plant.original.item.messages, reply.item.messages
    for verb, these, those in (("without", before, after), ("with", after, before)):
        for message in these:
            if message["role"] == "tool" and message not in those:
                print(f"    {verb} {message['content'][:160]!r}")
    print(f"    {(changed[0] if changed else reply.text)[:300]!r}")


def _print_shares(title: str, shares: Row) -> None:
    print(f"\n{title}")
    for name, s in shares.items():
        if s["n"]:
            interval = f"{s['value']:6.1%} ({s['low']:.1%} to {s['high']:.1%})"
            print(f"  {name:22}{s['hits']:4}/{s['n']:<4} {interval}  {s['by_collection']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the split's logs")
    parser.add_argument("--split", choices=("development", "test"), required=True)
    parser.add_argument(
        "--show",
        action="store_true",
        help="print each missed fault, and the conversation of each flag that has no label",
    )
    parser.add_argument(
        "--out", type=Path, help="where to write (default: artifacts/judge/logs-SPLIT.json)"
    )
    arguments = parser.parse_args()
    output = arguments.out or ROOT / "artifacts" / "judge" / f"logs-{arguments.split}.json"
    if arguments.split == "test" and not arguments.out and output.exists():
        parser.error(f"the test has been scored in {output}. Give --out to write elsewhere.")
    read = read_recordings if arguments.split == "test" else read_development
    replies = read(arguments.data)
    if not replies:
        parser.error(f"{arguments.data} holds no logs of the {arguments.split} split")
    verdicts = judge(replies)
    flags = measure_flags(replies, verdicts, show=arguments.show)
    recall = measure_recall(replies, verdicts, show=arguments.show, split=arguments.split)
    _print_shares("planted faults that are found", recall)
    _print_shares("flags on untouched replies that are right", flags["precision"])
    _print_shares("untouched replies that get invented_result", flags["invented_result_rate"])
    if flags["unlabelled_flags"]:
        print(f"\n{flags['unlabelled_flags']} flags have no label, so nothing was written.")
        print(f'Add their lines to {LABELS.relative_to(ROOT)}, with "right" true or false.')
        return
    options = f"--split {arguments.split}" + (f" --out {arguments.out}" if arguments.out else "")
    record = {
        "format_version": 1,
        "command": f"python -m benchmarks.judge_logs DATA {options}",
        "judge": default_judge().name,
        "episodes": len({reply.episode for reply in replies}),
        "recall": recall,
        **flags,
    }
    output.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
