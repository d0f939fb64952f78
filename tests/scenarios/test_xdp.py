"""What an xdp: port leaves to the kernel: the NIC's buffers, other VLANs, and its addresses."""

import socket

import frames
import pytest
from frames import OURS, OURS6, PEERS
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from world import PATIENCE, add_address

from bench.lab import program

ETH_P_ALL = 3


def test_dpdks_driver_is_not_asked_for_zero_copy(world):
    """No device here could do it, so only the request shows."""
    _, config = world.config("net_af_xdp0,iface=eth0")
    ping = [program("pingpong"), "-c", config, "-f", "ping", "-p", PEERS, "-n1", "-w0", "-t1"]
    trace = world.run(["strace", "--follow-forks", "--seccomp-bpf", "--trace=bind", *ping])
    trace.popen.wait(PATIENCE)
    binds = [line for line in trace.stderr.splitlines() if "AF_XDP" in line]
    assert binds and all("XDP_COPY" in line for line in binds)


def prefix_socket(agent, *words):
    fd = agent("prefix", *words)
    assert agent("set", fd, socket.SO_RCVTIMEO, PATIENCE * 10**6) == 0
    return fd


@pytest.mark.parametrize(
    ("via", "start", "length", "address", "header"),
    [(OURS, "10.60.0.0", 16, "10.60.0.1", 28), (OURS6, "fd60::", 64, "fd60::1", 48)],
)
def test_a_prefix_leaves_the_kernel_its_addresses(world, via, start, length, address, header):
    is_ipv6 = ":" in address
    add_address(world.host, "2001:db8::9/64" if is_ipv6 else "192.0.2.9/24")
    world.add_ipv6()
    world.peer.ip(f"route add {start}/{length} via {via}")
    world.host.ip(f"address add {address} dev lo")
    agent = world.agent("xdp:eth0", more=f"ip6_addr = {OURS6}")
    fd = prefix_socket(agent, length, start)
    udp, kernels = (world.socket("::" if is_ipv6 else PEERS), world.socket(address, 7, world.host))

    for change, size in ("replace", 1), ("delete", 2), ("add", 3):
        world.host.ip(f"address {change} {address} dev lo")
        agent.stats()  # the thread that answers this has heard of the change
        udp.sendto(bytes(size), (address, 7))
        if change == "delete":
            assert agent("receive", fd)[0] == header + size
        else:
            assert len(kernels.recv(9)) == size


@pytest.mark.parametrize(("interface", "taken"), [("", {5, 6}), ("port1", {6})])
def test_a_prefix_is_taken_only_in_the_vlans_that_its_socket_hears(world, interface, taken):
    world.host.run("ethtool", "-K", "eth0", "rxvlan", "off")
    second = "[port1]\ndevice = xdp:eth0\nvlan = 6\nip_addr = 198.51.100.2/24"
    agent = world.agent("xdp:eth0", address="203.0.113.1", more=f"vlan = 5\n{second}")
    fd, wire = prefix_socket(agent, 24, OURS, interface), world.wire()
    kernels = world.wire(ETH_P_ALL, world.host)
    for vlan in 0, 5, 6, 7:
        frame = frames.ipv4(frames.udp(bytes(100 + vlan), 7, 7))
        wire.send(frames.tagged(frame, vlan) if vlan else frame)
        if vlan in taken:
            assert agent("receive", fd)[0] == 128 + vlan
        else:
            while kernels.recv(999) != frame:  # it shows the frame without its tag
                pass
    assert agent.drops() == {}


def with_its_tag_stripped(world):
    """A bridge takes the tag out of each frame that it forwards, as a NIC does, and a veth passes
    it on so. Returns a packet socket that sends through one. Snooping would add IGMP reports."""
    world.peer.ip("link add br0 up type bridge mcast_snooping 0")
    world.peer.ip("link set eth0 master br0")
    far = world.new_host()
    far.connect(world.peer, "eth0", "far")
    world.peer.ip("link set far master br0")
    return world.wire(host=far)


def test_a_vlan_works_though_the_device_strips_its_tag(world):
    wire = with_its_tag_stripped(world)
    agent = world.agent("xdp:eth0", more="vlan = 5")
    fd, prefix = agent.socket(7), prefix_socket(agent, 16, "10.60.0.0")
    for vlan, size in (6, 1), (0, 2), (5, 3):
        frame = frames.ipv4(frames.udp(bytes(size), 7, 7))
        wire.send(frames.tagged(frame, vlan) if vlan else frame)
    assert agent("receive", fd)[0] == 3
    transit = Ether(frames.ipv4(b"")[:14]) / IP(src=PEERS, dst="10.60.0.1") / UDP() / bytes(4)
    wire.send(frames.tagged(bytes(transit), 5))
    assert agent("receive", prefix)[0] == 32
    assert agent.drops()["frame_vlan"] == 2


def test_a_stripped_tag_does_not_pass_for_none(world):
    wire = with_its_tag_stripped(world)
    agent = world.agent("xdp:eth0", more="[port1]\ndevice = xdp:eth0\nvlan = 5\nip_addr = 10.5.0.1")
    fd = agent.socket(7)
    wire.send(frames.tagged(frames.ipv4(frames.udp(bytes(1), 7, 7)), 6))
    wire.send(frames.ipv4(frames.udp(bytes(2), 7, 7)))
    assert agent("receive", fd)[0] == 2


def test_a_bridges_member_that_strips_tags_is_refused(world):
    world.host.ip("link add br0 up type bridge mcast_snooping 0")
    world.host.ip("link set eth0 master br0")
    pong = world.app("pingpong", "-f pong", "xdp:eth0", more="vlan = 5")
    assert pong.popen.wait(PATIENCE) == 1 and "name br0 in its place" in pong.process.stderr
