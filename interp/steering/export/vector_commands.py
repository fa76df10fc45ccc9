"""The commands and notes that tell a user how to serve an export and check it."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from interp.steering.schema import SteeringCard
from interp.storage import read_json

_RANKS_OF_VLLM = (8, 16, 32, 64, 128, 256, 512)
_FOR_LLAMA_CPP = ("gguf", "gguf-lora", "weights")


def serving_command(to: str, path: Path, card: SteeringCard) -> str:
    """The shell command that runs the model with this export."""
    model, system = card["model"], card["settings"]["system"]
    name, revision = model["name"].partition("@")[0], model["revision"]
    if to == "safetensors":
        words = ["interp", "evaluate", model["name"], "--steering", str(path)]
        words += ["--think", "on" if model["think"] else "off"]
        return shlex.join([*words, *(["--system", system] if system else [])])
    if to == "gguf":
        return f"llama-server --model MODEL.gguf --jinja --control-vector {shlex.quote(str(path))}"
    if to == "gguf-lora":
        return f"llama-server --model MODEL.gguf --jinja --lora {shlex.quote(str(path))}"
    flags = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    if to == "lora":
        config = read_json(path / "adapter_config.json")
        name, revision = config["base_model_name_or_path"], config["revision"]
        rank = min((size for size in _RANKS_OF_VLLM if size >= config["r"]), default=config["r"])
        flags += [
            "--enable-lora",
            "--max-lora-rank",
            str(rank),
            "--lora-modules",
            f"patched={path}",
        ]
        if (template := path / "chat_template.jinja").exists():
            flags += ["--chat-template", str(template)]
    elif to == "weights":
        name, revision = str(path), None
        flags += ["--served-model-name", "patched"]
    elif model["adapter_hash"]:
        name, revision = "MODEL", None
    return shlex.join(
        ["vllm", "serve", name, *(["--revision", revision] if revision else []), *flags]
    )


def checking_commands(to: str, path: Path, card: SteeringCard) -> list[str]:
    """Two commands: one records a baseline, and one runs a regression check against it."""
    model, settings = card["model"], card["settings"]
    asking = [] if card["items"]["reconstruction"] else ["--items", "ITEMS"]
    asking += ["--split", "test", "--think", "on" if model["think"] else "off"]
    asking += ["--system", settings["system"]] if settings["system"] else []
    asking += ["--max-new-tokens", str(limit)] if (limit := settings["max_new_tokens"]) else []
    if card["items"]["reconstruction"] and (count := card["items"].get("most_tools", 1)) > 1:
        asking += ["--offer", str(count)]
    name = model["name"] if to == "safetensors" else model["name"].partition("@")[0]
    before = after = ["interp", "evaluate", name, *asking]
    if to == "safetensors":
        after = [*before, "--steering", str(path)]
    else:
        port = 8080 if to in _FOR_LLAMA_CPP else 8000
        before = after = [*before, "--endpoint", f"http://localhost:{port}/v1"]
    if to == "lora":
        before = [*before[:2], "UNPATCHED" if model["adapter_hash"] else before[2], *before[3:]]
        after = [*after[:2], "patched", *after[3:]]
    limits = [
        "--max-rise",
        "hallucination=0%",
        "--max-drop",
        f"correct_call={settings['budget']:g}%",
    ]
    payload = f' --extra-body "$(cat {shlex.quote(str(path))})"' if to == "vllm-lens" else ""
    return [
        shlex.join([*before, "--out", "runs/unpatched"]),
        shlex.join([*after, "--baseline", "runs/unpatched", *limits]) + payload,
    ]


def serving_notes(to: str, path: Path, card: SteeringCard) -> Iterator[str]:
    """Sentences on what requests must look like for the scores to hold."""
    model = card["model"]
    if to in ("gguf", "vllm-lens") and model["adapter_hash"]:
        yield f"MODEL is {model['name']} with its adapter merged in."
    if to == "gguf-lora":
        base = "the base of " if model["adapter_hash"] else ""
        yield f"MODEL.gguf is {base}{model['name']}, at any quantisation."
    if to not in ("gguf", "gguf-lora"):
        yield "For vLLM, change --tool-call-parser if the model does not write Hermes's tags."
    if to == "vllm-lens":
        yield f"Install vllm-lens beside vLLM, and add the fields of {path} to each request."
    yield f"It was fitted with thinking {'on' if model['think'] else 'off'}."
    if system := card["settings"]["system"]:
        yield f"It was fitted under the system prompt {system!r}."
    if instructions := model["template"]["tool_instructions"]:
        yield (
            "The model's chat template ignores `tools`. End the system prompt with "
            f"{instructions!r}, and on the next line a JSON list of the tools' `function` objects."
        )
