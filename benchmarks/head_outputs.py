"""Capturing what every attention head adds at the last token, against TransformerLens.

Run it on an idle machine: python benchmarks/head_outputs.py [--json]

Each library runs in a process of its own, in fp32 and with the disk cache off. The seconds are
those of the capture, and the memory is the peak of the whole process. Needs Linux or macOS.

TransformerLens is used as an expert would use it. Its batches are sorted by length and need no
mask, it never runs the output head, and it projects the heads' values at the last token alone.
The usual way, `use_attn_result` with `run_with_cache`, does that for every token.
"""

import argparse
import copy
import json
import platform
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import peers
import torch
from einops import einsum
from torch import Tensor
from transformers import AutoTokenizer

import interp
from interp.engine.hooks import CACHE
from interp.engine.inference import Trie, shared_length
from interp.engine.prompts import ChatTemplate

TOLERANCE = 1e-3


def with_interp(name: str) -> peers.Capture:
    model = interp.load_model(name, device="cpu", dtype="fp32", cache=False)
    return lambda prompts: model.capture(prompts, ["head_out"])["head_out"]


def with_transformer_lens(name: str, caches_system_prompt: bool = False) -> peers.Capture:
    from transformer_lens.model_bridge import TransformerBridge

    network = peers.load(name, torch.device("cpu"))
    multiplier = getattr(network.config, "residual_multiplier", 1.0)
    bridge = TransformerBridge.boot_transformers(
        name, hf_model=network, tokenizer=AutoTokenizer.from_pretrained(name), device="cpu"
    )
    trunk = bridge.original_model.model

    def read(system_prompt: Any, ids: Tensor, last: tuple[Tensor, Tensor]) -> list[Tensor]:
        values: list[Tensor] = []
        if cache := copy.deepcopy(system_prompt):
            cache.batch_repeat_interleave(len(ids))
        hooks = [
            (f"blocks.{layer}.attn.hook_z", lambda z, hook: values.append(z[last]))
            for layer in range(len(bridge.blocks))
        ]
        with bridge.hooks(fwd_hooks=hooks):
            trunk(ids, **{CACHE: cache}, use_cache=cache is not None)
        return [
            multiplier * einsum(z, block.attn.W_O, "row head d, head d out -> row head out")
            for z, block in zip(values, bridge.blocks, strict=True)
        ]

    def capture(prompts: peers.Prompts) -> Tensor:
        shared, cache = 0, None
        if caches_system_prompt:
            shared = min(shared_length(prompts[0], prompt[:-1]) for prompt in prompts)
            cache = trunk(torch.tensor([prompts[0][:shared]]), use_cache=True)[CACHE]
        rest = [prompt[shared:] for prompt in prompts]
        return peers.in_batches(partial(read, cache), network.device, rest)

    return capture


LIBRARIES = {
    "interp": with_interp,
    "TransformerLens": with_transformer_lens,
    "TransformerLens, system prompt cached": partial(
        with_transformer_lens, caches_system_prompt=True
    ),
}


@torch.no_grad()
def measure(library: str, name: str, prompts: peers.Prompts, output: Path) -> dict[str, float]:
    """Capture once, after a short run to warm up, and save the heads to `output`."""
    capture = LIBRARIES[library](name)
    capture([prompt[:16] for prompt in prompts[:2]])
    started = time.perf_counter()
    heads = capture(prompts)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    torch.save(heads, output)
    return {"seconds": seconds, "peak_mb": peak * (1 if sys.platform == "darwin" else 1024) / 1e6}


def compare(name: str, prompts: peers.Prompts) -> dict[str, dict[str, float]]:
    rows = {}
    with TemporaryDirectory() as folder:
        outputs = {library: Path(folder, str(index)) for index, library in enumerate(LIBRARIES)}
        for library, output in outputs.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                rows[library] = process.submit(measure, library, name, prompts, output).result()
        ours = torch.load(outputs.pop("interp"))
        for library, output in outputs.items():
            theirs = torch.load(output)
            error = float(((ours - theirs).norm(dim=-1) / theirs.norm(dim=-1)).max())
            if not error < TOLERANCE:
                raise SystemExit(f"{library} differs from interp by {error:.1e}, relative")
            speed_up = rows[library]["seconds"] / rows["interp"]["seconds"]
            rows[library] |= {"speed_up": speed_up, "error": error}
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tools", type=int, default=6, help="seven prompts each")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    items = interp.load_items("simpletoolhallu", tools=arguments.tools)
    prompts = ChatTemplate(AutoTokenizer.from_pretrained(arguments.model)).encode(items)
    rows = compare(arguments.model, prompts)
    results = {
        "model": arguments.model,
        "machine": platform.machine(),
        "threads": torch.get_num_threads(),
        "prompts": len(prompts),
        "tokens": sum(map(len, prompts)),
        "distinct_tokens": len(Trie.of(prompts)),
    }
    if arguments.json:
        print(json.dumps({**results, "libraries": rows}, indent=1))
        return
    print(
        "{model}, {prompts} prompts, {tokens} tokens, {distinct_tokens} distinct".format(**results)
    )
    for library, row in rows.items():
        line = f"  {library:40}{row['seconds']:6.1f} s {row['peak_mb']:6.0f} MB"
        print(
            line + ("  {speed_up:.2f}x, error {error:.0e}".format(**row) if "error" in row else "")
        )


if __name__ == "__main__":
    main()
