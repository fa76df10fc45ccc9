import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import xxhash
from safetensors.torch import save

from interp.errors import InterpError
from interp.storage.shards import Cache, cache_key, cap_in_bytes

ROWS = {
    "two": {"0": torch.tensor([[1.0, 2.0], [3.0, 4.0]]), "tokens": torch.tensor([7, 8])},
    "none": {"0": torch.empty(0, 2), "tokens": torch.empty(0, dtype=torch.long)},
    "one": {"0": torch.tensor([[5.0, 6.0]]), "tokens": torch.tensor([9])},
}


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path)


def write_shard(cache, kind="example", age=0):
    store = cache.store(kind, ROWS)
    store.add(ROWS)
    (shard,) = store.shards
    os.utime(shard, (shard.stat().st_mtime - age,) * 2)
    return shard


def assert_holds_the_rows(store):
    keys = ["one", "two", "none", "one"]
    for column in ("0", "tokens"):
        expected = [ROWS[key][column] for key in keys]
        torch.testing.assert_close(store.read(keys, column), expected, rtol=0, atol=0)


def test_rows_come_back_in_the_order_asked(cache):
    write_shard(cache)
    assert_holds_the_rows(cache.store("example", ROWS))
    assert "one" not in cache.store("another", ROWS)
    in_memory = Cache(None).store("example", ROWS)
    in_memory.add(ROWS)
    assert_holds_the_rows(in_memory)


def test_a_version_1_shard_still_reads(tmp_path):
    stored = Path(__file__).parents[1] / "formats" / "cache-1"
    assert_holds_the_rows(Cache(shutil.copytree(stored, tmp_path / "copy")).store("example", ROWS))


def test_the_same_rows_always_get_the_same_shard_name(cache):
    assert len({write_shard(cache, f"kind{attempt}").name for attempt in range(30)}) == 1


@pytest.mark.parametrize("order", [("format_version", "rows"), ("rows", "format_version")])
def test_a_shard_reads_with_its_metadata_in_either_order(cache, order):
    shard = write_shard(cache)
    content = shard.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    header["__metadata__"] = {key: header["__metadata__"][key] for key in order}
    text = json.dumps(header, separators=(",", ":")).encode().ljust(end - 8)
    content = content[:8] + text + content[end:]
    shard.unlink()
    shard.with_stem(xxhash.xxh3_128_hexdigest(content)).write_bytes(content)
    assert_holds_the_rows(cache.store("example", ROWS))


def test_keys_do_not_drift():
    assert cache_key([1, 2], {"b": None, "a": 0.5}) == "efa2dc413b7b74d20abb625e813c4d4f"


def test_no_cut_or_changed_byte_goes_unnoticed(cache):
    shard = write_shard(cache)
    whole = shard.read_bytes()
    cut = [whole[:index] for index in range(len(whole))]
    changed = [start + bytes([whole[len(start)] ^ 1]) + whole[len(start) + 1 :] for start in cut]
    foreign = [save({"0": torch.ones(1)}, metadata) for metadata in (None, {"rows": "[]"})]
    for content in [*cut, *changed, *foreign]:
        shard.write_bytes(content)
        store = cache.store("example", ROWS)
        assert not any(key in store for key in ROWS)


def test_a_shard_that_cannot_be_read_just_now_is_not_deleted(cache, monkeypatch):
    shard = write_shard(cache)

    def fail(_):
        raise OSError("Too many open files")

    monkeypatch.setattr(Path, "read_bytes", fail)
    assert "one" not in cache.store("example", ROWS)
    assert shard.exists()


def test_a_shard_removed_during_a_run_is_explained(cache):
    shard, store = write_shard(cache), cache.store("example", ROWS)
    shard.unlink()
    with pytest.raises(InterpError, match="Run the same command again"):
        store.read(["one"], "0")


def test_a_file_in_place_of_the_folder_is_explained(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InterpError, match="Cannot write to the cache"):
        write_shard(Cache(tmp_path / "file"))


def test_the_least_recently_used_go_first(cache):
    oldest, old, new = (
        write_shard(cache, kind, age) for kind, age in (("a", 30), ("b", 20), ("c", 10))
    )
    cache.store("a", ROWS)
    size = new.stat().st_size
    assert cache.prune(2 * size) == size
    assert [shard.exists() for shard in (oldest, old, new)] == [True, False, True]


def test_pruning_spares_open_stores_fresh_writes_and_other_files(cache):
    shard, store = write_shard(cache), cache.store("example", ROWS)
    fresh, abandoned, other = (
        shard.with_name(name) for name in ("a.partial", "b.partial", "model.safetensors")
    )
    for path in (fresh, abandoned, other):
        path.write_text("x")
    os.utime(abandoned, (0, 0))
    cache.prune(0)
    assert set(shard.parent.iterdir()) == {shard, fresh, other}
    assert_holds_the_rows(store)


def test_reserving_makes_room_under_the_cap_or_refuses(cache, monkeypatch):
    old, new = write_shard(cache, "a", age=10), write_shard(cache, "b")
    size = new.stat().st_size
    monkeypatch.setenv("INTERP_CACHE_GB", str(2.5 * size / 1e9))
    with pytest.raises(InterpError, match=r"above the cap.*ask for less"):
        cache.reserve(3 * size, to_shrink="ask for less")
    assert old.exists()
    cache.reserve(size, to_shrink="ask for less")
    assert (old.exists(), new.exists()) == (False, True)


def test_a_job_larger_than_the_free_disk_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(InterpError, match=r"1\.00 GB free"):
        Cache(tmp_path / "not" / "yet").reserve(2 * 10**9, to_shrink="ask for less")


@pytest.mark.parametrize("setting", ["lots", "nan", "inf", "-1"])
def test_a_senseless_cap_is_named(setting, monkeypatch):
    monkeypatch.setenv("INTERP_CACHE_GB", setting)
    with pytest.raises(InterpError, match="INTERP_CACHE_GB"):
        cap_in_bytes()
