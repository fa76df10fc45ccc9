"""The fix in Ollama, against Ollama's own baseline at the same quantisation.

    python artifacts/experiments/granite/served.py CONVERTER QUANTISATION [TOOLS]

CONVERTER is llama.cpp's convert_hf_to_gguf.py. `ollama serve` must be running, and
`llama-quantize` must be on PATH. TOOLS is how many test tools to ask, and by default all.
"""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

import httpx
from figures import FIX, MODEL, WORK, ask, compare, exported, keep

import interp
from interp.engine.checkpoints.resolve import locate
from interp.steering.export.ollama import modelfile

converter, quantisation, *count = sys.argv[1:]
host = f"http://{os.environ.get('OLLAMA_HOST', '127.0.0.1:11434')}"
template = interp.load_steering(FIX).card["compiled"]["ollama_template"]


def create(name: str, checkpoint: str | Path) -> str:
    whole, small = WORK / f"{name}.gguf", WORK / f"{name}-{quantisation}.gguf"
    subprocess.run([sys.executable, converter, checkpoint, "--outfile", whole], check=True)
    subprocess.run(["llama-quantize", whole, small, quantisation], check=True)
    (file := WORK / "Modelfile").write_text(modelfile(template, f"./{small.name}"))
    subprocess.run(["ollama", "create", small.stem.lower(), "-f", file], check=True)
    return small.stem.lower()


def tokens_a_second(name: str) -> float:
    options = {"num_predict": 100, "temperature": 0}
    body = {"model": name, "prompt": "Write a long story.", "stream": False, "options": options}
    reply = httpx.post(f"{host}/api/generate", json=body, timeout=120, trust_env=False).json()
    return 1e9 * reply["eval_count"] / reply["eval_duration"]


fixed = exported()
names = [create("original", locate(MODEL).weights), create("fixed", fixed)]
items = interp.load_items("simpletoolhallu", split="test", tools=int(count[0]) if count else None)
items = [item for item in items if item.should != "answer"]
arms = [ask(interp.Endpoint(f"{host}/v1", name, concurrency=1), items, None) for name in names]
speeds = zip(*([tokens_a_second(name) for name in names] for _ in range(3)), strict=True)
measured = {
    "served": compare(*arms),
    "local": compare(ask(MODEL, items, None), ask(fixed, items, None)),
    "tokens_a_second": dict(zip(("before", "after"), map(median, speeds), strict=True)),
}
keep(f"ollama-{quantisation.lower()}", measured, arms)
