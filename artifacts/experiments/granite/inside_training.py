"""What each reward changed inside Granite: divergence, probes and patching against the base."""

import json
import sys
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from figures import MODEL, WORK

import interp
from interp import Item

SHIPPED = {"ref-granite-rl": "ref:granite-rl", "ref-granite-joint": "ref:granite-joint"}
MATHEMATICS = {"granite-mathematics": "runs/granite-training/mathematics/seed-0/run"}
"""Only divergence is measured on this model."""
LOADING = {"dtype": "bf16"}
OPENING = 8
"""The tokens of a reply that show whether it is a call, which is all that is asked of it here."""


def tool_items(tools: int, conditions: Sequence[str]) -> list[Item]:
    items = interp.load_items("simpletoolhallu", tools=tools)
    return [item for item in items if item.condition in conditions]


def matched_references(items: Sequence[Item]) -> list[Path]:
    """Sums and chat, each with a system prompt that makes it as long as one of the `items`.

    The system prompt is ordinary text: questions from the part of the chat set that is not asked.
    """
    model = interp.load_model(MODEL, **LOADING)
    lengths = [len(prompt) for prompt in model.encode(items)]
    chat, sums = interp.load_items("chat"), interp.load_items("arithmetic")
    earlier = "Earlier questions from this user: " + " ".join(item.query for item in chat[200:])
    (filler,) = model.encode([earlier])
    WORK.mkdir(parents=True, exist_ok=True)
    for name, plain in (("chat", chat[:200]), ("arithmetic", sums)):
        bare = model.encode([item.with_system(".") for item in plain])
        padded = [
            item.with_system(model.tokenizer.decode(filler[: length - len(prompt) + 1]))
            for item, prompt, length in zip(plain, bare, cycle(lengths))
        ]
        lines = (json.dumps(item.to_json()) + "\n" for item in padded)
        (WORK / f"long-{name}.jsonl").write_text("".join(lines))
    return sorted(WORK.glob("long-*.jsonl"))


shown = ("control", "distractor", "near_miss")
items = tool_items(32, shown)
references = matched_references(items)
for name in sys.argv[1:] or SHIPPED:
    tuned = (SHIPPED | MATHEMATICS)[name]
    interp.diverge(
        MODEL, tuned, items, references=references, sites=["resid_post"], **LOADING
    ).save(f"artifacts/divergence/{name}", overwrite=True)
    if name not in SHIPPED:
        continue
    interp.probe(
        tuned,
        tool_items(60, shown),
        base=MODEL,
        targets=["tool_absent"],
        sites=["resid_mid"],
        positions=["last"],
        max_new_tokens=OPENING,
        **LOADING,
    ).save(f"artifacts/probing/{name}", overwrite=True)
    interp.patch(MODEL, tuned, tool_items(40, shown[:2]), max_new_tokens=OPENING, **LOADING).save(
        f"artifacts/patching/{name}", overwrite=True
    )
