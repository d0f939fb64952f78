"""AF_XDP with jumbo frames, many queues and zero copy. tests/clients/mock_xsk_nic.c is the NIC."""

import contextlib
import ctypes
import json
import mmap
import os
import random
import signal
import socket
import struct

import frames
import pytest
from beside import give_the_kernel_our_addresses, kernels_datagrams
from frames import OURS, OURS6, PEERS, PEERS6
from world import ECHO, assert_echoes, entries_of, stop

from bench.lab import BUILD, program, wait_for

DATA = random.Random(19).randbytes(65507)
JUMBO_SIZES = 0, 1472, 3414, 3415, 3700, 6900, 7800, 8972, 8973, 65507
SOL_XDP, XDP_MMAP_OFFSETS, FILL_RING = 283, 1, 0x100000000
SYS_PIDFD_GETFD = 438
NIC_RING_SIZE = 2048


@pytest.fixture
def nic(monkeypatch):
    """Returns a function that gives it a flaw."""
    monkeypatch.setenv("LD_PRELOAD", str(BUILD / "tests/libmock_xsk_nic.so"))
    return lambda flaw: monkeypatch.setenv("MOCK_XSK", flaw)


def modes_of(instance):
    return instance.stats()["ports"][0]["modes"]


def start_echo(world, is_shared):
    """Returns the instance."""
    if not is_shared:
        return world.pong("xdp:eth0")
    give_the_kernel_our_addresses(world)
    world.peer.run("ping", "-n", "-c1", "-W20", OURS)
    daemon = world.daemon("xdp:eth0", address=None)
    pong = world.run([program("pingpong"), "-c", daemon.path, "-f", "pong"])
    pong.wait_for_text("listening")
    return daemon


@pytest.mark.parametrize("is_shared", [False, True], ids=["own", "shared"])
def test_jumbo_frames_take_several_buffers(world, is_shared):
    world.set_mtu(9000)
    pong, udp = start_echo(world, is_shared), world.socket()
    assert modes_of(pong) == ["native-xdp", "copy", "multi-buffer"]
    copies = world.wire(frames.IPV4, world.host)  # it sees what the program passes
    for size in JUMBO_SIZES:
        assert_echoes(udp, DATA[:size])
    for at in range(600):  # more than the rings have buffers for at once
        for _ in range(8):
            udp.sendto(DATA[at : at + 8972], ECHO)
        assert all(udp.recv(9000) == DATA[at : at + 8972] for _ in range(8))
    copies.setblocking(False)
    with pytest.raises(BlockingIOError):
        copies.recv(1)


@pytest.mark.parametrize("is_shared", [False, True], ids=["own", "shared"])
def test_without_multi_buffer_the_kernel_carries_what_does_not_fit(world, nic, is_shared):
    nic("single-buffer")
    world.set_mtu(9000)
    pong, udp, wire = start_echo(world, is_shared), world.socket(), world.wire(frames.IPV4)
    assert modes_of(pong) == ["generic-xdp", "copy"]
    assert_echoes(udp, DATA[:8972])
    assert len(wire.recv(9999)) == 9014
    for size in JUMBO_SIZES:
        assert_echoes(udp, DATA[:size])
    assert pong.stats()["ports"][0]["tx_packets"] >= 3


@pytest.mark.parametrize("is_shared", [False, True], ids=["own", "shared"])
def test_an_mtu_beyond_udpdks_own_is_no_obstacle(world, is_shared):
    world.set_mtu(65000)
    start_echo(world, is_shared)
    udp = world.socket()
    for size in 9188, 9189, 30000, 65507:
        assert_echoes(udp, DATA[:size])


def test_short_frames_share_jumbo_buffers_with_another_port(world):
    world.host.connect(world.peer, "eth1", "eth1")
    world.host.ip("link set eth1 mtu 9000")
    world.pong("xdp:eth0", more="[port1]\ndevice = packet:eth1\nip_addr = 10.1.0.1/24")
    assert_echoes(world.socket(), DATA)


@contextlib.contextmanager
def sockets_of(pid):
    """Copies of a process's AF_XDP sockets."""
    with contextlib.ExitStack() as stack:
        process = os.pidfd_open(pid)
        stack.callback(os.close, process)
        found = []
        for name in entries_of(f"/proc/{pid}/fd"):
            fd = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, process, int(name), 0)
            if fd >= 0:
                stack.callback(os.close, fd)
                with contextlib.suppress(OSError):  # it is no socket
                    copy = stack.enter_context(socket.fromfd(fd, 0, 0))
                    if copy.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) == 44:
                        found.append(copy)
        yield found


def fill_ring_of(xsk, size):
    """The addresses of the buffers that the kernel has yet to take."""
    offsets = struct.unpack("16Q", xsk.getsockopt(SOL_XDP, XDP_MMAP_OFFSETS, 128))
    producer, consumer, entries, _ = offsets[8:12]
    with mmap.mmap(xsk.fileno(), entries + 8 * size, offset=FILL_RING) as ring:
        first, end = (struct.unpack_from("I", ring, at)[0] for at in (consumer, producer))
        return [struct.unpack_from("Q", ring, entries + i % size * 8)[0] for i in range(first, end)]


@pytest.mark.parametrize("mtu", [1500, 9000])
def test_further_queues_do_not_have_the_pool_as_their_umem(world, mtu):
    world.set_queues(64)
    world.set_mtu(mtu)
    pong = world.pong("xdp:eth0")
    assert pong.stats()["buffers"]["total"] < 20000
    flows = [world.socket() for _ in range(400)]
    for size in 1, mtu - 28, 1, 1:
        for udp in flows:
            assert_echoes(udp, DATA[:size])
    for udp in flows[:4]:  # round their rings
        for at in range(600):
            assert_echoes(udp, DATA[at : at + mtu - 28])
    with sockets_of(pong.pid) as sockets:
        highest = sorted(max(fill_ring_of(xsk, 1024)) for xsk in sockets)
    assert len(highest) == 64 and highest[55] < 512 * 4096 < highest[56]


def test_zero_copy_has_buffers_that_a_nic_can_use_and_always_enough(world, nic):
    pong, udp = world.pong("xdp:eth0", mode="thread"), world.socket()
    assert "port0: native-xdp, zero-copy, busy-poll, tx-checksum\n" in pong.process.stderr
    assert "mock: zero copy, filled" in pong.process.stderr
    assert "zero-copy, busy-poll" in world.host.run(program("ctl"), "ports")
    assert_echoes(udp, DATA)
    with sockets_of(pong.pid) as (xsk,):
        assert xsk.getsockopt(socket.SOL_SOCKET, 69)  # SO_PREFER_BUSY_POLL
        stop(pong.pid)
        for _ in range(10000):
            udp.sendto(b"unread", (OURS, 9))
        left = fill_ring_of(xsk, 16384)
        os.kill(pong.pid, signal.SIGCONT)
    assert len(left) >= NIC_RING_SIZE and all(address % 4096 == 0 for address in left)


@pytest.mark.parametrize("flaw", ["none", "batches", "refuses"])
def test_checksums_are_right_whoever_makes_them(world, nic, flaw):
    nic(flaw)
    world.add_ipv6()
    world.host.run("ethtool", "-K", "eth0", "tx", "off")  # so the kernel does as it is asked
    agent = world.agent("xdp:eth0", more=f"ip6_addr = {OURS6}")
    assert ("tx-checksum" in modes_of(agent)) == (flaw == "none")
    assert ("copy" if flaw == "refuses" else "zero-copy") in modes_of(agent)
    fd = agent.socket(7, ipv6=True)
    world.peer.run("ethtool", "-K", "eth0", "rx", "off")
    for source, address in (PEERS, OURS), (PEERS6, OURS6):
        udp = world.socket(source)
        for size in 0, 1, 17, 1400, 1400, 5000:
            agent.assert_echoes(fd, udp, DATA[:size], (address, 7))


def test_zero_copy_ends_when_the_nics_ring_outgrows_its_buffers(world, nic, monkeypatch):
    monkeypatch.setenv("MOCK_XSK_GROWN", str(world.folder / "grown"))
    pong = world.pong("xdp:eth0")
    (world.folder / "grown").touch()
    wait_for(lambda: "copy" in modes_of(pong), "copy mode")
    pong.await_link("up")
    assert_echoes(world.socket(), b"copied")


def test_jumbo_frames_are_copied(world, nic):
    world.set_mtu(9000)
    assert "copy" in modes_of(world.pong("xdp:eth0", more="zero_copy = on"))


def test_generic_mode_never_binds_for_zero_copy(world, nic):
    world.peer.ip("link set eth0 mtu 9000")  # which a veth's own XDP refuses
    pong = world.pong("xdp:eth0")
    assert modes_of(pong) == ["generic-xdp", "copy"] and "mock:" not in pong.process.stderr
    assert_echoes(world.socket(), b"sent")


@pytest.mark.parametrize(
    ("address", "more", "mode"),
    [
        (None, "", "copy"),
        (OURS, "[dpdk]\ngroup = 0", "copy"),
        (OURS, "zero_copy = off", "copy"),
        (None, "zero_copy = on", "zero-copy"),
        (OURS, "", "zero-copy"),
    ],
)
def test_the_hosts_traffic_stays_out_of_strangers_reach(world, nic, address, more, mode):
    give_the_kernel_our_addresses(world)
    _, path = world.config("xdp:eth0", address, more)
    doctor = world.run([program("ctl"), "doctor", "--json", "-c", path])
    doctor.popen.wait()
    texts = [each["message"] for each in json.loads(doctor.stdout)["findings"]]
    assert any(f"native-xdp, {mode}, busy-poll" in text for text in texts)
    assert "mock:" not in doctor.stderr
    daemon = world.daemon("xdp:eth0", address=address, more=more)
    assert mode in modes_of(daemon)
    client = world.client(daemon)
    client.assert_echoes(client.socket(7), world.socket(), DATA[:1400], (OURS, 7))
    assert kernels_datagrams(world.host)[0] == 0
    client.stop()


def test_the_end_waits_for_what_the_nic_has_not_read(world, nic):
    nic("slow")
    udp = world.socket(port=7)
    hop = f"[port0_dst]\nmac_addr = {frames.PEER_MAC.hex(':')}"
    agent = world.agent("xdp:eth0", more=hop, mode="thread")
    assert agent("send", agent.socket(), PEERS, 7, 100, 1) == (1, 0)
    agent.popen.stdin.close()
    assert agent.popen.wait() == 0
    assert len(udp.recv(999)) == 100
