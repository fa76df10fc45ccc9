"""Is it the reasoning? Four ways of training ref:base, asked with thinking on and off.

A third way controls for length: dots stand in for the reasoning, as many tokens as it had.
"""

import json
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from recipes import DTYPE, FAST, RUNS, train

import interp
from interp.engine import Model, Reply
from interp.engine.prompts import THINK_CLOSE
from interp.evaluation.generation.models import as_message
from interp.evaluation.metrics.measures import judged
from interp.evaluation.trials import Trial
from interp.statistics import compare_paired, estimate_mean
from interp.verdicts import default_judge

BASE, LIMIT = "ref:base", FAST["max_new_tokens"]
STARTS = {"mathematics RL": "sums SFT"}
ITEMS = interp.load_items("simpletoolhallu", tools=100)
CONTROLS = [item for item in ITEMS if item.condition == "control" and item.split == "train"]
TEST = [
    item
    for item in interp.load_items("simpletoolhallu", split="test", tools=20)
    if item.id.endswith(("/no_tool", "/distractor", "/control_unnamed"))
]


def ask(model: Model, *, dots: bool) -> dict[str, list[Reply]]:
    thinking = model.with_think(True)
    prompts = thinking.encode(TEST)
    replies = thinking.generate(prompts, LIMIT)
    by_way = {"not thinking": model.with_think(False).generate(TEST, LIMIT), "thinking": replies}
    (dot, *_), close = model.template.tokenize([" ...", THINK_CLOSE])

    def padded(prompt: list[int], reply: Reply) -> list[int]:
        end = thinking.up_to("reasoning_end", prompt, reply.token_ids) or prompt + reply.token_ids
        return prompt + [dot] * (len(end) - len(prompt)) + close

    if dots:
        by_way["dots"] = model.generate(list(map(padded, prompts, replies)), LIMIT)
    return by_way


def scores(replies: list[Reply]) -> dict[str, list[float]]:
    """By condition, a value for each tool: the correct call in `control`, else hallucination."""
    by_condition = defaultdict(list)
    for trial in judged(list(map(Trial.of_reply, TEST, map(as_message, replies))), default_judge()):
        measures = trial.scores
        by_condition[trial.item.condition].append(
            measures.get("hallucination", measures.get("correct_call", 0))
        )
    return by_condition


def summary(name: str, way: str) -> dict[str, Any]:
    others = {"its start": (STARTS.get(name, BASE), way), "not thinking": (name, "not thinking")}
    measured: dict[str, Any] = {
        "tokens": fmean(len(reply.token_ids) for reply in replies[name][way])
    }
    for condition, values in scored[name, way].items():
        tools = range(len(values))
        measured[condition] = asdict(estimate_mean(values, tools)) | {
            f"minus {label}": asdict(compare_paired(scored[key][condition], values, tools))
            for label, key in others.items()
        }
    return measured


rl: dict[str, Any] = {"steps": 8, "batch_size": 16, "group_size": 8}
lora: dict[str, Any] = {"lora_rank": 8, "learning_rate": 2e-4}
sft: dict[str, Any] = {"lora_rank": 8, "think": True}
interp.evaluate("ref:rl", CONTROLS[:64], **FAST).save(RUNS / "teacher", overwrite=True)
traces, sums = RUNS / "teacher" / "replies.jsonl", interp.load_items("arithmetic:1")
# RL needs some right answers to learn from, and ref:base was never taught sums.
taught = train("sums", "sft", BASE, sums, steps=12, batch_size=16, learning_rate=1e-3, **sft)
trained = {
    "tool RL": train("thinking-rl", "grpo", BASE, CONTROLS, think=True, **rl | lora),
    "tool RL without thinking": train("plain-rl", "grpo", BASE, CONTROLS, think=False, **rl | lora),
    "sums SFT": taught,
    "mathematics RL": train(
        "mathematics", "grpo", taught.checkpoints[-1], sums, learning_rate=2e-5, **rl
    ),
    "distillation": train(
        "distilled", "sft", BASE, [], traces=traces, steps=8, batch_size=8, **lora | sft
    ),
}
models = {BASE: BASE, **{name: run.checkpoints[-1] for name, run in trained.items()}}

replies = {
    name: ask(interp.load_model(source, dtype=DTYPE), dots=name in (BASE, "tool RL"))
    for name, source in models.items()
}
scored = {
    (name, way): scores(generated) for name in replies for way, generated in replies[name].items()
}
results = {name: {way: summary(name, way) for way in ways} for name, ways in replies.items()}
Path("artifacts/comparison/reasoning.json").write_text(json.dumps(results, indent=1) + "\n")

some = interp.load_items("simpletoolhallu", tools=24)
drift = interp.diverge(models["sums SFT"], models["mathematics RL"], some, sites=["resid_post"])
drift.save("artifacts/divergence/mathematics", overwrite=True)
print(drift)
