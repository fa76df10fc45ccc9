"""Reading and writing replies.jsonl, which holds every trial of an evaluation.

The file is an ordinary chat log with one conversation on each line, so `interp judge` can read it.
The `trial` key of a line holds what a chat log has no place for, such as verdicts and scores.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from interp.errors import InterpError
from interp.evaluation.episodes import Episode, Turn
from interp.evaluation.trials import Trial
from interp.storage import to_json_text
from interp.tasks import Call, Item, Tool
from interp.verdicts import Verdict

_FORMAT_VERSION = 1
_VERDICT = TypeAdapter(Verdict)


def write_log(path: Path, runs: Sequence[Sequence[Trial]]) -> None:
    """Write the trials of each run. Where an item occurs twice, its id gains the run and sample."""
    ids_repeat = len(runs) > 1 or any(trial.sample for trial in runs[0])
    with path.open("w", encoding="utf-8") as file:
        for run, trials in enumerate(runs):
            for trial in trials:
                name = f"{trial.item.id}#{run}.{trial.sample}" if ids_repeat else trial.item.id
                file.write(to_json_text(_line(trial, name, run)) + "\n")


def read_log(path: Path, runs: int, trials_in_each: int) -> list[list[Trial]]:
    """Read the trials of each run, and refuse a file that has too many or too few."""
    trials_by_run: list[list[Trial]] = [[] for _ in range(runs)]
    with path.open("rb") as file:
        for number, text in enumerate(file, start=1):
            if not text.strip():
                continue
            try:
                line = json.loads(text)
                trials_by_run[line["trial"]["run"]].append(_trial(line))
            except (ValueError, LookupError, TypeError) as error:
                raise InterpError(
                    f"{path}, line {number}, is not as interp wrote it "
                    f"({type(error).__name__}: {error}). Run the evaluation again."
                ) from error
    if any(len(trials) != trials_in_each for trials in trials_by_run):
        total = sum(map(len, trials_by_run))
        raise InterpError(
            f"{path} should have {runs * trials_in_each} replies and has {total}. "
            "Run the evaluation again, or judge that file alone."
        )
    return trials_by_run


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
    stored = line["trial"]
    if stored["format_version"] != _FORMAT_VERSION:
        raise ValueError(f"format version {stored['format_version']} needs a newer interp")
    earlier = [Turn(turn["reply"], tuple(turn["follow_up"])) for turn in stored["earlier_turns"]]
    added = 1 + sum(len(turn.follow_up) for turn in earlier)
    item = Item(
        id=stored["item"],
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
        episode=Episode(item, (*earlier, Turn(line["messages"][-1])), stored["tools_run"]),
        sample=stored["sample"],
        think=stored["think"],
        unaided=tuple(stored["unaided"]),
        verdicts=tuple(map(_verdict, stored["verdicts"])),
        scores=stored["scores"],
    )


def _verdict(data: dict[str, Any]) -> Verdict:
    try:
        # The id is the item's, and an Item that was made in Python may have a number there.
        return replace(_VERDICT.validate_python({**data, "id": ""}), id=data["id"])
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise ValueError(f"the key {key} of a verdict is wrong: {first['msg']}") from error
