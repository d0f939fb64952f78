"""What an operator does to the interface under a running instance."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from beside import kernels_datagrams
from frames import IPV4, OUR_MAC, OURS, OURS6, PEERS
from test_shared import build_foreign
from world import ECHO, assert_echoes, stop

from bench.lab import program, wait_for
from bench.usage import status_kb

SO_BINDTOIFINDEX = 62
OWN_XDP, OWN_PACKET, SHARED = ("xdp:eth0", OURS), ("packet:eth0", OURS), ("xdp:eth0", None)
on_each_port = pytest.mark.parametrize(("device", "address"), [OWN_XDP, OWN_PACKET, SHARED])
on_xdp = pytest.mark.parametrize(("device", "address"), [OWN_XDP, SHARED])


def bring_up(world, address, name="eth0"):
    """Without an `address` of udpdk's own, the kernel gets ours."""
    world.host.ip(f"link set {name} up")
    if not address:
        world.host.ip(f"address replace {OURS}/24 dev {name}")


def start(world, device, address, **settings):
    bring_up(world, address)
    pong = world.pong(device, address=address, **settings)
    assert_echoes(world.socket(), b"before")
    return pong


def assert_carries(world, pong, size=100):
    """Both ways, and not through the kernel's socket."""
    pong.await_link("up")
    udp = world.socket()
    assert_echoes(udp, b"the neighbours find each other")
    wait_for(lambda: pong.stats()["sockets"], "a client to join the daemon's new instance")
    before = kernels_datagrams(world.host)
    assert_echoes(udp, bytes(size))
    assert kernels_datagrams(world.host) == before


def assert_down(pong, reason):
    pong.process.wait_for_text(reason)
    pong.await_link("down")
    assert pong.process.stderr.count(reason) == 1
    said = pong.stats()["ports"][0]["link_reason"]
    assert f": {said}\n" in pong.process.stderr
    assert said in subprocess.check_output([program("ctl"), "stats", "-n", pong.name], text=True)


def sockets_of(instance):
    command = ["find", f"/proc/{instance.pid}/fd", "-lname", "socket:*"]
    return len(subprocess.run(command, capture_output=True).stdout.split())


def make_again(world, address):
    """With other MAC addresses at both ends."""
    world.host.connect(world.peer)
    world.peer.ip(f"address add {PEERS}/24 dev eth0")
    bring_up(world, address)


@on_each_port
def test_deleted_and_made_again(world, device, address):
    pong = start(world, device, address)
    sockets = sockets_of(pong)
    world.host.ip("link delete eth0")
    assert_down(pong, "eth0 is gone")
    make_again(world, address)
    assert_carries(world, pong)
    assert ("runs on eth0 again" if address else "joined the instance again") in pong.process.stderr

    for _ in range(2):
        with stopped(pong):
            world.host.ip("link delete eth0")
            make_again(world, address)
        await_index(world, pong)
        assert_carries(world, pong)
    wait_for(lambda: sockets_of(pong) <= sockets, "no socket to be left over")


@contextlib.contextmanager
def stopped(pong):
    """So that the owner sees only the outcome. A daemon's parent would continue it."""
    owner = pong.stats()["pid"]
    pids = [owner] if owner == pong.pid else [status_kb(owner, "PPid"), owner]
    try:
        for pid in pids:
            stop(pid)
        yield owner
    finally:
        for pid in reversed(pids):
            os.kill(pid, signal.SIGCONT)


def await_index(world, instance):
    index = int(world.host.ip("link show eth0").partition(":")[0])
    wait_for(lambda: instance.stats()["interfaces"][0]["index"] == index, "the new index")


def test_sockets_on_a_device_and_rules_outlast_it(world):
    agent = world.agent("xdp:eth0")
    fd, udp = agent.socket(7), world.socket("0.0.0.0")
    assert agent("set", fd, SO_BINDTOIFINDEX, agent.stats()["interfaces"][0]["index"]) == 0
    ctl = [program("ctl"), "rule", "--name", agent.name]
    subprocess.check_call([*ctl[:2], "add", *ctl[2:], "dst_port=8", "drop"])
    world.host.ip("link delete eth0")
    make_again(world, OURS)
    await_index(world, agent)
    agent.await_link("up")
    udp.sendto(b"dropped", (OURS, 8))
    agent.assert_echoes(fd, udp, b"heard", (OURS, 7))
    assert "xdp_drops: 1" in world.host.run("ethtool", "-S", "eth0")


@on_each_port
def test_renamed(world, device, address):
    pong = start(world, device, address)
    world.host.ip("link set eth0 down")
    pong.await_link("down")
    assert "is down or has no carrier" in pong.stats()["ports"][0]["link_reason"]
    world.host.ip("link set eth0 name wan0")
    world.host.ip("link add eth0 up type veth peer name other")  # not the one to follow
    bring_up(world, address, "wan0")
    assert_carries(world, pong)
    assert pong.stats()["interfaces"][0]["name"] == "wan0"
    assert pong.stats()["ports"][0]["link_reason"] is None


@on_each_port
def test_moved_to_another_namespace_and_back(world, device, address):
    pong, away = start(world, device, address), world.new_host()
    world.host.ip(f"link set eth0 netns {away.name}")
    assert_down(pong, "eth0 is gone")
    assert "xdp" not in away.ip("link show eth0")
    away.ip(f"link set eth0 netns {world.host.name}")
    bring_up(world, address)
    assert_carries(world, pong)

    with stopped(pong):  # it comes back with the index that it had
        world.host.ip(f"link set eth0 netns {away.name}")
        away.ip(f"link set eth0 netns {world.host.name}")
        bring_up(world, address)
    pong.stats()
    assert_carries(world, pong)


@on_each_port
def test_a_new_mtu(world, device, address):
    pong, udp = start(world, device, address), world.socket()
    for mtu in 1000, 1700, 3000, 1500:
        world.set_mtu(mtu)
        wait_for(lambda m=mtu: pong.stats()["ports"][0]["mtu"] in range(min(m, 1700), m + 1), "it")
        for size in mtu - 28, 1472, 8000:
            assert_echoes(udp, bytes(size))
    assert_carries(world, pong, 1472)
    assert pong.process.stderr.count("buffers were made for") == 1

    world.set_mtu(500)
    assert_down(pong, "eth0 has an MTU of 500")
    if not address:
        assert_echoes(udp, bytes(1000))
    world.set_mtu(1500)
    assert_carries(world, pong)


def test_an_mtu_too_small_for_ipv6(world):
    pong = start(world, *OWN_PACKET, more=f"ip6_addr = {OURS6}")
    world.set_mtu(1200)
    assert_down(pong, "ip link set eth0 mtu 1280")


@pytest.mark.parametrize(("device", "address"), [OWN_XDP, OWN_PACKET])
def test_a_new_mac_address_is_announced(world, device, address):
    pong, wire, mac = start(world, device, address), world.wire(IPV4), "02:00:00:00:00:11"
    world.host.ip(f"link set eth0 address {mac}")
    wait_for(lambda: mac in world.peer.ip(f"neighbour show {OURS}"), "the peer to hear of it")
    pong.stats()
    assert_echoes(world.socket(), b"to the new one")
    assert wire.recv(2000)[6:12].hex(":") == mac


def enslave(world):
    world.host.ip(f"link add br0 up address {OUR_MAC.hex(':')} type bridge mcast_snooping 0")
    world.host.ip("address flush dev eth0")
    world.host.ip("link set eth0 master br0")


@pytest.mark.parametrize("is_late", [False, True])
def test_a_bridges_member_is_left_to_the_kernel(world, is_late):
    pong = start(world, *SHARED) if is_late else None
    enslave(world)
    world.host.ip(f"address add {OURS}/24 dev br0")
    pong = pong or world.pong("xdp:eth0", address=None)
    assert_down(pong, "the kernel carries its UDP: eth0 is a member of br0; name br0")
    assert "xdp" not in world.host.ip("link show eth0")
    assert_echoes(world.socket(), b"through the bridge")
    world.host.ip("link delete br0")
    bring_up(world, None)
    assert_carries(world, pong)


@pytest.mark.parametrize(("device", "address"), [OWN_XDP, OWN_PACKET])
def test_an_own_address_stays_on_a_bridges_member(world, device, address):
    pong = start(world, device, address)
    enslave(world)
    pong.process.wait_for_text("eth0 is a member of br0, and port0 reaches only")
    assert_carries(world, pong)


def xdp_sockets(host):
    return int(host.run("grep", "^XDP", "/proc/net/protocols").split()[2])


@on_xdp
def test_more_queues(world, device, address):
    world.set_queues(4)
    for host in world.peer, world.host:
        host.run("ethtool", "-L", "eth0", "rx", "4", "tx", "1")
    world.host.run("ethtool", "-L", "eth0", "rx", "1")
    pong = start(world, device, address)
    world.host.run("ethtool", "-L", "eth0", "rx", "3")
    world.peer.run("ethtool", "-L", "eth0", "tx", "3")
    wait_for(lambda: xdp_sockets(world.host) == 3, "a socket on each")
    assert_carries(world, pong)
    for _ in range(48):
        assert_echoes(world.socket(), b"any queue")
    counts = world.host.run("ethtool", "-S", "eth0")
    assert "rx_queue_2_xdp_redirect" in counts and "xdp_redirect: 0" not in counts


def detach_program(owner):
    """As `bpftool link detach` does. `ip link` may not touch it."""
    libbpf = ctypes.CDLL("libbpf.so")
    command = ["grep", "-rhs", "^link_id:", f"/proc/{owner}/fdinfo"]
    link_id = int(subprocess.run(command, capture_output=True).stdout.split()[1])
    link = libbpf.bpf_link_get_fd_by_id(link_id)
    assert libbpf.bpf_link_detach(link) == 0
    os.close(link)


@on_xdp
def test_the_program_is_detached_or_replaced(world, device, address):
    pong, foreign = start(world, device, address), build_foreign(world.folder, "foreign")
    detach_program(pong.stats()["pid"])
    wait_for(lambda: "xdp" in world.host.ip("link show eth0"), "the program")
    pong.stats()
    assert_carries(world, pong)

    with stopped(pong) as owner:
        detach_program(owner)
        world.host.ip(f"link set eth0 xdp object {foreign} section xdp")
    assert_down(pong, "is attached to eth0; detach it with")
    if not address:
        assert_echoes(world.socket(), b"through the kernel")
    world.host.ip("link set eth0 xdp off")
    assert_carries(world, pong)


def test_dpdks_driver_says_that_it_cannot_follow(world):
    pong = start(world, "net_af_xdp0,iface=eth0", OURS)
    world.set_mtu(3000)
    assert_down(pong, "net_af_xdp cannot follow")
    world.set_mtu(1500)
    assert_carries(world, pong)
    world.host.ip("link delete eth0")
    make_again(world, OURS)
    wait_for(lambda: pong.process.stderr.count("cannot follow") == 2, "it to say so")
    pong.await_link("down")


CLOSES_ALL_ELSE = """
import os, socket
udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
udp.bind(("", 10001))
print("listening", flush=True)
while (datagram := udp.recvfrom(99))[0]:
    os.closerange(udp.fileno() + 1, 4096)
    udp.sendto(*datagram)
"""


def test_a_preloaded_program_cannot_close_the_new_sockets(world):
    bring_up(world, None)
    echo = world.run([program("run"), "-i", "eth0", sys.executable, "-c", CLOSES_ALL_ELSE])
    echo.wait_for_text("listening")
    world.host.ip("link delete eth0")
    echo.wait_for_text("eth0 is gone")
    make_again(world, None)
    echo.wait_for_text("joined the instance again")
    udp = world.socket()

    def udpdk_echoes():
        before = kernels_datagrams(world.host)
        assert_echoes(udp, b"and closes what it can")
        return kernels_datagrams(world.host) == before

    for _ in range(2):
        wait_for(udpdk_echoes, "an echo that passes the kernel by")
    udp.sendto(b"", ECHO)
    echo.finish()


def test_an_idle_control_thread_sleeps_for_long_and_still_follows_the_link(world):
    pong = start(world, *OWN_XDP)
    tasks = Path(f"/proc/{pong.pid}/task").iterdir()
    (control,) = (task for task in tasks if (task / "comm").read_text() == "udpdk-control\n")

    def sleeps_through_half_a_second():
        before = (control / "schedstat").read_text()
        time.sleep(0.5)
        return (control / "schedstat").read_text() == before

    wait_for(sleeps_through_half_a_second, "the control thread to slow down")
    world.host.ip("link set eth0 mtu 500")
    pong.process.wait_for_text("eth0 has an MTU of 500")
