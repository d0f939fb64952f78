"""udpdk-monitor's life, and the changes of policy that it follows."""

import os
import signal

import pytest
from beside import kernels_datagrams
from firewalls import chain, iptables, nft
from frames import PEERS
from policed import DROP_9000, OPEN, SHARED, Echo, assert_dropped, await_refusal, monitor_of
from world import PATIENCE, is_alive

from bench.lab import wait_for
from bench.usage import status_kb

pytestmark = pytest.mark.usefixtures("kernels_address")


def test_changes_are_followed_after_the_program_has_given_up_root(world):
    echo = Echo(world, argument="nobody")
    echo.assert_accelerated(9000)
    nft(world.host, DROP_9000)
    echo.await_path(9000, "kernel")
    assert_dropped(world)
    nft(world.host, "flush ruleset")
    echo.await_path(9000, "udpdk")
    echo.assert_accelerated(9000)

    def count(host):
        return int(host.run("iptables-legacy", "-xvnL", "INPUT", "1").split()[0])

    for port, other in (9001, 9000), (9000, 9001):  # the table's size stays the same
        iptables(world.host, "legacy", f"*filter\n-A INPUT -p udp --dport {port} -j DROP")
        wait_for(lambda p=port, o=other: echo.paths() == {p: "kernel", o: "udpdk"}, "the change")
    assert_dropped(world, count)
    echo.process.kill()
    Echo(world).end()  # clears the files that nobody could not


def test_without_its_monitor_the_kernel_carries_all(world):
    echo = Echo(world)
    assert status_kb(monitor_of(echo.pid), "PPid") != echo.pid  # or wait() would never end
    os.kill(monitor_of(echo.pid), signal.SIGKILL)
    echo.await_path(9001, "kernel")
    nft(world.host, DROP_9000)
    assert_dropped(world)
    assert "udpdk-monitor has ended" in echo.end()


def test_the_monitor_ends_with_the_programs_last_process(world):
    agent = world.agent(**SHARED)
    monitor, child = monitor_of(agent.pid), agent("fork")
    agent.popen.kill()
    agent.popen.wait(PATIENCE)
    members = [member["pid"] for member in agent.stats()["members"]]
    os.kill(child, signal.SIGKILL)
    assert members.count(child) == 1
    wait_for(lambda: not is_alive(monitor), "the monitor to end")


def test_a_second_start_has_a_new_monitor_and_obeys_it(world):
    agent = world.agent(**SHARED)
    first = monitor_of(agent.pid)
    assert agent("restart") == 0
    wait_for(lambda: not is_alive(first), "the first monitor to end")
    fd = agent.socket(9000)
    agent.assert_echoes(fd, world.socket(), b"again", OPEN)
    assert kernels_datagrams(world.host) == (0, 0)
    nft(world.host, chain("output", "udp dport 9 drop"))
    await_refusal(agent, fd, PEERS, 9)
