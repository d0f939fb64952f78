"""What goes wrong while an instance runs, and how it goes on."""

import errno
import os
import signal
import socket
import time

import faults
import pytest
from frames import OURS, PEERS
from world import SANITIZED, assert_echoes, stop

from bench.lab import BUILD, wait_for


def with_a_spinning_poller(world):
    """It holds the lock for much of the time. The agent is blocked in a receive."""
    core = max(os.sched_getaffinity(0))
    agent = world.agent(world.memif, mode="process", more=f"[dpdk]\nlcores_secondary = {core}")
    peer = world.agent(world.memif, address=PEERS, mode="thread")
    fd, out, poller = agent.socket(7), peer.socket(), agent.stats()["poller"]["pid"]
    agent.await_link("up")
    agent.tell("receive", fd)

    def assert_goes_on():
        assert peer("send", out, OURS, 7, 10, 1) == (1, 0)
        assert agent.answer() == (10, 0)
        assert agent("close", agent.socket(8)) == 0

    return agent, fd, poller, assert_goes_on


@pytest.mark.parametrize(
    "is_killed, in_the_lock", [(True, False), (True, True), (False, True)], ids=str
)
def test_a_lost_poller_is_replaced(world, is_killed, in_the_lock):
    agent, _, poller, assert_goes_on = with_a_spinning_poller(world)
    with faults.held(poller, in_the_lock):
        if is_killed:
            os.kill(poller, signal.SIGKILL)
        faults.await_next_poller(agent, poller)
    assert_goes_on()


def test_a_poller_that_is_killed_while_it_starts_is_replaced_too(world):
    agent, _, poller, assert_goes_on = with_a_spinning_poller(world)
    os.kill(poller, signal.SIGKILL)
    poller = wait_for(lambda: faults.mapping_poller(agent.pid, but=poller), "the next poller")
    os.kill(poller, signal.SIGKILL)
    faults.await_next_poller(agent, poller)
    assert_goes_on()
    for port in range(100, 120):  # DPDK's heap grows, for which it needs its locks
        agent.socket(port, buffer=1 << 30)


@pytest.mark.parametrize("in_the_lock", [True, False])
def test_a_poller_stopped_by_a_signal_is_continued(world, in_the_lock):
    agent, _, poller, assert_goes_on = with_a_spinning_poller(world)
    faults.stop(poller, in_the_lock)
    assert_goes_on()
    wait_for(lambda: not faults.is_stopped(poller), "the poller to go on")
    assert agent.stats()["poller"]["pid"] == poller


def test_a_loop_that_hangs_is_noticed_though_its_process_lives(world):
    agent, _, poller, assert_goes_on = with_a_spinning_poller(world)
    with faults.held(poller, in_the_lock=True, threads=[poller]):
        faults.await_next_poller(agent, poller)
    assert_goes_on()


def test_stopping_the_whole_instance_is_no_fault(world):
    agent, _, poller, assert_goes_on = with_a_spinning_poller(world)
    stop(agent.pid)
    wait_for(lambda: faults.is_stopped(agent.pid), "the application to stop")
    with faults.held(poller, in_the_lock=False):
        time.sleep(1.2)
    os.kill(agent.pid, signal.SIGCONT)
    assert_goes_on()
    assert agent.stats()["poller"]["pid"] == poller


@pytest.mark.parametrize("whose", ["host", "peer"])
def test_traffic_resumes_when_the_link_is_back(world, device, whose):
    pong, udp = world.pong(device), world.socket()
    for _ in range(2):
        assert_echoes(udp, b"hello")
        getattr(world, whose).ip("link set eth0 down")
        pong.await_link("down")
        getattr(world, whose).ip("link set eth0 up")
        pong.await_link("up")
    assert_echoes(udp, b"hello")


def test_a_peer_whose_mac_changes_is_followed(world, device):
    world.pong(device)
    udp = world.socket()
    for last in 3, 4:
        assert_echoes(udp, b"hello")
        world.peer.ip(f"link set eth0 address 02:00:00:00:00:0{last}")
    assert_echoes(udp, b"hello")


def test_traffic_resumes_after_the_pool_was_empty(world, device):
    agent, udp = world.agent(device), world.socket()
    fd = agent.socket(7, timeout=0.05)
    assert agent("set", fd, socket.SO_SNDTIMEO, 10000) == 0
    agent.assert_echoes(agent.socket(6), udp, b"hello", (OURS, 6))
    agent.await_full_pool()  # the port has refilled its ring, so the engine is idle
    agent("hoard")
    assert agent.stats()["buffers"]["free"] == 0
    assert agent("send", fd, PEERS, 9, 10, 1) == (0, errno.EAGAIN)
    for _ in range(5000):
        udp.sendto(b"late, or lost", (OURS, 9))
    assert agent("receive", fd)[0] == -errno.EAGAIN
    assert agent("unhoard") > 10000
    wait_for(lambda: agent.drops().get("no_socket"), "what had waited")
    agent.assert_echoes(agent.socket(8), udp, bytes(60000), (OURS, 8))


@pytest.mark.parametrize("kind", faults.FLOODS)
def test_a_flood_from_forged_sources_leaves_a_socket_served(world, kind):
    pong = world.pong("xdp:eth0", more="route = 192.0.0.0/16")
    wire, frames = world.wire(), faults.flood(kind, 12000, is_forged=kind != "fragments")
    assert_echoes(world.socket(), b"hello")
    memory = pong.memory_kb()
    for start in range(0, len(frames), 500):
        for frame in frames[start : start + 500]:
            wire.send(frame)
        # From a host that udpdk has never heard of, since the frame is not the kernel's.
        newcomer = f"192.0.2.{10 + start // 500}"
        world.peer.ip(f"address add {newcomer}/32 dev eth0")
        assert_echoes(world.socket(newcomer), bytes(3000))
        buffers = pong.stats()["buffers"]
        assert buffers["free_at_start"] - buffers["free"] <= 2048 + 500
    assert pong.stats()["ports"][0]["rx_packets"] > len(frames)
    assert SANITIZED or pong.memory_kb() < memory + 1024


@pytest.mark.parametrize("survivor_serves", [True, False])
def test_a_memif_peer_restarts_a_hundred_times_under_traffic(world, survivor_serves):
    def restarter():
        _, config = world.config(
            f"net_memif0,role={'client' if survivor_serves else 'server'},socket=/link",
            address=PEERS,
            mode="thread",
        )
        return world.run([BUILD / "tests/restarter", 10 if SANITIZED else 100, "-c", config])

    role = "server" if survivor_serves else "client"
    survivor = world.soak_peer(f"net_memif0,role={role},socket=/link", mode="process")
    assert survivor("send", 1472, 0) == 0
    descriptors = survivor.descriptors()
    restarter().finish()
    survivor("pause")
    received, *wrongs = survivor("tally")
    assert received >= (10 if SANITIZED else 100) and wrongs == [0, 0, 0]
    assert survivor.descriptors() < descriptors + 10
    assert survivor.stats()["poller"]["mode"] == "process"
    survivor.await_link("down")
    survivor.end()


# As a server, DPDK's memif driver keeps a socket open at each close.
@pytest.mark.parametrize("kind", ["net_memif0,role=client,socket=/link", "xdp:eth0", "packet:eth0"])
def test_a_start_that_fails_at_any_step_leaves_nothing(world, kind):
    _, config = world.config(kind)
    process = world.run([BUILD / "tests/failing_start", config])
    assert process.finish()["failures"] >= 15
    assert "xdp" not in world.host.ip("link show eth0")


def test_a_start_that_fails_with_its_poller_running_leaves_nothing(world):
    _, config = world.config(world.memif, mode="process")
    process = world.run(
        [BUILD / "tests/failing_start", config, "pthread_create", "posix_spawn", "socketpair"]
    )
    assert process.finish()["failures"] >= 5


def test_the_limits_on_groups_and_sources(world):
    agent = world.agent("packet:eth0")
    join, join_source = 42, 46
    fd = agent.socket(7)
    joins = [agent("group", fd, join_source, "232.1.1.1", f"10.0.0.{n}") for n in range(1, 66)]
    assert joins == [0] * 64 + [-errno.ENOBUFS]
    joins = [agent("group", fd, join, f"239.1.{n // 256}.{n % 256}") for n in range(512)]
    assert joins == [0] * 511 + [-errno.ENOBUFS]
