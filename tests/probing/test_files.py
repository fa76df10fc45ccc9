"""Stored probing and patching runs, probes and directions: what loads, and what is refused."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
import torch

import interp
from interp import InterpError
from interp.cli import main
from interp.probing.directions_file import load_directions
from tests.engine.tiny import WIDTH
from tests.probing.tiny import loaded_tiny

FORMATS = Path(__file__).parents[1] / "formats"


def stored(name):
    return json.loads((FORMATS / name / "results.json").read_text())


def loaded(data, folder):
    (folder / "results.json").write_text(json.dumps(data))
    return interp.load_result(folder)


@pytest.mark.parametrize(
    ("name", "place", "key"),
    [
        ("probing-1", "targets.tool_absent.positions.last.contrasts.pooled", "positive"),
        ("probing-1", "knowing", "curves"),
        ("probing-1", "geometry", "cosines"),
        ("patching-1", "experiments.twin.gap", "low"),
    ],
)
def test_a_missing_nested_key_is_named_at_load(name, place, key, tmp_path):
    data = stored(name)
    del reduce(getitem, place.split("."), data)[key]
    with pytest.raises(InterpError, match=f"{place}.*{key} is missing"):
        loaded(data, tmp_path)


def test_a_run_without_a_probe_for_an_absent_tool_or_any_direction_loads(tmp_path):
    result = loaded(stored("probing-1") | {"knowing": {}, "geometry": {}, "transfer": {}}, tmp_path)
    assert "Knowing against doing" not in result.report().to_html()


def test_effects_that_were_undefined_still_make_a_report(tmp_path):
    data = stored("patching-1")
    twin = data["experiments"]["twin"]
    twin["late_share"] = twin["gap"] = dict.fromkeys(("value", "low", "high"))
    twin["top"][0] |= {"attribution": None, "random": None}
    assert "moves the log-odds by n/a" in loaded(data, tmp_path).report().to_html()


def test_a_probe_whose_card_is_damaged_names_the_key(tmp_path):
    probe = interp.load_probe(FORMATS / "probing-1/probes/tool_absent.safetensors")
    del probe.card["model"]["template"]
    with pytest.raises(InterpError, match=r"model\.template is missing"):
        interp.load_probe(probe.save(tmp_path / "probe.safetensors"))


@pytest.mark.parametrize(
    "card",
    [
        {"model": {"width": WIDTH}},
        {"model": {"name": "mine", "width": WIDTH}, "items": "my notes", "test": 0.9},
    ],
)
def test_a_probe_built_by_hand_with_a_minimal_card_saves_loads_and_scores(card, tmp_path):
    place = {"target": "mine", "position": "last", "site": "resid_post", "layer": 1}
    built = interp.probing.Probe(**place, weight=torch.ones(WIDTH), bias=0.5, card=card)
    probe, model = interp.load_probe(built.save(tmp_path / "p.safetensors")), loaded_tiny()
    assert (probe.card, repr(probe)) == (card, repr(built))
    expected = (model.capture([[5, 6]])["resid_post"][:, 1].sum(-1) + 0.5).sigmoid()
    torch.testing.assert_close(probe.score(model, [[5, 6]]), expected)


@pytest.mark.parametrize("name", ["", "directions.safetensors"])
def test_directions_load_from_a_probing_run_and_not_from_a_divergence_run(name, tmp_path):
    assert "tool_absent means" in load_directions(FORMATS / "probing-1" / name)
    saved_again = interp.load_result(FORMATS / "divergence-1").save(tmp_path / "run")
    for folder in (FORMATS / "divergence-1", saved_again):
        with pytest.raises(InterpError, match=r"from `interp divergence`.*`interp probe` run"):
            load_directions(folder / name)


def test_steer_says_what_to_give_in_place_of_a_divergence_run(tmp_path, capsys):
    command = ["steer", "ref:rl", "--tools", "4", "--out", str(tmp_path / "out")]
    assert main([*command, "--directions", str(FORMATS / "divergence-1")]) == 2
    message = " ".join(capsys.readouterr().err.split())
    assert "`interp probe` run" in message
    assert "damaged" not in message


def test_a_folder_without_directions_and_a_damaged_file_are_told_apart(tmp_path):
    with pytest.raises(InterpError, match="`probing` folder of a study"):
        load_directions(FORMATS / "study-full-1")
    content = (FORMATS / "probing-1/directions.safetensors").read_bytes()
    (tmp_path / "directions.safetensors").write_bytes(content[:-9])
    with pytest.raises(InterpError, match="damaged"):
        load_directions(tmp_path)
