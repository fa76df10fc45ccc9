import json
import shutil
from pathlib import Path

import pytest

import interp
from interp.training.run_folder import RunFolder

STORED = Path(__file__).parents[1] / "formats" / "training-1"


@pytest.fixture
def moved(tmp_path):
    return shutil.copytree(STORED, tmp_path / "moved")


def test_checkpoints_follow_a_folder_that_has_moved(moved):
    run = interp.load_result(moved)
    assert run.checkpoints == [str(moved / "checkpoint-2")]
    assert run.to_json()["checkpoints"] == ["training-1/checkpoint-2"]


def test_checkpoints_that_are_not_beside_the_result_keep_their_recorded_paths(moved):
    shutil.rmtree(moved / "checkpoint-2")
    assert interp.load_result(moved).checkpoints == ["training-1/checkpoint-2"]


def remove_a_loss(file):
    data = json.loads(file.read_text())
    del data["curve"][1]["loss"]
    file.write_text(json.dumps(data))


def test_a_damaged_result_fails_at_load_and_names_the_key(moved):
    remove_a_loss(moved / "results.json")
    with pytest.raises(interp.InterpError, match=r"curve\.1\.loss is missing"):
        interp.load_result(moved)


def test_a_stored_checkpoint_is_resumed_from_unless_its_card_is_damaged(tmp_path):
    stored = interp.load_result(STORED)
    setup = {"model": stored.model, "items": stored.items, "settings": stored.settings}
    assert RunFolder.claim(tmp_path, setup, overwrite=False).last_step() == 0
    shutil.copytree(STORED / "checkpoint-2", tmp_path / "checkpoint-2")
    assert RunFolder.claim(tmp_path, setup, overwrite=False).last_step() == 2
    remove_a_loss(tmp_path / "checkpoint-2" / "card.json")
    with pytest.raises(interp.InterpError, match=r"card\.json is damaged: the key curve\.1\.loss"):
        RunFolder.claim(tmp_path, setup, overwrite=False)
