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
    reasons = [str(report.longrepr) for report in reporter.stats.get("skipped", [])]
    if exitstatus == 0 and reasons:
        is_needed = os.environ.get("CI") and not all("optional:" in each for each in reasons)
        session.exitstatus = 1 if is_needed else SKIPPED
