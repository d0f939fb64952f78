"""Runs the C tests of tests/api, which need a device or a network namespace."""

import pytest
from beside import give_the_kernel_our_addresses, kernels_datagrams, paths_of
from frames import PEERS
from peers import config_without_port
from world import RUN

from bench.lab import BUILD, program


def run(world, name, config=""):
    process = world.run(["env", f"UDPDK_CONFIG={config}", BUILD / "tests" / name])
    process.finish()
    assert "PASSED" in process.stderr
    return process


def kernel_echo(world):
    world.run([program("pingpong"), "--kernel", "-f", "pong"], world.peer).wait_for_text(
        "listening"
    )


@pytest.mark.tsan
def test_guest_on_memif(world, mode):
    # Not mode = process: a second start in one process cannot have that.
    _, config = world.config(world.memif, mode="auto" if mode == "process" else mode)
    process = run(world, "guest_test", config)
    assert ("is a secondary process" in process.stderr) == (mode == "process")
    assert all(line.startswith("[") for line in process.stdout.splitlines())


def test_the_log_and_the_counters(world):
    assert "udpdk:" not in run(world, "observe_test", world.config(world.memif)[1]).stderr


def test_guest_on_a_kernel_interface_without_hugepages(world, device):
    run(world, "guest_test", world.config(device, more="[dpdk]\nhugepages = off")[1])


@pytest.mark.parametrize("name", ["threads_test", "waiting_test"])
def test_with_a_poller_process(world, name):
    world.pong(world.memif, address=PEERS)
    run(world, name, world.config(world.memif, mode="process")[1])


@pytest.mark.parametrize("name", ["threads_test", "waiting_test"])
def test_with_linux_as_the_peer(world, name, device):
    kernel_echo(world)
    run(world, name, world.config(device, more="[dpdk]\nhugepages = off")[1])


@pytest.mark.tsan
def test_with_a_port_that_takes_nothing(world):
    run(world, "full_port_test", world.config(world.memif, mode="thread")[1])


@pytest.mark.parametrize("order", ["before", "after"])
def test_beside_an_eal_of_the_programs_own(world, order):
    kernel_echo(world)
    config = f"UDPDK_CONFIG={world.config('xdp:eth0')[1]}"
    process = world.run(["env", config, BUILD / "tests/host_eal_test", order])
    process.finish()
    assert "PASSED" in process.stderr


@pytest.mark.parametrize("call", ["recv", "poll", "epoll_wait"])
def test_a_signal_while_a_client_yields_to_the_poller(world, call):
    config = f"UDPDK_CONFIG={world.daemon(world.memif).path}"
    process = world.run(["env", config, BUILD / "tests/client_signal_test", call])
    process.finish()
    assert "PASSED" in process.stderr


def run_in_real_time(world, more=""):
    world.peer.run("sh", "-c", "echo 0 >/proc/sys/net/ipv4/icmp_ratemask")
    kernel_echo(world)
    more += "\n[port0_dst]\nmac_addr = 02:00:00:00:00:02"
    run(world, "real_time_test", world.config("packet:eth0", more=more)[1])


def test_in_a_real_time_thread_on_the_pollers_core(world):
    run_in_real_time(world)


@pytest.mark.parametrize("name", ["threads_test", "waiting_test"])
def test_on_an_interface_shared_with_linux(world, name):
    give_the_kernel_our_addresses(world)
    kernel_echo(world)
    run(world, name, world.config("xdp:eth0", address=None, more="[dpdk]\nhugepages = off")[1])


@pytest.mark.parametrize("name", ["calls", "fork"])
def test_under_the_preload(world, name):
    give_the_kernel_our_addresses(world)
    kernel_echo(world)
    process = world.run([*RUN, "-i", "eth0", BUILD / f"tests/preload_{name}_test"])
    process.finish()
    assert "PASSED" in process.stderr
    # The test can tell how an echo has come, but not how it was asked for.
    assert name == "fork" or paths_of(process)[1][1] == 4


def test_a_reader_that_bypasses_the_preload_misses_nothing(world, monkeypatch):
    give_the_kernel_our_addresses(world)
    kernel_echo(world)
    test = BUILD / "tests/preload_handover_test"
    oracle = world.run([test])
    oracle.finish()
    if "SKIPPED" not in oracle.stdout:
        world.run([*RUN, "-i", "eth0", test]).finish()
        monkeypatch.setenv("RING_BY_SYSCALL", "1")
        world.run([*RUN, "-i", "eth0", test, "by_io_uring"]).finish()


@pytest.mark.tsan
def test_threads_with_a_same_host_peer(world):
    give_the_kernel_our_addresses(world)
    config = config_without_port(world)
    echo = world.run([program("pingpong"), "-c", config, "-f", "pong"], world.peer)
    echo.wait_for_text("listening")
    run(world, "threads_test", config)
    assert kernels_datagrams(world.host)[0] < 48000  # it gets over 72,000 echoes
    echo.interrupt()
