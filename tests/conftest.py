import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="module", autouse=True)
def quick_garbage_collection():
    """Loading a model collects garbage, and need not search all that has been imported so far."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's cache, or another test's."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("INTERP_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def public_data():
    """Other people's data sets, which are not part of the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("INTERP_PUBLIC_DATA", default))
    if not folder.is_dir():
        pytest.skip("set INTERP_PUBLIC_DATA to a folder with BFCL, When2Call and the like")
    return folder


@pytest.fixture(scope="session", autouse=True)
def fp32_by_default():
    """The tolerances are those of fp32, so on a GPU too a test gets bf16 only by asking for it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torch.cuda.is_bf16_supported", lambda *_, **__: False)
        yield
