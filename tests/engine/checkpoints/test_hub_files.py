"""A mirror that serves a model's files and cannot list them."""

import shutil

import httpx
import pytest
from huggingface_hub import errors as hub_errors

from interp import InterpError, load_model
from tests.engine.tiny import tiny_model

COMMIT = "c0ffee"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The folder that it serves, and the snapshot into which files are fetched."""
    served, snapshot = tmp_path / "served", tmp_path / COMMIT
    snapshot.mkdir()
    network, tokenizer = tiny_model()
    network.save_pretrained(served, max_shard_size="60KB")
    tokenizer.save_pretrained(served)

    def download(repository, name, revision):
        assert revision == COMMIT or name.endswith("config.json")
        if not (served / name).exists():
            raise hub_errors.LocalEntryNotFoundError(name)
        return shutil.copy(served / name, snapshot)

    monkeypatch.setattr("interp.engine.checkpoints.hub_files.hf_hub_download", download)
    return served, snapshot


def listing_fails(status):
    def fail(*_, **__):
        response = httpx.Response(status, request=httpx.Request("GET", "https://huggingface.co"))
        raise hub_errors.HfHubHTTPError("no listing", response=response)

    return fail


@pytest.mark.parametrize("status", [404, 500])
def test_a_model_loads_when_the_listing_fails(mirror, monkeypatch, status):
    monkeypatch.setattr(
        "interp.engine.checkpoints.resolve.snapshot_download", listing_fails(status)
    )
    model = load_model("someone/model", cache=False)
    assert model.revision == COMMIT
    assert model.runtime.weights_hash() == load_model(mirror[0]).runtime.weights_hash()


@pytest.mark.parametrize("lost", ["model-00002*", "tokenizer.json", "chat_template.jinja"])
def test_a_partial_snapshot_is_completed(mirror, monkeypatch, lost):
    served, snapshot = mirror
    shutil.copytree(served, snapshot, dirs_exist_ok=True)
    next(snapshot.glob(lost)).unlink()
    monkeypatch.setattr(
        "interp.engine.checkpoints.resolve.snapshot_download", lambda *_, **__: snapshot
    )
    assert load_model("someone/model").template.text == load_model(served).template.text


def test_a_shard_that_cannot_be_fetched_is_a_failed_download(mirror, monkeypatch):
    next(mirror[0].glob("model-00002*")).unlink()
    monkeypatch.setattr("interp.engine.checkpoints.resolve.snapshot_download", listing_fails(500))
    with pytest.raises(InterpError, match="the download failed"):
        load_model("someone/model")
