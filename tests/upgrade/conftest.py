import pytest

from tests.upgrade.released import unpack_release


@pytest.fixture(scope="session")
def released_env(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release"))
