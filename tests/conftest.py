import contextlib

import pytest
from hypothesis import settings

from harness.real.servers import Scripted, sidecar_process
from harness.rig.shared import running_rig

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    """Starts a scripted server, which stands in for an engine or a collector."""
    return lambda *arguments, **options: stack.enter_context(Scripted(*arguments, **options))


@pytest.fixture
def start_sidecar(stack, tmp_path):
    return lambda *flags, **more: stack.enter_context(sidecar_process(tmp_path, *flags, **more))


@pytest.fixture
def save(tmp_path):
    def save(content, name="file"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    """For tests marked `vllm`. Each leaves the engine idle and ready."""
    with running_rig(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture
def rig_to_end(rig):
    """For the one test that kills the rig's engine, which therefore runs last."""
    return rig


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "rig_to_end" in item.fixturenames)
