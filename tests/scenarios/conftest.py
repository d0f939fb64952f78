import os
import re
import shutil
import subprocess
import tempfile

import pytest
from beside import give_the_kernel_our_addresses
from frames import OURS
from peers import Network
from world import World, drivers_folder

from bench.lab import LAB

SKIPPED = 77  # tells ctest
DRIVERS = "bus_pci bus_vdev mempool_ring net_af_xdp net_memif net_null net_pcap net_tap"
DRIVERS += " net_vhost net_virtio"


@pytest.fixture(scope="module", autouse=True)
def few_drivers(request):
    """Loading every driver is half of the work of a start. The mount is the lab's alone."""
    if LAB != "root" or request.node.get_closest_marker("every_driver"):
        yield
        return
    folder = drivers_folder()
    with tempfile.TemporaryDirectory(dir="/run") as few:
        for name in DRIVERS.split():
            for path in folder.glob(f"librte_{name}.so*"):
                shutil.copy(path, few, follow_symlinks=False)
        os.chmod(few, 0o755)  # for a daemon that is no longer root
        subprocess.run(["mount", "--bind", few, folder], check=True)
        yield
        subprocess.run(["umount", "--lazy", folder], check=True)


def skip_with_cmocka(processes):
    """A case gives its reason in the last line that it prints."""
    pattern = r"^(.*)\n\[  SKIPPED \] (\w+)$"
    found = [each for p in processes for each in re.findall(pattern, p.stdout, re.MULTILINE)]
    if found:
        pytest.skip("; ".join(f"{name}: {reason}" for reason, name in found))


@pytest.fixture
def world(tmp_path_factory):
    """Two hosts on a veth pair. Afterwards: every pool is full, and no file is left."""
    world = World(tmp_path_factory.mktemp("w"))
    try:
        yield world
        world.finish()
        skip_with_cmocka(world.processes)
    finally:
        world.close()


@pytest.fixture
def kernels_address(world):
    """The host's kernel has our address, and the two hosts have resolved each other."""
    give_the_kernel_our_addresses(world)
    world.peer.run("ping", "-n", "-c1", "-W20", OURS)


@pytest.fixture
def net(world):
    return Network(world)


@pytest.fixture(params=["xdp", "packet"])
def device(request):
    return f"{request.param}:eth0"


@pytest.fixture(params=[pytest.param("process", marks=pytest.mark.poller_process), "thread"])
def mode(request):
    return request.param


def pytest_sessionfinish(session, exitstatus):
    """scripts/test collects these lines."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    for report in (skipped := reporter.stats.get("skipped", [])):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        reporter.write_line(f"\nskipped: {report.nodeid.partition('::')[2]}: {reason}")
    if exitstatus == 0 and skipped:
        session.exitstatus = SKIPPED
