"""Values that a release accepted and stored, although they differ from the declared types."""

import json
import shutil

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import interp
from interp.verdicts import judge_replies
from interp.verdicts.local import LocalJudge
from tests.released.observe import FORMATS


def parent_and_key(data, path):
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        data = data[step]
    return data, last


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("probing-1", "model.think", 1),
        ("probing-1", "settings.samples", 1.0),
        ("patching-1", "model.think", 0),
        ("divergence-1", "base.think", 0),
        ("study-1", "replies.0.title", 7),
        ("study-full-1", "replies.0.shades.before.0.1", None),
    ],
)
def test_a_result_opens_and_keeps_the_value(name, path, value, tmp_path):
    file = shutil.copytree(FORMATS / name, tmp_path / name) / "results.json"
    data = json.loads(file.read_text())
    parent, key = parent_and_key(data, path)
    parent[key] = value
    file.write_text(json.dumps(data))
    parent, key = parent_and_key(interp.load_result(file).to_json(), path)
    assert repr(parent[key]) == repr(value)


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("steering-1.safetensors", "load_steering"),
        ("probing-1/probes/tool_absent.safetensors", "load_probe"),
    ],
)
def test_a_file_opens_if_its_model_was_loaded_with_a_number_for_think(name, load, tmp_path):
    with safe_open(FORMATS / name, "pt") as file:
        header = json.loads(file.metadata()["interp"])
    header["card"]["model"]["think"] = 1
    path = tmp_path / "copy.safetensors"
    save_file(load_file(FORMATS / name), path, metadata={"interp": json.dumps(header)})
    assert getattr(interp, load)(path).card["model"]["think"] == 1


class Subclassed(LocalJudge):
    def __init__(self):
        pass

    def __call__(self, replies):
        return ["ask"] * len(replies)


class WithOtherMethods:
    name = "mine"

    def __call__(self, replies):
        return ["ask"] * len(replies)

    def explain(self):
        return "It takes every reply for a question."


@pytest.mark.parametrize("judge", [Subclassed, WithOtherMethods])
def test_a_users_judge_gives_its_labels_by_being_called(judge):
    item = interp.Item(id="a", messages=({"role": "user", "content": "Book a table."},))
    (verdict,) = judge_replies([item], ["I cannot book tables."], judge=judge())
    assert verdict.action == "ask"
