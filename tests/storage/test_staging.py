import errno
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from interp.storage import staged_file, staged_folder

WRITER = """
import sys
from interp.storage import staged_file, staged_folder
kind, path = sys.argv[1:]
with (staged_file(path, overwrite=True) if kind == "file" else staged_folder(path, 1)) as stage:
    (stage if kind == "file" else stage / "a").write_text("theirs")
    print("writing", flush=True)
    sys.stdin.read()
"""


@contextmanager
def writing(kind, path):
    """Another process in the middle of a save, which it finishes when the block ends."""
    command = [sys.executable, "-c", WRITER, kind, str(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"writing"
        yield process


def save(kind, path):
    with staged_file(path, overwrite=True) if kind == "file" else staged_folder(path, 1) as stage:
        (stage if kind == "file" else stage / "a").write_text("ours")


def leftovers(folder):
    return sorted(folder.rglob(".staging-*"))


def make_old(folder):
    for path in folder.rglob("*"):
        os.utime(path, (0, 0))


@pytest.mark.parametrize(("kind", "exists"), [("file", False), ("folder", False), ("folder", True)])
def test_the_next_save_removes_what_a_killed_one_left(tmp_path, kind, exists):
    if exists:
        save(kind, tmp_path / "out")
    with writing(kind, tmp_path / "out") as process:
        process.kill()
    assert len(leftovers(tmp_path)) == 1
    save(kind, tmp_path / "out")
    assert leftovers(tmp_path) == []


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_a_live_save_is_spared_however_old(tmp_path, kind):
    with writing(kind, tmp_path / "slow") as process:
        make_old(tmp_path)
        save(kind, tmp_path / "quick")
        assert len(leftovers(tmp_path)) == 1
    assert process.returncode == 0
    assert (tmp_path / ("slow" if kind == "file" else "slow/a")).read_text() == "theirs"
    assert leftovers(tmp_path) == []


def test_a_save_from_another_machine_is_removed_only_after_a_long_silence(tmp_path, monkeypatch):
    with writing("folder", tmp_path / "out") as process:
        process.kill()
    monkeypatch.setattr("socket.gethostname", lambda: "another machine")
    save("folder", tmp_path / "out")
    assert len(leftovers(tmp_path)) == 1
    make_old(tmp_path)
    save("folder", tmp_path / "out")
    assert leftovers(tmp_path) == []


def test_leftovers_without_a_lock_go_once_old_and_a_users_folder_never(tmp_path):
    users, folder, file = (tmp_path / f".staging-{end}" for end in ("area", "a" * 12, "b" * 12))
    for parent in (users, folder):
        parent.mkdir()
        (parent / "a").write_text("half")
    file.write_text("half")
    save("folder", tmp_path / "out")
    assert len(leftovers(tmp_path)) == 3
    make_old(tmp_path)
    save("folder", tmp_path / "out")
    assert leftovers(tmp_path) == [users]


def test_a_file_system_without_locks_is_still_saved_to(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("filelock.FileLock", refuse)
    with staged_folder(tmp_path / "outer", 1) as stage:
        save("folder", tmp_path / "inner")
        (stage / "a").write_text("kept")
    assert (tmp_path / "outer" / "a").read_text() == "kept"
