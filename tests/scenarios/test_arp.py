"""Finding neighbours, and being found. Ageing is in tests/unit/output_test.c."""

import errno
import socket

import frames
from frames import OUR_MAC, OURS, PEER_MAC, PEERS
from world import assert_echoes


def test_the_address_is_announced_at_the_start(world, device):
    wire = world.wire(frames.ARP)
    world.pong(device)
    announcement = wire.recv(99)
    assert announcement[:12] == b"\xff" * 6 + OUR_MAC
    assert announcement[28:32] == announcement[38:42] == socket.inet_aton(OURS)


def test_the_first_datagram_waits_whole_for_a_slow_peer(world, device):
    world.peer.ip("link set eth0 arp off")
    agent, udp, wire = world.agent(device), world.socket(port=7), world.wire(frames.ARP)
    assert agent("send", agent.socket(), PEERS, 7, 65507, 1) == (1, 0)
    assert wire.recv(99)[38:42] == socket.inet_aton(PEERS)
    world.peer.ip("link set eth0 arp on")
    assert len(udp.recv(65536)) == 65507
    assert agent.drops() == {}


def test_a_burst_to_a_new_peer_loses_nothing(world, device):
    agent, udp = world.agent(device), world.socket(port=7)
    assert agent("send", agent.socket(), PEERS, 7, 4, 2000) == (2000, 0)
    assert [int.from_bytes(udp.recv(9), "little") for _ in range(2000)] == [*range(2000)]


def test_nobody_at_the_address(world):
    agent = world.agent("xdp:eth0")
    assert agent("send", agent.socket(), "192.0.2.99", 7, 4, 3) == (3, 0)
    agent.await_drops(neighbour_silent=3)


def test_a_gateway(world, device):
    far = world.new_host()
    world.peer.connect(far, "eth1")
    world.peer.ip("address add 198.51.100.1/24 dev eth1")
    world.peer.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
    far.ip("address add 198.51.100.2/24 dev eth0")
    far.ip("route add default via 198.51.100.1")
    world.pong(device, more=f"gateway = {PEERS}")
    assert_echoes(world.socket("198.51.100.2", host=far), bytes(range(250)) * 20)


def test_no_gateway(world):
    agent = world.agent("packet:eth0")
    fd = agent.socket()
    assert agent("send", fd, "198.51.100.2", 7, 4, 1) == (0, errno.ENETUNREACH)
    assert agent("send", fd, "192.0.2.255", 7, 4, 1) == (0, errno.EACCES)


def test_a_fixed_next_hop_needs_no_arp(world, device):
    world.peer.ip("link set eth0 arp off")
    agent = world.agent(device, more=f"[port0_dst]\nmac_addr = {PEER_MAC.hex(':')}")
    udp = world.socket(port=7)
    assert agent("send", agent.socket(), PEERS, 7, 10, 1) == (1, 0)
    assert len(udp.recv(99)) == 10


def test_a_mac_address_of_our_own_leaves_the_interface_as_it_was(world, device):
    before = world.host.ip("-details link show eth0")
    pong = world.pong(device, more="mac_addr = 02:00:00:00:00:77")
    assert_echoes(world.socket(), b"hello")
    assert "02:00:00:00:00:77" in world.peer.ip("neighbour")
    pong.stop()
    assert world.host.ip("-details link show eth0") == before
