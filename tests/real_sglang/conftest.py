import pytest

from harness.sglang_rig.watched import watched_life


@pytest.fixture(scope="session")
def life(tmp_path_factory):
    """SGLang is slow to start, so the tests share what was seen of one run."""
    return watched_life(tmp_path_factory.mktemp("sglang"))
