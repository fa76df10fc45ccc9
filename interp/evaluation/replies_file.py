"""replies.jsonl: an ordinary chat log, whose `trial` key holds the rest of each trial."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from interp.errors import InterpError
from interp.evaluation.episodes import Episode, Turn
from interp.evaluation.trials import Trial
from interp.storage import to_json_text
from interp.tasks import Call, Item, Tool
from interp.verdicts import Verdict

_FORMAT_VERSION = 1


def write_log(path: Path, runs: Sequence[Sequence[Trial]]) -> None:
    several = len(runs) > 1 or any(trial.sample for trial in runs[0])
    with path.open("w", encoding="utf-8") as file:
        for run, trials in enumerate(runs):
            for trial in trials:
                name = f"{trial.item.id}#{run}.{trial.sample}" if several else trial.item.id
                file.write(to_json_text(_line(trial, name, run)) + "\n")


def read_log(path: Path, runs: int, trials_in_each: int) -> list[list[Trial]]:
    found: list[list[Trial]] = [[] for _ in range(runs)]
    with path.open("rb") as file:
        for number, text in enumerate(file, start=1):
            if not text.strip():
                continue
            try:
                line = json.loads(text)
                found[line["trial"]["run"]].append(_trial(line))
            except (ValueError, LookupError, TypeError) as error:
                raise InterpError(
                    f"{path}, line {number}, is not as interp wrote it "
                    f"({type(error).__name__}: {error}). Run the evaluation again."
                ) from error
    if any(len(trials) != trials_in_each for trials in found):
        raise InterpError(
            f"{path} should have {runs * trials_in_each} replies and has {sum(map(len, found))}. "
            "Run the evaluation again, or judge that file alone."
        )
    return found


def _line(trial: Trial, name: str, run: int) -> dict[str, Any]:
    *earlier, last = trial.episode.turns
    seen = trial.episode.before(len(earlier))
    return {
        **replace(seen, id=name, messages=(*seen.messages, last.reply)).to_json(),
        "trial": {
            "format_version": _FORMAT_VERSION,
            "run": run,
            "item": trial.item.id,
            "sample": trial.sample,
            "think": trial.think,
            "tools_run": trial.episode.tools_run,
            "earlier_turns": [asdict(turn) for turn in earlier],
            "unaided": trial.unaided,
            "verdicts": [asdict(verdict) for verdict in trial.verdicts],
            "scores": trial.scores,
        },
    }


def _trial(line: dict[str, Any]) -> Trial:
    extra = line["trial"]
    if extra["format_version"] != _FORMAT_VERSION:
        raise ValueError(f"format version {extra['format_version']} needs a newer interp")
    earlier = [Turn(turn["reply"], tuple(turn["follow_up"])) for turn in extra["earlier_turns"]]
    added = 1 + sum(len(turn.follow_up) for turn in earlier)
    item = Item(
        id=extra["item"],
        messages=tuple(line["messages"][:-added]),
        tools=tuple(Tool(**t["function"]) for t in line["tools"]) if "tools" in line else None,
        condition=line["condition"],
        group=line["group"],
        split=line["split"],
        expected=tuple(Call(**call) for call in line.get("expected", ())),
        answers=tuple(line.get("answers", ())),
        metadata=line.get("metadata", {}),
    )
    return Trial(
        episode=Episode(item, (*earlier, Turn(line["messages"][-1])), extra["tools_run"]),
        sample=extra["sample"],
        think=extra["think"],
        unaided=tuple(extra["unaided"]),
        verdicts=tuple(map(_verdict, extra["verdicts"])),
        scores=extra["scores"],
    )


def _verdict(data: dict[str, Any]) -> Verdict:
    return Verdict(
        id=data["id"],
        action=data["action"],
        calls=tuple(Call(**call) for call in data["calls"]),
        faults=tuple(data["faults"]),
        call_faults=tuple(data["call_faults"]),
        attempted=tuple(data.get("attempted", ())),
        correct=data["correct"],
    )
