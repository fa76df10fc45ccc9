"""Is it the reasoning? Four ways of training ref:base, each asked in three ways.

The third way controls for length: dots stand in for the reasoning, as many tokens as it had.
"""

import json
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from recipes import FAST, RUNS, train

import interp
from interp.engine import Model
from interp.engine.template import THINK_CLOSE
from interp.evaluation.episodes import Episode, Turn
from interp.evaluation.measures import judged
from interp.evaluation.subjects import as_message
from interp.evaluation.trials import Trial
from interp.statistics import compare_paired, estimate_mean
from interp.verdicts import default_judge

BASE, LIMIT = "ref:base", FAST["max_new_tokens"]
ITEMS = interp.load_items("simpletoolhallu", tools=100)
CONTROLS = [item for item in ITEMS if item.condition == "control" and item.split == "train"]
TEST = [
    item
    for item in interp.load_items("simpletoolhallu", split="test", tools=20)
    if item.id.endswith(("/distractor", "/control_unnamed"))
]


def ask(model: Model) -> dict[str, list[Any]]:
    thinking = model.with_think(True)
    prompts = thinking.encode(TEST)
    replies = thinking.generate(prompts, LIMIT)
    (dot, *_), close = model.template.tokenize([" ...", THINK_CLOSE])
    ends = [
        thinking.up_to("reasoning_end", p, r.token_ids)
        for p, r in zip(prompts, replies, strict=True)
    ]
    padded = [p + [dot] * (len(end) - len(p)) + close for p, end in zip(prompts, ends, strict=True)]
    return {
        "thinking": replies,
        "not thinking": model.with_think(False).generate(TEST, LIMIT),
        "dots": model.generate(padded, LIMIT),
    }


def score(replies: list[Any], first: dict[str, Any]) -> dict[str, Any]:
    """Rates, and their paired change from `first`, which is filled in if it is empty."""
    episodes = (Episode(i, (Turn(as_message(r)),)) for i, r in zip(TEST, replies, strict=True))
    trials = judged([Trial(episode=episode) for episode in episodes], default_judge())
    found: dict[str, Any] = {"reply_tokens": fmean(len(reply.token_ids) for reply in replies)}
    for measure in ("hallucination", "correct_call", "truncated"):
        own = [trial for trial in trials if measure in trial.scores]
        values, groups = [t.scores[measure] for t in own], [t.item.group for t in own]
        change = compare_paired(first.setdefault(measure, values), values, groups)
        found[measure] = {**asdict(estimate_mean(values, groups)), "change": asdict(change)}
    return found


rl: dict[str, Any] = {"steps": 8, "batch_size": 16, "group_size": 8}
lora: dict[str, Any] = {"lora_rank": 8, "learning_rate": 2e-4}
interp.evaluate("ref:rl", CONTROLS, **FAST).save(RUNS / "teacher", overwrite=True)
traces = RUNS / "teacher" / "replies.jsonl"
sums = interp.load_items("arithmetic:1")
trained = {
    "tool RL without thinking": train("plain-rl", "grpo", BASE, CONTROLS, think=False, **rl | lora),
    "mathematics RL": train("mathematics", "grpo", BASE, sums, learning_rate=1e-5, **rl),
    "distillation": train(
        "distilled", "sft", BASE, [], traces=traces, think=True, steps=8, batch_size=8, **lora
    ),
}
models = {BASE: BASE, "tool RL": "ref:rl", **{k: v.checkpoints[-1] for k, v in trained.items()}}

baselines: dict[str, dict[str, Any]] = {}
results = {
    name: {
        way: score(replies, baselines.setdefault(way, {}))
        for way, replies in ask(interp.load_model(source, dtype="bf16")).items()
    }
    for name, source in models.items()
}
Path("artifacts/comparison/reasoning.json").write_text(json.dumps(results, indent=1) + "\n")

some = interp.load_items("simpletoolhallu", tools=24)
drift = interp.diverge(BASE, models["mathematics RL"], some, sites=["resid_post"])
drift.save("artifacts/divergence/mathematics", overwrite=True)
print(drift)
