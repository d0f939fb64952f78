import os

import pytest
from world import World

SKIPPED = 77  # tells ctest


@pytest.fixture
def world(tmp_path_factory):
    """Two hosts on a veth pair. Afterwards: every pool is full, and no file is left."""
    world = World(tmp_path_factory.mktemp("w"))
    try:
        yield world
        world.finish()
    finally:
        world.close()


@pytest.fixture(params=["xdp", "packet"])
def device(request):
    return f"{request.param}:eth0"


@pytest.fixture(params=["process", "thread"])
def mode(request):
    return request.param


def pytest_sessionfinish(session, exitstatus):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if exitstatus == 0 and reporter.stats.get("skipped"):
        session.exitstatus = 1 if os.environ.get("CI") else SKIPPED
