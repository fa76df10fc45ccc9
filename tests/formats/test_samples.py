"""Every kind of result has a stored sample, and the samples open with nothing lost.

`tests/released` holds the folders at the top level to their records. These tests read the ones in
`circuits`, and those in `extended`, which have the optional keys of the other kinds.
"""

import json
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import interp
from interp.reports.result import _MODULES
from interp.storage.validation import validated
from interp.training.schema import CheckpointCard

FORMATS = Path(__file__).parent
EXTENDED = FORMATS / "extended"
SAMPLES = sorted([*FORMATS.glob("circuits/*-[0-9]"), *EXTENDED.glob("*-[0-9]")])


def stored(folder, name="results.json"):
    return json.loads((folder / name).read_text(encoding="utf-8"))


def test_every_kind_of_result_has_a_sample_and_is_documented():
    sampled = {stored(path.parent)["kind"] for path in FORMATS.rglob("results.json")}
    assert sampled == set(_MODULES), "Add a sample to tests/formats/write_samples.py and run it."
    page = (FORMATS.parents[1] / "docs" / "reference" / "formats.md").read_text(encoding="utf-8")
    assert [kind for kind in _MODULES if f"`{kind}`" not in page] == []


@pytest.mark.parametrize("folder", SAMPLES, ids=lambda folder: folder.name)
def test_a_sample_opens_whole_and_draws(folder):
    result = interp.load_result(folder)
    assert result.to_json() == stored(folder)
    assert not result.to_frame().empty
    assert stored(folder)["model"]["name"] in result.report().to_html()
    figure = result.plot()
    assert figure.data
    assert interp.still(figure, dpi=50).startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["attribution-patching-1", "component-comparison-1"])
def test_stored_estimates_are_read_whole_and_name_the_planted_head(name):
    folder = FORMATS / "circuits" / name
    result, columns = interp.load_result(folder), load_file(folder / "estimates.safetensors")
    assert result.top_heads(1) == [(1, 2)]
    for column in columns.keys() - {"kind"}:
        assert result.estimates[column].tolist() == columns[column].tolist()


def test_stored_probes_of_several_classes_open():
    folder = EXTENDED / "probing-classes-1"
    probes = [interp.load_probe(path) for path in sorted(folder.glob("probes/*"))]
    assert [probe.position for probe in probes] == [-4] * 3
    in_result = interp.load_result(folder).probes.values()
    assert {p.target: p.weight.tolist() for p in probes} == {
        p.target: p.weight.tolist() for p in in_result
    }


def test_a_stored_checkpoint_card_keeps_its_checks():
    folder = EXTENDED / "training-checked-1"
    card = validated(CheckpointCard, stored(folder / "checkpoint-2", "card.json"))
    assert [check["step"] for check in card["checks"]] == [0, 2]
    assert card["checks"] == interp.load_result(folder).checks


def test_a_stored_steering_file_keeps_the_cue_of_its_choice_point():
    fix = interp.load_steering(EXTENDED / "steering-choice-1" / "steering.safetensors")
    assert fix.card["choice"]["cues"] == [" That"]
    assert {edit.window.endings for edit in fix.edits} == {((331,),)}
