"""How the commands' time and peak memory grow at ten times the items, and how fast --help is.

The model is small and random, so that what grows is ours: python benchmarks/scaling.py
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

SHAPE_OF = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOLS = (29, 290)


def save_small(folder: Path, seed: int) -> str:
    sizes = {"num_hidden_layers": 2, "hidden_size": 192, "intermediate_size": 256}
    config = AutoConfig.from_pretrained(SHAPE_OF, num_attention_heads=3, **sizes)
    torch.manual_seed(seed)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(SHAPE_OF).save_pretrained(folder)
    return str(folder)


def measure(*words: str, cache: Path | None = None) -> dict[str, float]:
    # Through a small process, since the peak of a child starts at that of its parent.
    probe = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3);"
    probe += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    command = [sys.executable, "-c", probe, sys.executable, "-m", "interp", *words]
    started = time.perf_counter()
    peak = subprocess.check_output(command, env={**os.environ, "INTERP_CACHE": str(cache)})
    return {"seconds": time.perf_counter() - started, "megabytes": int(peak) / 1024}


def main() -> None:
    measured: dict[str, object] = {
        "help_seconds": min(measure("--help")["seconds"] for _ in range(3))
    }
    with TemporaryDirectory() as spare:
        folder = Path(spare)
        base, tuned = (save_small(folder / str(seed), seed) for seed in (0, 1))
        commands = {
            "evaluate": [tuned, "--max-new-tokens", "2"],
            "divergence": [base, tuned, "--sites", "resid_post"],
            "probe": [tuned, "--targets", "tool_absent", "--sites", "resid_post"],
        }
        for name, words in commands.items():
            few, many = (
                measure(
                    *(name, *words, "--tools", str(count), "--out", f"{folder}/{name}-{count}"),
                    cache=folder / f"cache-{name}-{count}",
                )
                for count in TOOLS
            )
            measured[name] = {
                "few": few,
                "many": many,
                "growth": {k: many[k] / few[k] for k in few},
            }
    print(json.dumps(measured, indent=1))


if __name__ == "__main__":
    main()
