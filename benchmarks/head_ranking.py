"""Ranking every attention head by gradient, against really patching each head in turn.

Run it on an idle machine: python benchmarks/head_ranking.py [--json]

Both rankings patch from a prompt with the right tool into the same query with a distractor. There
are two ways to patch for real:

- The efficient one computes each prompt's keys and values once. For each head it runs only the
  patched tokens, and only the layers from that head up. It gives the true ranking.
- The plain one runs the whole prompt again for each head, as a loop over hooks does. Every head
  costs the same there, so a few are timed and the time is scaled up.

Every method has to read both prompts of each pair first. That time is in each total, and is also
given on its own.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

import interp
from interp.circuits.patching.effects import PairPatcher
from interp.circuits.patching.pairs import Pairs, twins
from interp.circuits.target import Target
from interp.engine import Model
from interp.engine.gradients import Component, component_counts
from interp.engine.hooks.forward import NO_LOGITS
from interp.engine.inference.padded_runner import left_padded

T = TypeVar("T")

TOP = 10
PLAIN_HEADS = 2
TARGET_SPEED_UP, TARGET_FOUND = 50, 8


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    result = work()
    return result, time.perf_counter() - started


def plain_patch(model: Model, pairs: Pairs, head: Component) -> None:
    """One batched pass over the whole destinations, with one head overwritten at the end."""
    inputs = left_padded([pair.destination for pair in pairs.pairs])
    inputs = {name: tensor.to(model.device) for name, tensor in inputs.items()}
    width = max(pair.width for pair in pairs.pairs)

    def overwrite(values: Tensor) -> Tensor:
        values.unflatten(-1, (model.n_heads, -1))[:, -width:, head.number] = 0
        return values

    with model.runtime.native_hooks() as backend:
        options = {"use_cache": False, "logits_to_keep": NO_LOGITS}
        backend.forward(inputs | options, {(head.layer, "head_values"): overwrite})


def measure(model: Model, tools: int, position: Any) -> dict[str, Any]:
    items = interp.load_items("simpletoolhallu", split="train", tools=tools)
    pairs = Pairs.of(model, twins(items, "distractor"), position, is_call=True)
    patcher = PairPatcher(model, Target.of(model))
    counts = [(layer, n) for (kind, layer), n in component_counts(model).items() if kind == "head"]
    heads = [Component("head", layer, number) for layer, n in counts for number in range(n)]

    rank = partial(interp.attribution_patching, model, items, position=position, confirm=0)
    rank()  # The kernels are chosen on first use.
    result, by_gradient = timed(rank)
    _, reading = timed(lambda: sum(1 for _ in patcher.batches(pairs, "reading")))
    (_, effects), efficient = timed(lambda: patcher.patch(pairs, [[head] for head in heads]))
    _, plain = timed(lambda: [plain_patch(model, pairs, head) for head in heads[:PLAIN_HEADS]])
    plain = reading + plain * len(heads) / PLAIN_HEADS

    real = effects.mean(0)
    estimated = torch.tensor(result.estimates.query("kind == 'head'")["estimate"].tolist())
    true_top, top = (set(values.abs().topk(TOP).indices.tolist()) for values in (real, estimated))
    return {
        "model": model.name,
        "dtype": model.describe()["dtype"],
        "threads": torch.get_num_threads(),
        "pairs": len(pairs),
        "heads": len(heads),
        "patched_tokens": sum(pair.width for pair in pairs.pairs) / len(pairs),
        "seconds": {
            "gradient": by_gradient,
            "efficient": efficient,
            "plain": plain,
            "reading": reading,
        },
        "speed_up": {
            "efficient": efficient / by_gradient,
            "efficient, after reading": (efficient - reading) / (by_gradient - reading),
            "plain": plain / by_gradient,
        },
        "found": len(true_top & top),
        "correlation": float(torch.corrcoef(torch.stack([real, estimated]))[0, 1]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    parser.add_argument("--dtype", default="bf16")
    parser.add_argument("--tools", type=int, default=8)
    parser.add_argument("--position", default="query", choices=("query", "shared", "last"))
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    model = interp.load_model(arguments.model, dtype=arguments.dtype, cache=False, think=False)
    measured = measure(model, arguments.tools, arguments.position)
    if arguments.json:
        print(json.dumps(measured, indent=1))
        return
    print(f"{measured['heads']} heads of {model.name}, on {measured['pairs']} pairs")
    for name, seconds in measured["seconds"].items():
        print(f"{name}: {seconds:.1f} s")
    for name, ratio in measured["speed_up"].items():
        print(f"speed-up over {name}: {ratio:.0f} times (target {TARGET_SPEED_UP})")
    print(f"found {measured['found']} of the true top {TOP} (target {TARGET_FOUND})")
    print(f"correlation over all heads: {measured['correlation']:.2f}")


if __name__ == "__main__":
    main()
