import pytest

from tests.training.waverer import save_waverer


@pytest.fixture(scope="session")
def waverer(tmp_path_factory):
    return save_waverer(tmp_path_factory.mktemp("waverer"))
