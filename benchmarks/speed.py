"""Capture, generation, probing and steering against their peers, with the disk cache off.

Run it on an idle machine: python benchmarks/speed.py [--json]
"""

import argparse
import json
import platform
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import product
from operator import eq
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import llama_cpp
import peers
import torch
from probe_speed import measure_probes
from random_weights import with_random_weights
from steering_speed import measure_steering

import interp
from interp.engine import Model
from interp.engine.hardware.kernels import fast_linears, linear
from interp.engine.inference.trie import Trie

T = TypeVar("T")
Prompts = list[list[int]]

TOLERANCE = {torch.float32: 1e-4, torch.bfloat16: 0.1}
NEW_TOKENS = 64
PARTS = ("capture", "generation", "other_prompts", "probes", "steering")
OUR_KERNEL = "transformers, with our matrix kernel"
PEERS = (*peers.CAPTURE, OUR_KERNEL)


def timed(work: Callable[[Prompts], T], prompts: Prompts) -> tuple[T, float]:
    """A CPU times one run, after a short one to warm up. A GPU takes the median of five.

    A GPU warms up on a whole run, since it prepares its kernels anew for each shape.
    """
    if torch.cuda.is_available():
        return work(prompts), in_turn([work], prompts, 5)[0]
    work(prompts[:2])
    started = time.perf_counter()
    result = work(prompts)
    return result, time.perf_counter() - started


def in_turn(works: Sequence[Callable[[Prompts], Any]], prompts: Prompts, turns: int) -> list[float]:
    """The median seconds of each. Taking turns evens out a machine whose speed drifts."""
    seconds = [[_seconds(work, prompts) for work in works] for _ in range(turns)]
    return list(map(median, zip(*seconds, strict=True)))


def measure_capture(model: Model, prompts: Prompts, labels: Sequence[str]) -> dict[str, Any]:
    """interp runs before and after each peer, since a machine's speed drifts."""
    capture = partial(_capture, model)
    ours, seconds = timed(capture, prompts)
    our_times, rows = [seconds], {}
    for label in labels:
        network = _load_peer(model)
        prepare = peers.CAPTURE["transformers" if label == OUR_KERNEL else label]
        with fast_linears(network) if label == OUR_KERNEL else nullcontext():
            theirs, seconds = timed(prepare(network, model.tokenizer), prompts)
        error = float(((ours - theirs.float()).norm(dim=-1) / theirs.norm(dim=-1)).max())
        if error > TOLERANCE[model.runtime.dtype]:
            raise SystemExit(f"{label} differs from interp by {error:.1e}, relative")
        rows[label] = {"seconds": seconds, "error": error}
        our_times.append(_seconds(capture, prompts))
    our_seconds = median(our_times)
    for row in rows.values():
        row["speed_up"] = row["seconds"] / our_seconds
    blocks = (model.runtime.module(block.path) for block in model.runtime.blocks)
    weights = sum(weight.numel() for block in blocks for weight in block.parameters())
    reached, rate = 2 * weights * len(Trie.of(prompts)) / our_seconds, matrix_rate(model)
    return {"seconds": our_seconds, "peers": rows, "gflops": rate / 1e9, "share": reached / rate}


def matrix_rate(model: Model) -> float:
    """Operations a second in a large product, at the best of two sizes and two kernels."""
    rates, device = [], model.runtime.device
    sizes = (1024, 2048) if device.type == "cpu" else (8192, 16384)
    for size, kernel in product(sizes, (linear, torch.nn.functional.linear) * 4):
        square = torch.randn(size, size, device=device, dtype=model.runtime.dtype)
        float(square[0, 0])  # This waits for a GPU.
        started = time.perf_counter()
        float(kernel(square, square)[0, 0])
        rates.append(2 * size**3 / (time.perf_counter() - started))
    return max(rates)


def measure_other_prompts(model: Model) -> dict[str, Any]:
    """Capture against plain batches, where nothing is shared and where 20 tools are offered."""
    draw, vocabulary = torch.Generator().manual_seed(0), model.runtime.config.vocab_size
    kinds = {
        "unshared": torch.randint(
            vocabulary, (2 * peers.CAPTURE_BATCH, 160), generator=draw
        ).tolist(),
        "agent": model.encode(interp.load_items("simpletoolhallu", tools=1, offer=20)[1:5]),
    }
    peer = peers.CAPTURE["transformers"](_load_peer(model), model.tokenizer)
    measured = {}
    for kind, prompts in kinds.items():
        for work in (model.capture, peer):
            work([prompts[0][:32]])
        turns = 5 if kind == "unshared" or torch.cuda.is_available() else 1
        ours, theirs = in_turn([partial(_capture, model), peer], prompts, turns)
        ratio = sum(map(len, prompts)) / len(Trie.of(prompts))
        measured |= {f"{kind}_sharing_ratio": ratio, f"{kind}_speed_up": theirs / ours}
    return measured


def _capture(model: Model, prompts: Prompts) -> Any:
    return model.capture(prompts)["resid_post"]


def _load_peer(model: Model) -> Any:
    return peers.load(model.name, model.runtime.device, model.runtime.dtype)


def _seconds(work: Callable[[Prompts], Any], prompts: Prompts) -> float:
    started = time.perf_counter()
    work(prompts)
    return time.perf_counter() - started


def measure_generation(model: Model, prompts: Prompts, ggufs: Sequence[Path]) -> dict[str, Any]:
    def generate(some: Prompts, limit: int) -> Prompts:
        return [reply.token_ids for reply in model.generate(some, limit)]

    def measure(generate: Callable[[Prompts, int], Prompts]) -> tuple[Prompts, float]:
        if torch.cuda.is_available():
            return timed(lambda some: generate(some, NEW_TOKENS), prompts)
        generate([prompt[:2] for prompt in prompts[:2]], 2)
        started = time.perf_counter()
        return generate(prompts, NEW_TOKENS), time.perf_counter() - started

    ours, our_seconds = measure(generate)
    network = _load_peer(model)
    measured = {"transformers": measure(partial(peers.generate, network))}
    for gguf in ggufs:
        with llama_cpp.serving(gguf, len(prompts)) as served:
            measured[f"llama.cpp, {gguf.stem}"] = measure(served)
    rows = {
        label: {
            "seconds": seconds,
            "speed_up": seconds / our_seconds,
            "same": sum(map(eq, ours, theirs)),
        }
        for label, (theirs, seconds) in measured.items()
    }
    return {"seconds": our_seconds, "new_tokens": sum(map(len, ours)), "peers": rows}


def show(results: dict[str, Any]) -> None:
    ratio = results["sharing_ratio"]
    print(
        f"{results['model']}, {results['prompts']} prompts, {results['tokens']} tokens, "
        f"{results['distinct_tokens']} distinct: a sharing ratio of {ratio:.2f}"
    )
    if capture := results.get("capture"):
        print(f"\nCapture\n  {'interp':44}{capture['seconds']:6.2f} s")
        for label, row in capture["peers"].items():
            print(
                f"  {label:44}{row['seconds']:6.2f} s  {row['speed_up']:.2f}x, "
                f"{row['speed_up'] / ratio:.0%} of the ratio, error {row['error']:.0e}"
            )
        print(f"  That is {capture['share']:.0%} of this machine's {capture['gflops']:.0f} GFLOPS.")
    if generation := results.get("generation"):
        print(f"\nGeneration, up to {NEW_TOKENS} tokens")
        for label, row in {"interp": generation, **generation["peers"]}.items():
            line = f"  {label:44}{row['seconds']:6.2f} s"
            if "same" in row:
                line += f"  {row['speed_up']:.2f}x, {row['same']} replies identical"
            print(line)
    for part in ("other_prompts", "probes", "steering"):
        if part in results:
            lines = (f"  {key.replace('_', ' '):44}{n:8.3g}" for key, n in results[part].items())
            print(f"\n{part.replace('_', ' ').capitalize()}", *lines, sep="\n")


def measure(source: str, arguments: argparse.Namespace) -> dict[str, Any]:
    model = interp.load_model(source, dtype=arguments.dtype, cache=False)
    prompts = model.encode(interp.load_items("simpletoolhallu", tools=arguments.tools))
    tokens, distinct = sum(map(len, prompts)), len(Trie.of(prompts))
    on_gpu = model.device.type == "cuda"
    results = {
        "model": arguments.model,
        "machine": torch.cuda.get_device_name() if on_gpu else f"{platform.machine()}, cpu",
        "torch": torch.__version__,
        "dtype": model.describe()["dtype"],
        "random_weights": arguments.random_weights,
        "threads": torch.get_num_threads(),
        "prompts": len(prompts),
        "tokens": tokens,
        "distinct_tokens": distinct,
        "sharing_ratio": tokens / distinct,
    }
    parts = {
        "capture": lambda: measure_capture(model, prompts, arguments.peers),
        "generation": lambda: measure_generation(model, prompts, arguments.gguf),
        "other_prompts": lambda: measure_other_prompts(model),
        "probes": lambda: measure_probes(model),
        "steering": lambda: measure_steering(
            interp.load_model("ref:rl", dtype="fp32", think=False, cache=False)
        ),
    }
    with torch.no_grad():
        return results | {name: parts[name]() for name in arguments.only}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", help="the default is bf16 on a GPU, and fp32 on a CPU")
    parser.add_argument("--random-weights", action="store_true", help="in place of the model's")
    parser.add_argument("--tools", type=int, default=12, help="seven prompts each")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS, help="for capture")
    parser.add_argument("--gguf", nargs="+", type=Path, default=(), help="for llama.cpp to serve")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    opening = with_random_weights if arguments.random_weights else nullcontext
    with opening(arguments.model) as source:
        results = measure(source, arguments)
    if arguments.json:
        print(json.dumps(results, indent=1))
    else:
        show(results)


if __name__ == "__main__":
    main()
