"""Several processes in one instance."""

import errno
import os
import random
import signal
import time
from pathlib import Path

import pytest
from frames import OURS, PEERS
from test_api import run
from test_start_errors import refusal
from test_zero_copy import passes
from world import SANITIZED, Agent

from bench.lab import BUILD, program, wait_for


def start_owner(world, more=""):
    first = world.agent(world.memif, mode="process", more=more)
    first.config = world.folder / f"{first.name}.ini"
    return first


def join(world, first):
    member = Agent(first.name, [*world.host.prefix, BUILD / "tests/agent", "-c", first.config])
    world.stack.callback(member.popen.wait)
    world.stack.callback(member.popen.kill)
    return member


def linked_peer(world, first, more=""):
    peer = world.agent(world.memif, mode="thread", address=PEERS, more=more)
    first.await_link("up")
    return peer


def await_members(first, *others):
    pids = sorted(member.pid for member in (first, *others))
    wait_for(lambda: sorted(each["pid"] for each in first.stats()["members"]) == pids, "members")


def assert_reached(peer, out, member, fd, port, size=100, count=50):
    assert peer("send", out, OURS, port, size, count) == (count, 0)
    assert [member("receive", fd) for _ in range(count)] == [(size, i) for i in range(count)]


@pytest.mark.parametrize("queues", ["", "queues = 2"])
def test_each_member_has_its_own_ports(world, queues):
    first = start_owner(world, queues)
    peer = linked_peer(world, first, queues)
    members = {7: first, 8: join(world, first), 9: join(world, first)}
    fds = {port: member.socket(port) for port, member in members.items()}
    out = peer.socket(5, buffer=4 << 20)

    assert members[8]("socket", 7) == first("socket", 9) == -errno.EADDRINUSE
    for port, member in members.items():
        assert_reached(peer, out, member, fds[port], port)
        assert_reached(peer, out, member, fds[port], port, size=60000, count=2)
        assert member("send", fds[port], PEERS, 5, 4, 2000) == (2000, 0)
        assert [peer("receive", out) for _ in range(2000)] == [(4, i) for i in range(2000)]
    assert_reached(members[8], fds[8], members[9], fds[9], 9)
    assert_reached(members[9], fds[9], first, fds[7], 7)
    listed = {each["port"]: (each["pid"], each["fd"]) for each in first.stats()["sockets"]}
    assert all(listed[port] == (member.pid, fds[port]) for port, member in members.items())
    leave(first, members[8], members[9])


@pytest.mark.parametrize("device", ["packet:eth0", "xdp:eth0"])
@pytest.mark.parametrize("hugepages", ["off", "auto"])
def test_a_client_joins_on_any_port_and_memory(world, device, hugepages):
    first = world.agent(device, more=f"[dpdk]\nhugepages = {hugepages}")
    first.config = world.folder / f"{first.name}.ini"
    member = join(world, first)
    fd = member.socket(8)
    member.assert_echoes(fd, world.socket(), bytes(100), (OURS, 8))
    leave(first, member)


def leave(first, *others):
    for member in others:
        member.popen.stdin.close()
        assert member.popen.wait() == 0
    await_members(first)


@pytest.mark.parametrize("name", ["threads_test", "waiting_test"])
def test_a_client_waits_as_the_owner_does(world, name):
    first = start_owner(world)
    world.pong(world.memif, address=PEERS, mode="thread")
    assert "joined the instance as a client" in run(world, name, first.config).stderr
    await_members(first)


def test_a_client_uses_zero_copy(world):
    first = start_owner(world)
    world.pong(world.memif, address=PEERS, mode="thread")
    assert passes(world, None, first.config)
    await_members(first)


def test_a_killed_members_sockets_and_buffers_come_back(world):
    first = start_owner(world)
    peer = linked_peer(world, first)
    victim = join(world, first)
    victim.socket(8, buffer=1 << 20)
    assert peer("send", peer.socket(), OURS, 8, 5000, 100) == (100, 0)
    wait_for(lambda: first.stats()["sockets"][0]["rx_queued"] == 100, "the datagrams")
    victim.tell("receive", victim.socket(9))
    victim.popen.kill()

    await_members(first)
    first.await_full_pool()
    assert first.stats()["sockets"] == []
    assert first.socket(8) and first.socket(9)


def test_what_a_killed_member_has_sent_still_leaves(world):
    first = start_owner(world)
    victim = join(world, first)
    assert victim("send", victim.socket(), PEERS, 7, 3000, 40) == (40, 0)
    victim.popen.kill()
    await_members(first)
    peer = linked_peer(world, first)
    peer.await_drops(no_socket=40)


def test_members_that_are_killed_under_load_harm_nobody(world):
    first = start_owner(world)
    bystander = join(world, first)
    fd = bystander.socket(7)
    flood = world.app("pktgen", f"-f send -p {OURS}", world.memif, address=PEERS, mode="thread")
    victims = [
        [program("pingpong"), "-f", "pong"],
        [program("pingpong"), "-f", "pong", "--epoll", "8"],
        [program("pktgen"), "-f", "recv", "--batch", "32", "--zero-copy"],
        [program("pktgen"), "-f", "recv", "--batch", "32"],
    ]

    def received():
        return sum(each["rx_datagrams"] for each in first.stats()["sockets"] if each["port"] != 7)

    for victim in victims * (1 if SANITIZED else 3):
        process = world.run([*victim, "-c", first.config])
        wait_for(lambda: received() > 2000, "traffic")
        time.sleep(random.random() / 100)
        process.kill()
        await_members(first, bystander)
        assert_reached(bystander, fd, bystander, fd, 7)
    flood.process.interrupt()
    peer = linked_peer(world, first)
    assert_reached(peer, peer.socket(), bystander, fd, 7)
    leave(first, bystander)


def test_senders_that_are_killed_under_load_leave_no_buffer_behind(world):
    first = start_owner(world, "queues = 2")
    linked_peer(world, first, "queues = 2").socket(10001)
    command = [program("pktgen"), "-c", first.config, "-f", "send", "-p", PEERS, "--threads", "2"]

    def sent():
        return sum(each["tx_datagrams"] for each in first.stats()["sockets"])

    for options in "--zero-copy --batch 32", "--zero-copy --size 5000", "--size 60000":
        process = world.run([*command, *options.split()])
        wait_for(lambda: sent() > 100, "traffic")
        process.kill()
        await_members(first)
        first.await_full_pool()


def test_a_stopped_member_holds_up_nobody(world):
    first = start_owner(world)
    stopped = join(world, first)
    stopped.popen.send_signal(signal.SIGSTOP)
    fds = [first.socket(buffer=4 << 20) for _ in range(100)]  # so that the heap must grow
    assert all(first("close", fd) == 0 for fd in fds)
    stopped.popen.send_signal(signal.SIGCONT)
    leave(first, stopped)


@pytest.mark.parametrize("ending", ["kill", "cleanup"])
def test_when_the_first_member_ends_the_others_fail(world, ending):
    first = start_owner(world)
    member = join(world, first)
    fd = member.socket(8)
    child = first("fork")
    world.stack.callback(os.kill, child, signal.SIGKILL)
    member.tell("receive", fd)
    wait_for(lambda: "poll" in Path(f"/proc/{member.pid}/wchan").read_text(), "the member's sleep")

    first.popen.kill() if ending == "kill" else first.popen.stdin.close()
    assert member.answer()[0] == -errno.ENETDOWN
    assert member("send", fd, PEERS, 7, 4, 1) == (0, errno.ENETDOWN)
    assert member("socket", 9) == -errno.ENETDOWN
    assert member("close", fd) == 0
    first.popen.wait()
    member.popen.stdin.close()
    assert member.popen.wait() == 0


def test_who_cannot_join_is_told_why(world):
    def refusal_for(instance, device, address=OURS):
        port = f"[port0]\ndevice = {device}\nip_addr = {address}/24\n"
        return refusal(world, f"{port}[dpdk]\nname = {instance.name}")

    first = start_owner(world)
    assert "other devices or addresses" in refusal_for(first, "MEMIF", "192.0.2.9")
