"""The commands that serve an export, engine by engine."""

import shlex
from pathlib import Path

from interp.errors import warn
from interp.steering.export.ollama import modelfile
from interp.steering.export.vector_commands import serving_command
from interp.steering.schema import SteeringCard
from interp.storage import staged_file

_QUANTISED = "q8_0"


def write_modelfile(to: str, path: Path, card: SteeringCard, overwrite: bool) -> Path | None:
    """Write an Ollama Modelfile beside the export, and return its path.

    It returns None if Ollama does not take the format or the chat template cannot be translated.
    """
    if to not in ("weights", "gguf-lora"):
        return None
    if (template := card["compiled"]["ollama_template"]) is None:
        warn(
            "No Modelfile was written, since this chat template could not be translated for "
            "Ollama. Take the TEMPLATE from `ollama show --modelfile` of the same model."
        )
        return None
    if to == "weights":
        text = modelfile(template, f"./{_converted(path).name}")
    else:
        text = modelfile(template, "./MODEL.gguf", f"./{path.name}")
    target = _beside(path, ".Modelfile")
    with staged_file(target, overwrite=overwrite) as stage:
        stage.write_text(text, encoding="utf-8", newline="")
    return target


def engine_commands(
    to: str, path: Path, card: SteeringCard, modelfile: Path | None
) -> dict[str, list[str]]:
    """The commands that serve the export, under a heading for each engine."""
    commands = {"To use it:": [serving_command(to, path, card)]}
    if to == "weights":
        gguf = str(_converted(path))
        convert = ["convert_hf_to_gguf.py", str(path), "--outtype", _QUANTISED, "--outfile", gguf]
        commands = {
            "To serve it with vLLM:": commands["To use it:"],
            "With llama.cpp, whose source has the converter:": [
                shlex.join(["python", *convert]),
                shlex.join(["llama-server", "--model", gguf, "--jinja"]),
            ],
        }
    if modelfile:
        create = shlex.join(["ollama", "create", "patched", "-f", str(modelfile)])
        commands["With Ollama, once that GGUF is beside the Modelfile:"] = [create]
    return commands


def _converted(folder: Path) -> Path:
    return _beside(folder, f"-{_QUANTISED}.gguf")


def _beside(path: Path, ending: str) -> Path:
    named = path.resolve() if path.name in ("", "..") else path
    return named.with_name(named.name.removesuffix(".gguf") + ending)
