import errno
import json
import math
from pathlib import Path

import numpy as np
import pytest

from interp.errors import InterpError
from interp.storage import check_folder, fingerprint, staged_folder, to_json_text


def publish(folder, inputs, overwrite=False, **files):
    with staged_folder(folder, inputs, overwrite=overwrite) as stage:
        for name, text in files.items():
            (stage / name).write_text(text)


def contents(folder):
    return {p.name: p.read_text() for p in folder.iterdir() if p.name != ".interp-run.json"}


def test_nothing_shows_until_the_block_ends(tmp_path):
    folder = tmp_path / "new" / "run"
    with staged_folder(folder, 1) as stage:
        (stage / "a").write_text("1")
        assert not folder.exists()
    assert contents(folder) == {"a": "1"}
    assert list(folder.parent.iterdir()) == [folder]


def test_a_run_replaces_its_own_output_but_anothers_only_with_overwrite(tmp_path):
    publish(tmp_path, {"x": 1, "y": 2}, a="1", stale="1")
    publish(tmp_path, {"y": 2, "x": 1}, a="2")
    with pytest.raises(InterpError, match="--overwrite"):
        check_folder(tmp_path, "other")
    assert contents(tmp_path) == {"a": "2"}
    publish(tmp_path, "other", overwrite=True, b="3")
    assert contents(tmp_path) == {"b": "3"}


def test_a_users_folder_or_file_is_never_replaced(tmp_path):
    (tmp_path / "results.json").write_text("mine")
    for place in (tmp_path, tmp_path / "results.json", tmp_path / "results.json" / "run"):
        with pytest.raises(InterpError):
            publish(place, 1, overwrite=True, a="1")
    assert contents(tmp_path) == {"results.json": "mine"}


def test_files_added_to_a_run_survive_its_replacement(tmp_path):
    publish(tmp_path, 1, a="1")
    (tmp_path / "notes").write_text("mine")
    publish(tmp_path, 2, overwrite=True, a="2")
    with pytest.raises(InterpError, match="notes"):
        publish(tmp_path, 2, overwrite=True, a="3", notes="theirs")
    assert contents(tmp_path) == {"a": "2", "notes": "mine"}


def test_a_run_that_lands_meanwhile_is_kept(tmp_path):
    with pytest.raises(InterpError, match="other inputs"), staged_folder(tmp_path / "run", 1):
        publish(tmp_path / "run", 2, a="2")
    assert contents(tmp_path / "run") == {"a": "2"}


def test_a_full_disk_while_writing_keeps_the_old_run(tmp_path):
    publish(tmp_path, 1, a="old")
    with pytest.raises(InterpError, match="disk is full"), staged_folder(tmp_path, 1) as stage:
        (stage / "a").write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert contents(tmp_path) == {"a": "old"}


@pytest.mark.parametrize("failing_move", range(6))
def test_a_failure_at_any_move_restores_the_old_run(tmp_path, monkeypatch, failing_move):
    publish(tmp_path, 1, a="old", b="old")
    rename, moves = Path.rename, iter(range(100))

    def flaky(source, destination):
        if next(moves) == failing_move:
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", flaky)
    with pytest.raises(InterpError):
        publish(tmp_path, 2, overwrite=True, a="new", b="new")
    assert contents(tmp_path) == {"a": "old", "b": "old"}
    check_folder(tmp_path, 1)


def test_the_working_directory_can_be_the_run_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    publish(".", 1, a="1")
    publish(".", 1, a="2")
    assert Path("a").read_text() == "2"


def test_json_is_strict():
    value = {"a": (math.nan, np.float32("inf"), np.arange(2)), 3: Path("p"), "s": "\ud83d"}
    text = to_json_text(value)
    assert json.loads(text.encode()) == {"a": [None, None, [0, 1]], "3": "p", "s": "\ud83d"}
    assert fingerprint(value) != fingerprint({**value, "s": ""})


def test_a_folder_in_the_first_format_is_still_known_as_a_run():
    folder = Path(__file__).parents[1] / "formats" / "evaluation-1"
    with pytest.raises(InterpError, match="other inputs"):
        check_folder(folder, "other")
