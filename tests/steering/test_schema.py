"""Stored steering results are checked at load, and a damaged one is refused by its key."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import interp
from interp import InterpError

ROOT = Path(__file__).parents[2]
FORMATS = ROOT / "tests" / "formats"


def header_of(path):
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["interp"])


def with_header(source, header, target):
    save_file(load_file(source), target, metadata={"interp": json.dumps(header)})
    return target


@pytest.mark.filterwarnings("ignore:With the intervention")
def test_every_shipped_steering_file_is_written_again_as_it_was(tmp_path):
    paths = [
        *FORMATS.rglob("steering*.safetensors"),
        *ROOT.glob("artifacts/steering/*.safetensors"),
    ]
    for path in paths:
        again = interp.load_steering(path).export(tmp_path / "again.safetensors", overwrite=True)
        assert json.dumps(header_of(again)) == json.dumps(header_of(path)), path
    assert {header_of(path)["format_version"] for path in paths} == {1, 2, 3}


@pytest.mark.parametrize(
    ("version", "key"),
    [
        (1, "scores.steering.calls_lost"),
        (1, "parts.0.concern"),
        (1, "layout.steering.edits.0.layer"),
        (2, "certificate.bound"),
        (2, "compiled.gates.0.call_scores"),
        (2, "layout.steering.neurons.mlp.down"),
    ],
)
def test_a_steering_file_that_lacks_a_nested_key_is_refused_by_that_key(version, key, tmp_path):
    source = FORMATS / f"steering-{version}.safetensors"
    header = header_of(source)
    holder, (*steps, last) = header["card"], key.split(".")
    for step in steps:
        holder = holder[int(step) if step.isdigit() else step]
    del holder[last]
    with pytest.raises(InterpError, match=f"damaged.*the key {key} is missing"):
        interp.load_steering(with_header(source, header, tmp_path / "fix.safetensors"))


def test_a_run_with_a_wrong_nested_value_is_refused_by_its_key(tmp_path):
    results = shutil.copytree(FORMATS / "steering-run-1", tmp_path / "run") / "results.json"
    data = json.loads(results.read_text())
    data["side_effects"]["steering"]["arithmetic"]["before"] = "high"
    results.write_text(json.dumps(data))
    with pytest.raises(InterpError, match=r"side_effects\.steering\.arithmetic\.before is wrong"):
        interp.load_result(results)


def test_a_divergence_that_could_not_be_measured_still_loads_and_is_reported(tmp_path):
    source = FORMATS / "steering-1.safetensors"
    header = header_of(source)
    header["card"]["side_effects"]["steering"]["chat_kl"] |= {"value": None, "high": None}
    fix = interp.load_steering(with_header(source, header, tmp_path / "fix.safetensors"))
    assert "its KL is n/a" in repr(fix)
