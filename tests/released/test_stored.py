"""Files that a release wrote still mean the same, and the same work still has the same keys."""

import pytest

from tests.released import observe


def assert_same(now, recorded, place=""):
    """Key order and types count. A float may differ in its last digits, as between CPUs."""
    assert type(now) is type(recorded), place
    if isinstance(recorded, dict):
        assert list(now) == list(recorded), place
        for key, value in recorded.items():
            assert_same(now[key], value, f"{place}/{key}")
    elif isinstance(recorded, list):
        assert len(now) == len(recorded), place
        for index, value in enumerate(recorded):
            assert_same(now[index], value, f"{place}/{index}")
    elif isinstance(recorded, float):
        assert now == pytest.approx(recorded, rel=1e-9, abs=1e-12), place
    else:
        assert now == recorded, place


@pytest.mark.parametrize("name", observe.result_folders())
def test_a_stored_result_reads_as_it_did(name):
    assert_same(observe.stored_result(name), observe.read_record(f"results/{name}.json.gz"))


def test_no_recorded_result_has_lost_its_folder():
    recorded = {path.name.removesuffix(".json.gz") for path in observe.RECORDS.glob("results/*")}
    assert recorded == set(observe.result_folders())


@pytest.mark.parametrize("to", observe.EXPORTS)
@pytest.mark.parametrize("name", observe.PATCHES)
def test_a_stored_patch_exports_the_same_values(name, to, tmp_path):
    recorded = observe.read_record(f"exports/{name}.json.gz")[to]
    assert observe.exported(name, to, tmp_path) == recorded


def test_serialised_dataclasses_keep_their_fields():
    now = observe.stored_fields()
    for name, fields in observe.read_record("stored_fields.json").items():
        assert [field for field in now[name] if field in fields] == fields, name


@pytest.mark.parametrize(("line", "folder"), observe.read_record("run_folders.json").items())
def test_a_command_names_the_same_run_folder(line, folder, tmp_path):
    assert observe.default_folder(line, tmp_path) == folder


def test_replies_and_activations_keep_their_cache_keys(tmp_path):
    assert observe.cache_keys(tmp_path) == observe.read_record("cache_keys.json")
