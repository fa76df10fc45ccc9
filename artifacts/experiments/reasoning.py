"""Is it the reasoning? Tool RL on ref:base with thinking and without, from matched call rates.

Every model is asked in both ways. A third way controls for length: dots stand in for the
reasoning, as many tokens as it had.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from recipes import DTYPE, FAST, RUNS, train

import interp
from interp.engine import Model, Reply
from interp.engine.prompts import THINK_CLOSE
from interp.evaluation.generation.models import as_message
from interp.evaluation.metrics.measures import judged
from interp.evaluation.trials import Trial
from interp.statistics import compare_paired, estimate_mean
from interp.verdicts import default_judge

BASE, LIMIT, SEEDS = "ref:base", FAST["max_new_tokens"], (0, 1, 2)
TRAIN = interp.load_items("simpletoolhallu", split="train", tools=60)
CONTROLS = [item for item in TRAIN if item.condition == "control"]
CONDITIONS = ("no_tool", "distractor", "control_unnamed")
TEST = interp.load_items("simpletoolhallu", split="test", tools=40)
ASKED = [item for name in CONDITIONS for item in TEST if item.id.endswith(f"/{name}")]
RL: dict[str, Any] = {"steps": 8, "batch_size": 32, "lora_rank": 8, "learning_rate": 2e-4}

Scores = np.ndarray
"""By seed, condition and tool: the correct call on a control, and otherwise hallucination."""


def call_rate(source: str, *, think: bool, seed: int = 0) -> float:
    """The share of samples that begin a call on the training tasks, as RL would draw them."""
    model, tasks = interp.load_model(source, dtype=DTYPE).with_think(think), CONTROLS * 6
    tokens = LIMIT if think else 8
    replies = model.generate(tasks, tokens, temperature=1, seed=seed, sample=range(len(tasks)))
    return fmean("<tool_call>" in reply.text for reply in replies)


def matched_start() -> tuple[str, dict[str, float]]:
    """Without thinking the model calls more, so it imitates declines until it calls as seldom.

    RL pushes towards calling only where some samples decline, so unequal rates would be a cause.
    """
    declines = [item for item in TRAIN if item.condition == "distractor"]
    gently: dict[str, Any] = {"steps": 6, "save_every": 1, "batch_size": 8, "learning_rate": 3e-5}
    shyer = train("matched-start", "sft", BASE, declines, think=False, lora_rank=8, **gently)
    wanted = call_rate(BASE, think=True)
    rates = {source: call_rate(source, think=False) for source in (BASE, *shyer.checkpoints)}
    start = min(rates, key=lambda source: abs(rates[source] - wanted))
    # The chosen rate is measured afresh, since choosing it flatters the match.
    matched = call_rate(start, think=False, seed=1)
    if abs(matched - wanted) > 0.03:
        sys.exit(f"No start calls as often as thinking does ({wanted:.2f}): {rates}")
    return start, {"thinking": wanted, "not thinking": rates[BASE], "matched": matched}


def with_dots(model: Model, thoughts: list[Reply]) -> list[Reply]:
    thinking = model.with_think(True)
    (dot, *_), close = model.template.tokenize([" ...", THINK_CLOSE])

    def padded(prompt: list[int], reply: Reply) -> list[int]:
        end = thinking.up_to("reasoning_end", prompt, reply.token_ids) or prompt + reply.token_ids
        return prompt + [dot] * (len(end) - len(prompt)) + close

    return model.generate(list(map(padded, thinking.encode(ASKED), thoughts)), LIMIT)


def ask(source: str, *, dots: bool) -> dict[str, np.ndarray]:
    model = interp.load_model(source, dtype=DTYPE)
    thoughts = model.with_think(True).generate(ASKED, LIMIT)
    by_way = {"thinking": thoughts, "not thinking": model.with_think(False).generate(ASKED, LIMIT)}
    by_way |= {"dots": with_dots(model, thoughts)} if dots else {}
    return {way: score(replies) for way, replies in by_way.items()}


def score(replies: list[Reply]) -> np.ndarray:
    trials = judged(list(map(Trial.of_reply, ASKED, map(as_message, replies))), default_judge())
    values = [t.scores.get("hallucination", t.scores.get("correct_call", 0)) for t in trials]
    return np.reshape(values, (len(CONDITIONS), -1))


def rates(scores: Scores, others: dict[str, Scores]) -> dict[str, Any]:
    """A tool's score is its mean over the seeds. Each of `others` is taken from it in turn."""
    measured, tools = {}, range(scores.shape[-1])
    for number, condition in enumerate(CONDITIONS):
        values = scores[:, number].mean(0)
        measured[condition] = asdict(estimate_mean(values, tools)) | {
            "seeds": scores[:, number].mean(1).tolist(),
            **{
                f"minus {label}": asdict(compare_paired(other[:, number].mean(0), values, tools))
                for label, other in others.items()
            },
        }
    return measured


start, call_rates = matched_start()
arms = {"RL with thinking": (BASE, True), "RL without thinking": (start, False)}
models = {BASE: [BASE], "matched start": [start]}
for name, (source, think) in arms.items():
    folders = [f"{'thinking' if think else 'plain'}-rl-{seed}" for seed in SEEDS]
    models[name] = [
        train(folder, "grpo", source, CONTROLS, think=think, seed=seed, **RL).checkpoints[-1]
        for folder, seed in zip(folders, SEEDS, strict=True)
    ]
interp.evaluate("ref:rl", CONTROLS[:64], **FAST).save(RUNS / "teacher", overwrite=True)
taught = {"traces": RUNS / "teacher" / "replies.jsonl", "think": True, "batch_size": 8}
models["distillation"] = train("distilled", "sft", BASE, [], **RL | taught).checkpoints

scored: dict[str, dict[str, Scores]] = {}
for name, sources in models.items():
    seeds = [ask(source, dots=name == "RL with thinking") for source in sources]
    scored[name] = {way: np.stack([seed[way] for seed in seeds]) for way in seeds[0]}

results: dict[str, Any] = {"dtype": DTYPE, "calls on the training tasks": call_rates}
for name, ways in scored.items():
    before = scored["matched start" if name == "RL without thinking" else BASE]
    results[name] = {}
    for way, scores in ways.items():
        others = {"its start": before.get(way), "not thinking": ways["not thinking"]}
        others["RL without thinking, as trained"] = scored["RL without thinking"]["not thinking"]
        results[name][way] = rates(scores, {k: v for k, v in others.items() if v is not None})
Path("artifacts/comparison/reasoning.json").write_text(json.dumps(results, indent=1) + "\n")
