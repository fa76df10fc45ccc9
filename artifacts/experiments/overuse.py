"""Needless calls and their remedies, on a model that is first taught to use a calculator."""

import random
from dataclasses import replace
from typing import Any

from recipes import DTYPE, train

import interp

SHORT: dict[str, Any] = {"think": False, "max_new_tokens": 48}
LORA: dict[str, Any] = {"lora_rank": 8, "batch_size": 16, **SHORT}
EASY, HARD = (interp.load_items(f"calculator:{level}") for level in (1, 3))
SUMS = [*EASY, *HARD]

# A quarter are taught with no call, so that RL has both habits to choose between.
draw = random.Random(0)
taught = [replace(item, metadata={}) if draw.random() < 0.25 else item for item in SUMS]
taught += interp.load_items("arithmetic:1")
start = train("calculator", "sft", "ref:base", taught, steps=40, learning_rate=1e-3, **LORA)
model = start.checkpoints[-1]

rl = {**LORA, "steps": 12, "group_size": 8, "turns": 3, "learning_rate": 2e-4}
fours = {"group_size": 4}
remedies: dict[str, Any] = {
    "outcome reward": train("outcome", "grpo", model, SUMS, **rl | fours),
    "balanced reward": train("balanced", "grpo", model, SUMS, call_penalty=0.05, **rl | fours),
    "knowledge-aware DPO": train(
        "kdpo", "kdpo", model, SUMS, **rl | {"steps": 8, "batch_size": 8, "learning_rate": 3e-4}
    ),
}

# The gate learns to tell the easy level from the hard one, which stands in for what is known.
labelled = [
    replace(item, condition=condition)
    for level, condition in ((1, "answerable"), (3, "control"))
    for item in interp.load_items(f"calculator:{level}", tools=60)
]
patch = interp.steer(model, labelled, formats=(), rivals=False, dtype=DTYPE, **SHORT)
remedies |= {"steering": patch} if patch.interventions else {}

test = [i for n in (1, 3) for i in interp.load_items(f"calculator:{n}", split="test", tools=20)]
table = interp.compare(model, remedies, test, episodes=0, dtype=DTYPE, **SHORT)
table.save("artifacts/comparison/overuse", overwrite=True)
print(patch, table, sep="\n\n")
