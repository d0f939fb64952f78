"""Overlay interfaces, against Linux's own vxlan device."""

import errno
import random
import struct

import frames
import pytest
from frames import OURS, OURS6, PEERS, PEERS6
from world import add_address, assert_echoes

INNER, FAR = "10.0.0.1", "10.0.0.2"
ECHO = (INNER, 10001)
DATA = random.Random(4).randbytes(65507)


def overlay(number=0, vni=42, remote=PEERS, address=INNER, more=""):
    return f"[vxlan{number}]\nvni = {vni}\nremote = {remote}\nip_addr = {address}/24\n{more}\n"


def add_vxlan(host, vni=42, address=FAR, ends=f"remote {OURS}", port=4789, mtu=1450):
    host.ip(f"link add vx{vni} mtu {mtu} up type vxlan id {vni} {ends} dstport {port} tos inherit")
    host.ip(f"address add {address}/24 dev vx{vni}")


def outer_frames(wire, count):
    """The next that carry VXLAN with IPv4 inside."""
    found = (wire.recv(2000) for _ in iter(int, 1))
    wanted = (frame for frame in found if frame[23] == 17 and frame[62:64] == b"\x08\x00")
    return [next(wanted) for _ in range(count)]


@pytest.mark.parametrize("mtu", [1450, 1500, 3000])
def test_datagrams_go_both_ways_in_fragments_inside_and_outside(world, device, mtu):
    pong = world.pong(device, more=overlay(more=f"mtu = {mtu}" if mtu != 1450 else ""))
    add_vxlan(world.peer, mtu=9000 if mtu == 3000 else mtu)
    udp = world.socket(FAR)
    for size in 0, 1, 1422, 1423, 1472, 1473, 2972, 2973, 20000, 65507:
        assert_echoes(udp, DATA[:size], ECHO)
    assert " 1 received" in world.peer.run("ping", "-n", "-c1", "-W20", "-s5000", INNER)
    assert_echoes(world.socket(), b"the port itself still works")

    interface = pong.stats()["interfaces"][1]
    assert (interface["name"], interface["mtu"], interface["vxlan"]["vni"]) == ("vxlan0", mtu, 42)
    assert min(interface["vxlan"]["rx_packets"], interface["vxlan"]["tx_packets"]) > 10
    assert pong.drops() == {}


def test_inner_fragments_that_arrive_in_outer_fragments(world, device):
    """Linux's device avoids that, so these are wrapped here."""
    pong = world.pong(device, more=overlay(more=f"mac_addr = {frames.OUR_MAC.hex(':')}"))
    udp = world.socket(port=7)
    for inner in reversed(frames.fragments(frames.udp(DATA[:20000], 7, ECHO[1]), 1, 5000)):
        udp.sendto(struct.pack("!II", 1 << 27, 42 << 8) + inner, (OURS, 4789))
    assert udp.recv(65536) == DATA[:20000]
    assert pong.drops() == {}


def test_a_first_burst_waits_for_both_neighbours(world, device):
    add_vxlan(world.peer)
    udp, agent = world.socket(FAR, 7), world.agent(device, more=overlay())
    assert agent("send", agent.socket(), FAR, 7, 100, 1000) == (1000, 0)
    assert [struct.unpack_from("I", udp.recv(200))[0] for _ in range(1000)] == list(range(1000))


def test_the_outer_header_follows_the_inner_flow(world, device):
    add_vxlan(world.peer)
    agent = world.agent(device, more=overlay())
    wire, udp = world.wire(frames.IPV4), world.socket(FAR, 7)
    ports = set()
    for fd in (agent.socket() for _ in range(8)):
        for size in 10, 3000:
            agent("send", fd, FAR, 7, size, 1)
            assert len(udp.recv(4000)) == size
        (port,) = {int.from_bytes(frame[34:36], "big") for frame in outer_frames(wire, 4)}
        ports.add(port)
    assert len(ports) > 4 and min(ports) >= 49152

    world.peer.run("ping", "-n", "-c1", "-W20", "-Q", "0xb8", INNER)
    (reply,) = outer_frames(wire, 1)
    assert reply[15] == reply[65] == 0xB8


def test_vnis_are_kept_apart_and_a_wrong_one_is_counted(world, device):
    second = overlay(1, 43, address="10.0.1.1") + overlay(2, 44, PEERS, "10.0.2.1", "udp_port=8472")
    pong = world.pong(device, more=overlay() + second)
    add_vxlan(world.peer)
    add_vxlan(world.peer, 43, "10.0.1.2")
    add_vxlan(world.peer, 44, "10.0.2.2", port=8472)
    for subnet in "10.0.0", "10.0.1", "10.0.2":
        assert_echoes(world.socket(f"{subnet}.2"), DATA[:2000], (f"{subnet}.1", 10001))

    udp = world.socket()
    udp.sendto(struct.pack("!II", 1 << 27, 44 << 8) + bytes(60), (OURS, 4789))
    udp.sendto(struct.pack("!II", 0, 42 << 8) + bytes(60), (OURS, 4789))
    udp.sendto(b"short", (OURS, 4789))
    pong.await_drops(vxlan_vni=1, vxlan_malformed=2)


def test_each_remote_gets_only_the_datagrams_of_its_fdb_entries(world):
    other = world.new_host()
    world.host.ip(f"link add eth1 up type veth peer name eth0 netns {other.path}")
    other.ip("link set eth0 up")
    other.ip("address add 198.51.100.2/24 dev eth0")
    add_vxlan(world.peer)
    add_vxlan(other, address="10.0.0.3", ends="remote 198.51.100.1")
    second_port = "[port1]\ndevice = packet:eth1\nip_addr = 198.51.100.1/24\n"
    agent = world.agent("xdp:eth0", more=second_port + overlay(remote=f"{PEERS}, 198.51.100.2"))
    fd, near, far = agent.socket(), world.socket(FAR, 7), world.socket("10.0.0.3", 7, other)
    for address, udp in (FAR, near), ("10.0.0.3", far):
        assert agent("send", fd, address, 7, 100, 50) == (50, 0)
        assert all(len(udp.recv(200)) == 100 for _ in range(50))
    assert all(50 < port["tx_packets"] < 60 for port in agent.stats()["ports"])


def test_either_family_inside_and_outside(world, device):
    more = f"ip6_addr = {OURS6}\n" + overlay(remote=PEERS6, more="ip6_addr = 2001:db8:1::1")
    agent = world.agent(device, more=more)
    world.add_ipv6()
    add_vxlan(world.peer, ends=f"remote {OURS6} local {PEERS6}", mtu=1430)
    add_address(world.peer, "2001:db8:1::2/64", "vx42")
    fd = agent.socket(9, ipv6=True)
    for size in 100, 1402, 30000:
        agent.assert_echoes(fd, world.socket(FAR), DATA[:size], (INNER, 9))
        agent.assert_echoes(fd, world.socket("2001:db8:1::2"), DATA[:size], ("2001:db8:1::1", 9))
    assert agent.stats()["interfaces"][1]["mtu"] == 1430


def test_a_route_leads_over_the_overlay(world):
    agent = world.agent("packet:eth0", more=overlay(more=f"gateway = {FAR}"))
    add_vxlan(world.peer)
    world.peer.ip("address add 203.0.113.1/32 dev vx42")
    udp = world.socket("203.0.113.1", 7)
    assert agent("send", agent.socket(), "203.0.113.1", 7, 10, 1) == (1, 0)
    assert udp.recvfrom(99)[1][0] == INNER
    assert agent("socket", 4789) == -errno.EADDRINUSE


@pytest.mark.parametrize("inner_gateway", [True, False])
def test_a_socket_bound_to_the_overlay_never_sends_unwrapped(world, inner_gateway):
    more = f"gateway = {PEERS}\n" + overlay(more=f"gateway = {FAR}" * inner_gateway)
    add_vxlan(world.peer)
    world.peer.ip("address add 203.0.113.1/32 dev vx42")
    wire, udp = world.wire(frames.IPV4), world.socket("203.0.113.1", 7)
    options = f"-f send -b {INNER} -p 203.0.113.1:7 -r 1 -t 0.1"
    sender = world.app("pktgen", options, "packet:eth0", more=more)
    assert sender.popen.wait() == (0 if inner_gateway else 1)
    if inner_gateway:
        assert udp.recvfrom(99)[1][0] == INNER
        assert wire.recv(2000)[36:38] == (4789).to_bytes(2, "big")
    else:
        assert "Network is unreachable" in sender.process.stderr


def test_a_remote_without_a_route_is_refused(world):
    ping = world.app("pingpong", "-f pong", "packet:eth0", more=overlay(remote="203.0.113.1"))
    assert ping.popen.wait() == 1
    assert "remote = 203.0.113.1: no [portN] has a route" in ping.process.stderr
