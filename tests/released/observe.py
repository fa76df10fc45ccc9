"""The package's interface and stored formats as plain data, to be recorded or compared."""

import base64
import dataclasses
import gzip
import inspect
import json
import typing
import warnings
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import gguf
import numpy as np
import torch
import typer
from safetensors import safe_open
from safetensors.numpy import load_file

import interp
from interp.cli import main
from interp.engine import Edit, Gate, Window
from tests.engine.tiny import WIDTH, save_tiny

FORMATS = Path(__file__).parents[1] / "formats"
RECORDS = Path(__file__).parent / "records"

# Where the internal names live now. A move or a rename changes the right-hand side alone.
HOMES = {
    "Band": "interp.statistics.jackknife.IntervalArray",
    "Decoding": "interp.engine.inference.decoding.SamplingParams",
    "Edit": "interp.engine.Edit",
    "Estimate": "interp.statistics.intervals.Estimate",
    "Gate": "interp.engine.Gate",
    "Limit": "interp.evaluation.metrics.thresholds.Limit",
    "Openings": "interp.probing.first_token.FirstTokenSets",
    "ReplyCard": "interp.reports.ReplyCard",
    "Run": "interp.evaluation.metrics.rates.Run",
    "Settings of evaluation": "interp.evaluation.config.EvalConfig",
    "Settings of training": "interp.training.config.TrainConfig",
    "Turn": "interp.evaluation.episodes.Turn",
    "Verdict": "interp.verdicts.Verdict",
    "Window": "interp.engine.Window",
    "the Typer app": "interp.cli.app.app",
    "the commands' check_folder": "interp.cli.runs.check_folder",
}

PATCHES = ("steering-1.safetensors", "steering-run-1")
EXPORTS = ("gguf", "vllm-lens", "lora")
COMMAND_LINES = (
    "evaluate some/model --tools 4",
    "evaluate some/model --tools 4 --samples 2 --temperature 0.5 --max-rate hallucination=5%",
    "divergence some/base some/model --tools 4",
    "probe some/model --tools 4",
    "patch some/base some/model --tools 4",
    "steer some/model --tools 4",
    "study some/base some/model --tools 4",
    "compare some/model prompt --tools 4",
    "train sft some/model --tools 4",
    "judge log.jsonl",
)

_MADE_ONLY_BY_THE_PACKAGE = {"Model"}


def read_record(name):
    content = (RECORDS / name).read_bytes()
    return json.loads(gzip.decompress(content) if name.endswith(".gz") else content)


def result_folders():
    return sorted(path.parent.name for path in FORMATS.glob("*/results.json"))


def stored_result(name):
    return interp.load_result(FORMATS / name).to_json()


def exported(name, to, scratch):
    """What a serving engine would read from this export of a stored patch."""
    with warnings.catch_warnings(action="ignore"):
        path = interp.load_steering(FORMATS / name).export(scratch / f"{name}-{to}", to)
    if to == "gguf":
        reader = gguf.GGUFReader(path)
        return {
            "fields": {key: field.contents() for key, field in reader.fields.items()},
            "tensors": {tensor.name: _array(tensor.data) for tensor in reader.tensors},
        }
    if to == "lora":
        tensors = load_file(path / "adapter_model.safetensors")
        return {
            "files": sorted(file.name for file in path.iterdir()),
            "config": json.loads((path / "adapter_config.json").read_text()),
            "tensors": {key: _array(tensors[key]) for key in sorted(tensors)},
        }
    body = json.loads(path.read_text())
    vectors = json.loads(body["vllm_xargs"]["apply_steering_vectors"])
    for vector in vectors:
        data = base64.b64decode(vector["activations"]["data"])
        vector["activations"]["data"] = np.frombuffer(data, "<f4").tolist()
    body["vllm_xargs"]["apply_steering_vectors"] = vectors
    return body


def _array(values):
    return {"dtype": str(values.dtype), "shape": list(values.shape), "values": values.tolist()}


def commands():
    """Each command's arguments in order, and its options by flag."""
    return dict(_commands("interp", typer.main.get_command(resolve_name(HOMES["the Typer app"]))))


def _commands(name, command):
    arguments = [_value(p) for p in command.params if p.param_type_name == "argument"]
    options = {
        flag: _value(parameter) | {"is_flag": parameter.is_flag, "negates": negates}
        for parameter in command.params
        if parameter.param_type_name == "option"
        for negates, flags in ((False, parameter.opts), (True, parameter.secondary_opts))
        for flag in flags
    }
    yield name, {"arguments": arguments, "options": options}
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", subcommand)


def _value(parameter):
    # Older versions of Typer keep the choices in Click's `type`.
    kind = getattr(parameter, "type_descriptor", None) or parameter.type
    return {
        "required": parameter.required,
        "default": None if parameter.required else _text(parameter.default),
        "many": parameter.multiple or parameter.nargs != 1,
        "choices": list(map(str, getattr(kind, "choices", None) or ())),
    }


def public_names(package):
    module = import_module(package)
    return {name: _public(name, getattr(module, name)) for name in sorted(module.__all__)}


def _public(name, value):
    if typing.get_origin(value) is typing.Literal:
        return {"choices": list(typing.get_args(value))}
    if inspect.isfunction(value):
        return {"parameters": _parameters(value)}
    if not inspect.isclass(value):
        return {}
    described = {"members": _members(value)}
    if inspect.isfunction(value.__init__) and name not in _MADE_ONLY_BY_THE_PACKAGE:
        is_protocol = typing.Protocol in value.__bases__
        described |= {} if is_protocol else {"parameters": _parameters(value)}
    return described


def _members(cls):
    """Fields and properties are alike to a caller, so one may become the other."""
    names = {
        name
        for parent in cls.__mro__
        if parent.__module__.partition(".")[0] == "interp"
        for name in (*vars(parent), *inspect.get_annotations(parent))
        if not name.startswith("_") or name == "__call__"
    }
    members = {name: getattr(cls, name, None) for name in sorted(names)}
    return {
        name: {"parameters": _parameters(member)}
        if inspect.isfunction(member) or inspect.ismethod(member)
        else {}
        for name, member in members.items()
    }


def _parameters(function):
    """Each as [name, kind, default], where the default is None if there is none."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else _text(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def _text(default):
    if isinstance(default, set | frozenset):
        return repr(sorted(default))
    if isinstance(default, Path):
        return repr(str(default))
    return "<callable>" if callable(default) else repr(default)


def stored_fields():
    """The fields of the dataclasses that become JSON keys, cache keys or fingerprints."""
    classes = {name: resolve_name(home) for name, home in HOMES.items() if name[0].isupper()}
    return {
        name: [field.name for field in dataclasses.fields(cls)] for name, cls in classes.items()
    }


class _FolderChosen(BaseException):
    pass


def default_folder(command_line, scratch):
    """Where a command would write. It is stopped there, before it looks for its model."""

    def stop(*arguments, out=None, **_):
        raise _FolderChosen(out or arguments[0])

    is_training = command_line.startswith("train ")
    target = "interp.training.train" if is_training else HOMES["the commands' check_folder"]
    with chdir(scratch), patch(target, stop):
        try:
            status = main(command_line.split())
        except _FolderChosen as chosen:
            return Path(chosen.args[0]).as_posix()
    raise AssertionError(f"`interp {command_line}` ended with {status} before choosing a folder")


def cache_keys(scratch):
    """For each of a few calls, the cache's folders and the keys of the rows in them."""
    vector = torch.arange(WIDTH) / WIDTH
    gate = Gate(layer=0, weight=vector, bias=0.5)
    edit = Edit(layer=1, vector=vector, strength=2.0, window=Window(), gate=gate)
    prompts = [[0, 5, 6, 7]]
    calls = {
        "activations": lambda model: model.capture(prompts),
        "greedy reply": lambda model: model.generate(prompts, 2),
        "sampled reply": lambda model: model.generate(prompts, 2, temperature=0.5, seed=3),
        "steered reply": lambda model: model.generate(prompts, 2, edit=edit),
    }
    cache = scratch / "cache"
    model = interp.load_model(save_tiny(scratch / "tiny"), device="cpu", cache=cache)
    keys, seen = {}, set()
    # The real hash covers the configuration, which differs between versions of transformers.
    with patch.object(type(model.machine), "weights_hash", lambda _: "fixed"):
        for name, call in calls.items():
            call(model)
            shards = set(cache.rglob("*.safetensors")) - seen
            keys[name] = {s.parent.relative_to(cache).as_posix(): _rows(s) for s in sorted(shards)}
            seen |= shards
    return keys


def _rows(shard):
    with safe_open(shard, "pt") as file:
        return list(json.loads(file.metadata()["rows"]))
