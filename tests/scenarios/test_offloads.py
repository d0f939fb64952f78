"""What a Linux peer leaves to a device: segments to cut, and checksums to finish."""

import contextlib
import fcntl
import os
import random
import select
import socket
import struct
import threading

import frames
import pytest
from beside import give_the_kernel_our_addresses, kernels_datagrams
from frames import OUR_MAC, OURS, OURS6, PEERS, PEERS6
from mobile import DN, UE, Core, add_data_network, plain_rules, start_core, start_upf
from scapy.layers.inet import IP
from scapy.layers.l2 import Ether
from scapy.layers.sctp import SCTP, SCTPChunkData
from test_vxlan import FAR, INNER, add_vxlan, overlay
from world import PATIENCE, add_address, inside

UDP_SEGMENT, SOL_PACKET, PACKET_VNET_HDR = 103, 263, 15
TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
INNER6, FAR6 = "2001:db8:7::1", "2001:db8:7::2"
DATA = random.Random(5).randbytes(2 << 20)


def stack_a_macvlan(host, link="eth0", mode="vepa"):
    """It takes the link's name and address. Its driver has no XDP, so that runs in generic mode."""
    host.ip(f"link set {link} down")
    host.ip(f"link set {link} name lower-{link} address 02:00:00:00:00:99 arp off up")
    host.ip(f"link add {link} link lower-{link} up type macvlan mode {mode}")
    host.ip(f"link set {link} arp on")
    host.ip(f"link set {link} address {OUR_MAC.hex(':')}")


def assert_segments_arrive(agent, fd, udp, address):
    agent.assert_echoes(fd, udp, b"neighbours", (address, 7))
    # Shorter than a frame, the usual, an odd size, and more than a burst.
    for length, size in (300, 100), (3000, 1200), (2001, 667), (60000, 1001):
        segments = [DATA[at : min(at + size, length)] for at in range(0, length, size)]
        udp.setsockopt(socket.SOL_UDP, UDP_SEGMENT, size)
        udp.sendto(DATA[:length], (address, 7))
        assert [agent("echo", fd) for _ in segments] == list(map(len, segments))
        assert [udp.recv(65536) for _ in segments] == segments


@pytest.mark.parametrize(
    ("device", "checksum"), [("packet:eth0", "udpcsum"), ("xdp:eth0", "noudpcsum")]
)
def test_a_segmented_send_arrives_as_its_datagrams(world, device, checksum):
    stack_a_macvlan(world.host)
    world.add_ipv6()
    inner = overlay(more=f"ip6_addr = {INNER6}/64")
    inner += overlay(1, 43, PEERS6, "10.0.1.1")
    agent = world.agent(device, more=f"ip6_addr = {OURS6}/64\n{inner}")
    add_vxlan(world.peer, ends=f"remote {OURS} {checksum}")
    add_vxlan(world.peer, 43, "10.0.1.2", f"remote {OURS6}", mtu=1430)
    add_address(world.peer, f"{FAR6}/64", "vx42")
    fd = agent.socket(7, ipv6=True, buffer=1 << 20)
    ends = (PEERS, OURS), (PEERS6, OURS6), (FAR, INNER), (FAR6, INNER6), ("10.0.1.2", "10.0.1.1")
    for source, address in ends:
        assert_segments_arrive(agent, fd, world.socket(source), address)
    assert agent.drops().keys() <= {"ip_other_host", "icmp_ignored"}  # the peer's MLD and its kin


def test_on_a_shared_interface_in_generic_mode_too(world):
    stack_a_macvlan(world.host)
    give_the_kernel_our_addresses(world, ipv6=True)
    agent = world.agent("xdp:eth0", address=None)
    fd = agent.socket(7, ipv6=True, buffer=1 << 20)
    for source, address in (PEERS, OURS), (PEERS6, OURS6):
        assert_segments_arrive(agent, fd, world.socket(source), address)
    assert agent.stats()["ports"][0]["modes"] == ["generic-xdp", "copy"]
    assert kernels_datagrams(world.host)[0] == 0


def test_a_sender_cannot_mark_a_frame_as_diverted(world):
    stack_a_macvlan(world.host, mode="passthru")  # which lets in any destination
    agent, wire = world.agent("xdp:eth0"), world.wire()
    fd = agent.socket(7)
    marked = b"\2udpdk" + frames.ipv4(frames.udp(b"marked", 9, 7))[6:]
    wire.send(marked)
    wire.send(marked[:12] + b"\x88\xa8\0\0" + marked[12:])
    agent.assert_echoes(fd, world.socket(), b"only this", (OURS, 7))


def test_what_cannot_be_finished_is_a_named_drop(world):
    agent, wire = world.agent("packet:eth0"), world.wire()
    wire.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    tcp = bytes(12) + b"\x50" + bytes(7)
    source_routed = frames.ipv4(tcp + bytes(3000), options=b"\x83\x07\x04" + bytes(5), protocol=6)
    wire.send(struct.pack("BBHHHH", 1, 1, 62, 1000, 42, 16) + source_routed)
    agent.await_drops(frame_offload=1)


def test_sctp_gets_its_crc(world):
    core = start_core(world)
    core.associate()
    core.establish(*plain_rules())
    wire = world.wire(host=core.network)
    wire.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    to_upf = Ether(dst=core.upf.stats()["ports"][1]["mac"], src="02:00:00:00:00:06")
    frame = bytes(to_upf / IP(src=DN, dst=UE) / SCTP() / SCTPChunkData(data=DATA[:101]))
    wire.send(struct.pack("BBHHHH", 1, 0, 0, 0, 34, 8) + frame[:42] + bytes(4) + frame[46:])
    assert core.n3.recv(2000).endswith(frame[14:])


@contextlib.contextmanager
def handset(world, core):
    """A Linux host whose packets a thread carries through the session's tunnel."""
    host = world.new_host()
    with inside(host):
        tun = world.stack.enter_context(open("/dev/net/tun", "r+b", buffering=0))  # noqa: SIM115
    fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH22x", b"ue", TUN_WITHOUT_HEADER))
    host.ip(f"address add {UE}/32 dev ue")
    host.ip("link set ue mtu 1400 up")
    host.ip("route add default dev ue")
    stop = threading.Event()

    def carry():
        while not stop.is_set():
            ready = select.select([tun, core.n3], [], [], 0.02)[0]
            if tun in ready:
                packet = tun.read(2000)
                header = struct.pack("!BBHI", 0x30, 255, len(packet), 1)
                core.n3.sendto(header + packet, (OURS, 2152))
            if core.n3 in ready:
                message = core.n3.recv(65536)
                os.write(tun.fileno(), message[16 if message[0] & 4 else 8 :])

    thread = threading.Thread(target=carry)
    thread.start()
    try:
        yield host
    finally:
        stop.set()
        thread.join()


def tcp_counts(host):
    lines = host.run("cat", "/proc/net/snmp").splitlines()
    names, values = (line.split()[1:] for line in lines if line.startswith("Tcp:"))
    return dict(zip(names, map(int, values), strict=True))


@pytest.mark.parametrize("n6", ["packet", "generic xdp", "packet, vxlan", "native xdp, vxlan"])
def test_tcp_passes_through_the_upf(world, n6):
    network, keys = add_data_network(world)
    more = f"[port1]\ndevice = {'xdp' if 'xdp' in n6 else 'packet'}:eth1\n{keys}"
    server = FAR if "vxlan" in n6 else DN
    if "generic" in n6:
        stack_a_macvlan(world.host, "eth1")
    if "vxlan" in n6:
        more += overlay(remote=DN)
        add_vxlan(network, ends="remote 198.51.100.1 udpcsum")
        network.ip(f"route add {UE} via {INNER}")
    core = Core(world, start_upf(world, "packet:eth0", more))
    core.associate()
    core.establish(*plain_rules())
    with inside(network):
        listener = world.stack.enter_context(socket.create_server((server, 0)))
    with handset(world, core) as host, contextlib.ExitStack() as stack:
        with inside(host):
            client = stack.enter_context(socket.create_connection(listener.getsockname(), PATIENCE))
        sender = stack.enter_context(listener.accept()[0])
        sender.settimeout(PATIENCE)
        thread = threading.Thread(target=lambda: (sender.sendall(DATA), sender.close()))
        thread.start()
        stack.callback(thread.join)
        stream = stack.enter_context(client.makefile("rb"))
        for part in DATA[:50000], DATA[50000:]:
            assert stream.read(len(part)) == part
            assert tcp_counts(host)["InCsumErrors"] == 0
    assert core.upf.drops().keys() <= {"ip_other_host", "icmp_ignored", "socket_full"}
