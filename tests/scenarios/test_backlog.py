"""A socket keeps what SO_RCVBUF promises, whichever process receives it and whichever reads."""

import os
from pathlib import Path

import pytest
from frames import OURS, PEERS
from test_members import join, linked_peer, start_owner
from world import SO_RCVBUFFORCE, Agent

from bench.lab import BUILD, wait_for

COUNT = 30000


def spilled_kb(pid):
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        if "udpdk-spill" in os.path.realpath(fd):
            return fd.stat().st_blocks // 2
    raise AssertionError("no such file")


def flood(peer, reader, size=20, count=COUNT):
    """Returns the reader's socket."""
    fd = reader.socket(7, timeout=0.05)
    assert reader("set", fd, SO_RCVBUFFORCE, 32 << 20) == 0
    out = peer.socket()
    assert peer("send", out, OURS, 7, size, 1) == (1, 0)  # finds the neighbour
    wait_for(lambda: reader("receive", fd)[0] == size, "the first datagram")
    assert peer("send", out, OURS, 7, size, count) == (count, 0)
    return fd


def fill(peer, instance, reader, size=20, count=COUNT):
    fd = flood(peer, reader, size, count)
    wait_for(lambda: instance.stats()["sockets"][0]["rx_queued"] == count, "the datagrams")
    return fd


@pytest.mark.parametrize(("size", "count"), [(20, COUNT), (9000, 2000)])
def test_a_backlog_is_kept_and_then_costs_nothing(world, mode, size, count):
    more = "[dpdk]\nhugepages = off" if mode == "thread" else ""
    receiver = world.agent(world.memif, mode=mode, more=more)
    peer = world.agent(world.memif, mode="thread", address=PEERS)
    assert spilled_kb(receiver.pid) == 0
    fd = fill(peer, receiver, receiver, size, count)
    assert 0 < spilled_kb(receiver.pid) < count * (size + 100) // 1024
    assert receiver("count", fd) == count
    assert receiver.drops() == {}
    if size == 20:
        wait_for(lambda: spilled_kb(receiver.pid) == 0, "the memory to go back")


@pytest.mark.parametrize(
    ("line", "file"), [("\n0::", "memory.max"), (":memory:", "memory/memory.limit_in_bytes")]
)
def test_a_backlog_keeps_to_its_share_of_a_cgroups_memory(world, line, file):
    if line not in "\n" + Path("/proc/self/cgroup").read_text():
        pytest.skip("optional: the host lacks this version of cgroups")
    name, path = world.config(world.memif, mode="thread", more="[dpdk]\nhugepages = off")
    feign = (
        "mount -t tmpfs x /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory"
        f' && echo {8 << 20} >/sys/fs/cgroup/{file} && exec "$@"'
    )
    wrapper = [*world.host.prefix, "unshare", "--mount", "sh", "-c", feign, "-"]
    receiver = Agent(name, [*wrapper, BUILD / "tests/agent", "-c", path])
    world.instances.append(receiver)
    peer = world.agent(world.memif, mode="thread", address=PEERS)
    fd = flood(peer, receiver)

    def is_accounted_for():
        stats = receiver.stats()
        return stats["sockets"][0]["rx_queued"] + stats["drops"]["socket_share"] == COUNT

    wait_for(is_accounted_for, "the datagrams")
    assert 0 < spilled_kb(receiver.pid) <= 1024
    assert receiver.drops() == {"socket_share": COUNT - receiver("count", fd)}


@pytest.mark.parametrize("is_read", [True, False])
def test_a_later_member_has_the_same(world, is_read):
    first = start_owner(world, "queues = 2")
    peer, member = linked_peer(world, first, "queues = 2"), join(world, first)
    fd = fill(peer, first, member)
    if is_read:
        assert member("count", fd) == COUNT
    member.popen.kill()
    first.await_drops(**{} if is_read else {"socket_closed": COUNT})
