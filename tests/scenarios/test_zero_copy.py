"""Zero copy: runs tests/api/zero_copy_test.c, and counts the pool afterwards."""

import signal

import pytest
from beside import give_the_kernel_our_addresses
from frames import PEERS
from test_api import kernel_echo
from world import Instance

from bench.lab import BUILD


def passes(world, name, config):
    process = world.run(["env", f"UDPDK_CONFIG={config}", BUILD / "tests/zero_copy_test"])
    process.wait_for_text("all returned")
    if name:
        Instance(name, process.pid).await_full_pool()
    process.popen.send_signal(signal.SIGUSR1)
    process.finish()
    return process.stderr.count("PASSED") == 2


def test_with_a_poller_process(world):
    world.pong(world.memif, address=PEERS)
    assert passes(world, *world.config(world.memif))


@pytest.mark.tsan
def test_with_linux_as_the_peer(world, device):
    kernel_echo(world)
    assert passes(world, *world.config(device))


def test_on_an_interface_shared_with_linux(world):
    give_the_kernel_our_addresses(world)
    kernel_echo(world)
    assert passes(world, *world.config("xdp:eth0", address=None))
