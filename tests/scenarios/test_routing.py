"""Several ports, VLANs, and routers."""

import errno
import random
import socket
import struct
from pathlib import Path

import frames
import pytest
from frames import OUR_MAC, OURS, OURS6, PEER_MAC, PEERS, PEERS6
from world import add_address, inside

ALL_TYPES, SOL_PACKET, PACKET_AUXDATA = 3, 263, 8
IP_MTU, IPV6_MTU = 14, 24


def test_two_ports_by_longest_prefix(world, device):
    other = world.new_host()
    world.host.connect(other, "eth1")
    agent = world.agent(
        device,
        more=f"ip6_addr = {OURS6}\nroute = 10.0.0.0/8 via {PEERS}, fd00::/8 via {PEERS6}\n"
        f"[port1]\ndevice = {device.replace('eth0', 'eth1')}\n"
        "ip_addr = 203.0.113.1/24, 198.51.100.1/24\nip6_addr = 2001:db8:1::1\n"
        "route = 10.1.0.0/16 via 198.51.100.2, fd01::/16 via 2001:db8:1::2",
    )
    world.add_ipv6()
    add_address(other, "198.51.100.2/24")
    add_address(other, "2001:db8:1::2/64")
    for host, destination, source in [
        (world.peer, "10.2.0.1", OURS),
        (other, "10.1.0.1", "198.51.100.1"),
        (world.peer, "fd02::1", OURS6),
        (other, "fd01::1", "2001:db8:1::1"),
    ]:
        add_address(host, destination)
        udp, fd = world.socket(destination, 7, host), agent.socket(ipv6=":" in source)
        assert agent("send", fd, destination, 7, 4, 1) == (1, 0)
        sender = udp.recvfrom(9)[1]
        assert sender[0] == source
        agent.assert_echoes(fd, udp, b"and back", sender)


@pytest.mark.parametrize(
    ("far_address", "level", "option"),
    [("198.51.100.2", socket.SOL_IP, IP_MTU), ("2001:db8:1::2", socket.IPPROTO_IPV6, IPV6_MTU)],
)
def test_a_router_with_a_narrow_link_lowers_the_path_mtu(world, device, far_address, level, option):
    router, far = world.peer, world.new_host()
    router.connect(far, "eth1")
    router.ip("link set eth1 mtu 1300")
    agent = world.agent(
        device, more=f"gateway = {PEERS}\nip6_addr = {OURS6}\ngateway6 = fe80::ff:fe00:2"
    )
    world.add_ipv6()
    ipv6 = ":" in far_address
    gateway, length = far_address[:-1] + "1", 64 if ipv6 else 24
    add_address(router, f"{gateway}/{length}", "eth1")
    add_address(far, f"{far_address}/{length}")
    far.ip(f"route add default via {gateway}")
    with inside(router):
        Path(f"/proc/sys/net/ipv{6 if ipv6 else 4}/conf/all/forwarding").write_text("1")

    udp, fd = world.socket(far_address, 7, far), agent.socket(ipv6=ipv6)
    assert agent("connect", fd, far_address, 7) == 0
    assert agent("get", fd, level, option) == 1500
    assert agent("send", fd, far_address, 7, 1400, 1) == (1, 0)
    assert agent("receive", fd)[0] == -errno.EMSGSIZE
    assert agent("get", fd, level, option) == 1300
    for size in 1400, 65507:
        assert agent("send", fd, far_address, 7, size, 1) == (1, 0)
        assert len(udp.recv(65536)) == size


# The frames are made by hand, because a kernel need not have VLAN devices.


def receive_tagged(wire):
    """The VLAN and the untagged bytes of our next frame that is no announcement."""
    while True:
        frame, ancillary, _, _ = wire.recvmsg(2000, 99)
        if frame[:12] == PEER_MAC + OUR_MAC:
            return struct.unpack_from("H", ancillary[0][2], 16)[0], frame


def vlan_wire(world):
    world.peer.ip("address flush dev eth0")
    wire = world.wire(ALL_TYPES)
    wire.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
    return wire


def test_each_vlan_has_its_own_addresses(world, device):
    wire = vlan_wire(world)
    sections = f"[port1]\ndevice = {device}\nvlan = 5\nip_addr = 10.5.0.1/24\n"
    sections += f"[port2]\ndevice = {device}\nvlan = 6\nip_addr = 10.6.0.1/24"
    agent = world.agent(device, more=sections)
    fd = agent.socket()
    wire.send(frames.tagged(frames.arp_request("10.5.0.2", "10.5.0.1"), 6))
    wire.send(frames.tagged(frames.arp_request("10.5.0.2", "10.5.0.1"), 7))
    for vlan, subnet in (5, "10.5.0"), (0, "192.0.2"), (6, "10.6.0"):
        request = frames.arp_request(f"{subnet}.2", f"{subnet}.1")
        wire.send(frames.tagged(request, vlan) if vlan else request)
        assert receive_tagged(wire)[0] == vlan
        assert agent("send", fd, f"{subnet}.2", 7, 1472, 1) == (1, 0)
        tag, frame = receive_tagged(wire)
        assert (tag, len(frame), socket.inet_ntoa(frame[26:30])) == (vlan, 1514, f"{subnet}.1")
    agent.await_drops(arp_other_host=1, frame_vlan=1)


def test_datagrams_of_every_size_on_a_vlan(world, device):
    wire = vlan_wire(world)
    agent = world.agent(device, more="vlan = 5")
    fd = agent.socket(9)
    wire.send(frames.tagged(frames.arp_request(PEERS, OURS), 5))
    receive_tagged(wire)
    # On packet: the kernel reassembles, and what overflows a ring's slot comes by another way.
    for size in 18, 1472, *range(1860, 2020, 3), 65507:
        payload = random.Random(size).randbytes(size)
        for piece in frames.fragments(frames.udp(payload, 7, 9), size, 1500):
            wire.send(frames.tagged(piece, 5))
        assert agent("echo", fd) == size
        echo = b""
        while len(echo) < 8 + size:
            vlan, frame = receive_tagged(wire)
            assert vlan == 5
            echo += frame[34:]
        assert echo[8 : 8 + size] == payload
