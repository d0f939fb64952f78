"""A program's threads and signal handlers beside its calls."""

import signal
import time
from pathlib import Path

import pytest
from beside import give_the_kernel_our_addresses
from frames import OURS, PEERS
from world import RUN, SANITIZER, assert_echoes

from bench.lab import BUILD, program, wait_for

SINK_PORT = 10002


def test_an_echo_and_a_new_socket_get_through_64_flooding_threads(world, device):
    world.socket(port=SINK_PORT)
    udp = world.socket()
    config = world.config(device, more="[dpdk]\nhugepages = off")[1]
    threads = 4 if SANITIZER == "thread" else 64
    command = [BUILD / "bench/udpdk-busy-echo", 10001, threads, f"{PEERS}:{SINK_PORT}"]
    server = world.run([*RUN, "-c", config, "--", *command])
    server.wait_for_text("listening")  # every thread has sent
    for number in range(200):
        assert_echoes(udp, b"%d" % number, (OURS, 10001))
    assert "socket_us" in server.interrupt()


def run_jumps(world, *command):
    echo = [program("pingpong"), "--kernel", "-f", "pong"]
    world.run(echo, world.peer).wait_for_text("listening")
    process = world.run(command)
    process.finish(60)
    assert "PASSED" in process.stderr


@pytest.mark.parametrize(
    ("spin_us", "command"),
    [
        (200, ["jump_test"]),
        (200, ["jump_test", int(signal.SIGUSR2)]),
        (1_000_000, ["jump_test"]),
        (1_000_000, ["spin_signal_test"]),
    ],
)
def test_signals_in_a_linked_program(world, spin_us, command):
    more = f"[dpdk]\nhugepages = off\n[poller]\nspin_us = {spin_us}"
    config = world.config("xdp:eth0", more=more)[1]
    run_jumps(world, "env", f"UDPDK_CONFIG={config}", BUILD / "tests" / command[0], *command[1:])


@pytest.mark.parametrize("run", [[], [*RUN, "-i", "eth0", "--"]], ids=["kernel", "preload"])
def test_signals_in_an_unmodified_program(world, run):
    give_the_kernel_our_addresses(world)
    run_jumps(world, *run, BUILD / "tests/preload_jump_test")


def wake_ups_of_the_poller(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[2])


def test_an_idle_poller_stops_checking_on_a_blocked_caller(world, device):
    pong = world.pong(device, more="[dpdk]\nhugepages = off")
    udp, poller = world.socket(), pong.stats()["poller"]["pid"]

    def sleeps_long():
        before = wake_ups_of_the_poller(poller)
        time.sleep(0.4)
        return wake_ups_of_the_poller(poller) - before < 10

    for _ in range(2):
        assert_echoes(udp, b"awake", (OURS, 10001))
        wait_for(sleeps_long, "the poller to sleep")
