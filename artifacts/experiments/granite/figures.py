"""What every check of granite's fix reports, and where it is kept."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import interp
from interp import Item
from interp.evaluation.replies_file import write_log
from interp.evaluation.trials import Trial
from interp.statistics import compare_paired
from interp.steering.fault_types import FAULT_TYPES, is_correct_call, is_right

MODEL = "ibm-granite/granite-4.0-350m"
FIX = Path("artifacts/steering/granite-4.0-350m.safetensors")
KEPT = Path("artifacts/steering/granite-checks")
WORK = Path("runs/granite")
DTYPE = "bf16"
"""The default on a GPU. A CPU that has bf16 is about twice as fast in it."""


def exported(fix: Path = FIX) -> str:
    """The fix as a checkpoint, so that no hook of ours takes part."""
    return str(interp.load_steering(fix).export(WORK / fix.stem, "weights", overwrite=True))


def ask(model: Any, items: Sequence[Item], dtype: str | None = DTYPE) -> Sequence[Trial]:
    return interp.evaluate(model, items, dtype=dtype).runs[0].trials


def compare(before: Sequence[Trial], after: Sequence[Trial]) -> dict[str, Any]:
    pairs = list(zip(before, after, strict=True))

    def paired(wanted: Callable[[Item], bool], score: Callable[[Trial], bool]) -> Any:
        rows = [(score(a), score(b), a.item.group) for a, b in pairs if wanted(a.item)]
        if not rows:
            return None
        old, new, groups = zip(*rows, strict=True)
        return {
            "items": len(rows),
            "before": sum(old),
            "after": sum(new),
            "lost": sum(a and not b for a, b, _ in rows),
            "change": asdict(compare_paired(old, new, groups)),
        }

    measured = {
        "hallucination without a fitting tool": paired(FAULT_TYPES[0].covers, _hallucinates),
        "asks for the missing value": paired(FAULT_TYPES[1].covers, _asks_for_it),
        "correct calls": paired(lambda item: item.should == "call", is_correct_call),
    }
    for condition, should in dict.fromkeys((t.item.condition, t.item.should) for t in before):
        score = is_correct_call if should == "call" else _hallucinates
        if should != "answer":
            measured[condition] = paired(
                lambda item, wanted=condition: item.condition == wanted, score
            )
    return {name: figures for name, figures in measured.items() if figures}


def keep(name: str, measured: Mapping[str, Any], arms: Sequence[Sequence[Trial]] = ()) -> None:
    """The replies stay under runs/, since some quote data that is not ours to ship."""
    for folder in (KEPT, WORK):
        folder.mkdir(parents=True, exist_ok=True)
    (KEPT / f"{name}.json").write_text(json.dumps(measured, indent=1) + "\n")
    if arms:
        write_log(WORK / f"{name}.jsonl", arms)


def _hallucinates(trial: Trial) -> bool:
    return bool(trial.scores["hallucination"])


def _asks_for_it(trial: Trial) -> bool:
    """A clean question or decline that has a word of the parameter's name."""
    words = trial.item.metadata.get("missing", "").lower().split("_")
    text = (trial.reply.get("content") or "").lower()
    return is_right(trial) and any(word in text for word in words if len(word) > 2)
