"""Runs the C tests of tests/api, which need a device or a network namespace."""

import pytest

from bench.lab import BUILD


def run(world, name, config=""):
    process = world.run(["env", f"UDPDK_CONFIG={config}", BUILD / "tests" / name])
    process.finish()
    assert "PASSED" in process.stderr
    return process


def test_linux_itself_meets_the_expectations(world):
    run(world, "linux_test_on_kernel")


@pytest.mark.parametrize("name", ["linux_test", "guest_test"])
def test_on_memif(world, name, mode):
    # Not mode = process: a second start in one process cannot have that.
    _, config = world.config(world.memif, mode="auto" if mode == "process" else mode)
    process = run(world, name, config)
    assert ("is a secondary process" in process.stderr) == (mode == "process")
    assert all(line.startswith("[") for line in process.stdout.splitlines())


@pytest.mark.parametrize("name", ["linux_test", "guest_test"])
def test_on_a_kernel_interface_without_hugepages(world, name, device):
    run(world, name, world.config(device, more="[dpdk]\nhugepages = off")[1])


def test_in_an_eal_that_the_host_started(world):
    run(world, "host_eal_test")


def test_in_a_real_time_thread_on_the_pollers_core(world):
    _, config = world.config("packet:eth0", more="[port0_dst]\nmac_addr = 02:00:00:00:00:02")
    run(world, "real_time_test", config)
