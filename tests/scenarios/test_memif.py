"""Two instances on shared memory, with the poller as a process and as a thread."""

import errno
import os
import signal
import socket
from pathlib import Path

import pytest
from frames import OURS, PEERS
from world import SANITIZED, stop

from bench.lab import wait_for


def linked_pair(world, mode):
    sender = world.agent(world.memif, mode=mode, address=PEERS)
    receiver = world.agent(world.memif, mode=mode)
    out, into = sender.socket(), receiver.socket(7, buffer=4 << 20)
    assert sender("send", out, OURS, 7, 4, 1) == (1, 0)
    assert receiver("receive", into) == (4, 0)
    return sender, out, receiver, into


def await_queued(agent, count):
    def queued():
        return next(s["rx_queued"] for s in agent.stats()["sockets"] if s["port"] == 7)

    wait_for(lambda: queued() == count, f"{count} datagrams")


@pytest.mark.parametrize("size", [8, 1472, 65507])
def test_ping_pong(world, mode, size):
    pong = world.pong(world.memif, mode=mode)
    result = world.ping(f"-n 1000 -s {size}", world.memif, mode=mode)
    assert (result["received"], result["lost"]) == (1000, 0)
    assert pong.drops() == {}


@pytest.mark.parametrize("reconnected", [False, True])
def test_the_poller_is_a_secondary_process_and_does_the_work(world, reconnected):
    sender, out, receiver, into = linked_pair(world, "process")
    if reconnected:
        sender.stop()
        sender = world.agent(world.memif, address=PEERS)
        out = sender.socket()
        assert sender("send", out, OURS, 7, 4, 1) == (1, 0)
        assert receiver("receive", into) == (4, 0)
    poller = receiver.stats()["poller"]["pid"]
    assert poller != receiver.pid
    assert b"\0--proc-type=secondary\0" in Path(f"/proc/{poller}/cmdline").read_bytes()
    assert "/run/hugepages/udpdk-" + receiver.name in Path(f"/proc/{poller}/maps").read_text()

    # With the whole application stopped, only another process can empty a ring of 1,024.
    stop(receiver.pid)
    try:
        assert sender("send", out, OURS, 7, 4, 3000) == (3000, 0)
    finally:
        os.kill(receiver.pid, signal.SIGCONT)
    await_queued(receiver, 3000)


def test_a_burst_followed_by_a_long_sleep_leaves_nothing_unsent(world, mode):
    sender, out, receiver, _ = linked_pair(world, mode)
    total = 0
    for count in 5, 31, 45, 1000:
        assert sender("send", out, OURS, 7, 4, count) == (count, 0)
        total += count
        await_queued(receiver, total)


def test_a_blocking_send_waits_for_room(world, mode):
    receiver = world.agent(world.memif, mode="thread")  # so that one signal stops it all
    sender = world.agent(world.memif, mode=mode, address=PEERS)
    out, into = sender.socket(), receiver.socket(7, timeout=0.1, buffer=4 << 20)
    receiver.socket(8)
    assert sender("send", out, OURS, 8, 4, 1) == (1, 0)
    wait_for(lambda: any(s["rx_queued"] for s in receiver.stats()["sockets"]), "the link and ARP")

    stop(receiver.pid)
    try:
        sender.tell("send", out, OURS, 7, 4, 3000)
        wait_for(lambda: sender.stats()["sockets"][0]["tx_queued"] > 400, "a full send buffer")
    finally:
        os.kill(receiver.pid, signal.SIGCONT)
    assert sender.answer() == (3000, 0)
    await_queued(receiver, 3000)
    assert receiver("count", into) == 3000


def test_a_send_timeout_and_a_close_lose_nothing_that_was_accepted(world, mode):
    sender = world.agent(world.memif, mode=mode, address=PEERS)
    out = sender.socket()
    assert sender("set", out, socket.SO_SNDBUF, 10000) == 0
    assert sender("set", out, socket.SO_SNDTIMEO, 20000) == 0
    assert sender("send", out, OURS, 7, 480, 1000) == (20, errno.EAGAIN)
    assert sender("close", out) == 0

    receiver = world.agent(world.memif, mode=mode)
    wait_for(lambda: receiver.drops() == {"no_socket": 20}, "the 20 datagrams")


def test_a_peers_last_datagrams_arrive(world, mode):
    sender, out, receiver, _ = linked_pair(world, mode)
    sender.tell("send", out, OURS, 7, 4, 1000)
    sender.popen.stdin.close()
    assert sender.popen.wait() == 0
    await_queued(receiver, 1000)


@pytest.mark.parametrize("survivor_serves", [True, False])
def test_a_peer_that_ends_under_traffic_harms_nobody(world, mode, survivor_serves):
    def new_peer():
        return world.app("pktgen", f"-f send -p {OURS}", world.memif, mode=mode, address=PEERS)

    def echoed():
        return survivor.stats()["ports"][0]["tx_packets"]

    peer = None if survivor_serves else new_peer()
    if peer:
        peer.process.wait_for_text("the poller is")
    survivor = world.pong(world.memif, mode=mode)
    core = {min(os.sched_getaffinity(0))}
    for task in Path(f"/proc/{survivor.pid}/task").iterdir():
        os.sched_setaffinity(int(task.name), core)  # DPDK's race is likeliest on one core

    for ending in [signal.SIGKILL, signal.SIGINT] * (1 if SANITIZED else 3):
        peer, enough = peer or new_peer(), echoed() + 5000
        wait_for(lambda enough=enough: echoed() > enough, "traffic")
        peer.popen.send_signal(ending)
        peer.popen.wait()
        peer = None
        survivor.await_link("down")

    result = world.ping("-n 1000", world.memif, mode=mode)
    assert (result["received"], result["late"]) == (1000, 0)
    assert survivor.stats()["poller"]["mode"] == mode


def test_two_sides_that_start_together_find_each_other(world):
    world.app("pingpong", "-f pong", world.memif)
    # The first pings may reach the other side before it has bound its socket.
    assert world.ping("-w 20 -t 200 -n 10", world.memif)["received"] > 0


def test_a_third_side_does_not_disturb_the_link(world):
    sender, out, receiver, into = linked_pair(world, "auto")
    third = world.agent(world.memif, address="192.0.2.3")
    assert sender("send", out, OURS, 7, 4, 1) == (1, 0)
    assert receiver("receive", into) == (4, 0)
    assert third.stats()["ports"][0]["link"] != "up"


def test_dpdk_device_strings(world, mode):
    world.pong("net_memif0,role=server,id=3,socket=/abstract", mode=mode)
    assert world.ping("-n 10", "net_memif0,id=3,socket=/abstract", mode=mode)["received"] == 10


def test_a_poller_with_a_core_of_its_own(world, mode):
    first, *_, last = sorted(os.sched_getaffinity(0)) * 2
    cores = f"[dpdk]\nlcores_primary = {first}\nlcores_secondary = {last}\nn_mem_channels = 2"
    pong = world.pong(world.memif, mode=mode, more=cores)
    assert world.ping("-n 100", world.memif)["received"] == 100
    assert os.sched_getaffinity(pong.pid) == {first}
    tasks = Path(f"/proc/{pong.stats()['poller']['pid']}/task").iterdir()
    poller = min(int(t.name) for t in tasks if (t / "comm").read_text() == "udpdk-poller\n")
    assert os.sched_getaffinity(poller) == {last}
