"""xdp: beside the kernel: with the interface's addresses, or with its own."""

import errno
import os
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import frames
import pytest
from beside import add_second_link, give_the_kernel_our_addresses, kernels_datagrams, tcp_transfer
from frames import IPV4, OUR_MAC, OURS, OURS6, PEER_MAC, PEERS, PEERS6
from world import ECHO, PATIENCE, RUN, add_address, assert_echoes, inside

from bench.lab import BUILD, program, wait_for

SHARED = {"device": "xdp:eth0", "address": None}
OWN = "192.0.2.7"
UDP_SEGMENT = 103


@pytest.fixture
def world(world):
    give_the_kernel_our_addresses(world)
    return world


def test_udpdk_gets_its_ports_and_the_kernel_the_rest(world):
    kernels, udp = world.socket(OURS, 5000, world.host), world.socket()
    with tcp_transfer(world):
        pong = world.pong(**SHARED)
        for size in 0, 100, 1472, 1473, 65507:
            assert_echoes(udp, bytes(size))
        assert kernels_datagrams(world.host) == (0, 0)
        udp.sendto(bytes(9000), (OURS, 5000))
        assert kernels.recv(65536) == bytes(9000)
        assert " 1 received" in world.peer.run("ping", "-n", "-c1", "-W20", "-s9000", OURS)
        (interface,) = pong.stats()["interfaces"]
        assert interface["shared"]
        assert interface["addresses"] == [{"address": OURS, "prefix_length": 24}]
        assert pong.drops() == {}
        pong.stop()


def test_ipv6(world):
    add_address(world.host, f"{OURS6}/64")
    world.add_ipv6()
    agent, udp = world.agent(**SHARED), world.socket(PEERS6)
    fd, kernels = agent.socket(7, ipv6=True), world.socket(OURS6, 5000, world.host)
    for size in 1, 1453, 65527:
        agent.assert_echoes(fd, udp, bytes(size), (OURS6, 7))
    assert kernels_datagrams(world.host) == (0, 0)
    udp.sendto(bytes(9000), (OURS6, 5000))
    assert kernels.recv(65536) == bytes(9000)


def test_a_port_is_one_sides_at_a_time(world):
    agent, udp = world.agent(**SHARED), world.socket()
    kernels = world.socket(OURS, 7, world.host)
    assert agent("socket", 7) == -errno.EADDRINUSE
    kernels.close()
    fd = agent.socket(7)
    with pytest.raises(OSError, match=os.strerror(errno.EADDRINUSE)):
        world.socket(OURS, 7, world.host)
    assert agent("close", fd) == 0
    kernels = world.socket(OURS, 7, world.host)
    udp.sendto(b"yours again", (OURS, 7))
    assert kernels.recv(99) == b"yours again"
    assert agent.stats()["ports"][0]["rx_packets"] == 0


def test_a_stranger_to_a_connected_socket_is_refused_by_the_kernel(world):
    agent, stranger = world.agent(**SHARED), world.socket()
    assert agent("connect", agent.socket(7), PEERS, 9) == 0
    stranger.connect((OURS, 7))
    stranger.send(b"hello")
    with pytest.raises(ConnectionRefusedError):
        stranger.recv(9)
    assert agent.stats()["ports"][0]["rx_packets"] == 1


@pytest.mark.parametrize(("ours", "peers"), [(OURS, PEERS), (OURS6, PEERS6)])
def test_a_connected_socket_of_the_kernels_comes_before_our_wildcard(world, ours, peers):
    if ours == OURS6:
        add_address(world.host, f"{OURS6}/64")
        world.add_ipv6()
    agent, first, second = world.agent(**SHARED), world.socket(peers, 8), world.socket(peers, 9)
    wildcard, connected = (agent.socket(7, ipv6=ours == OURS6, shared=True) for _ in range(2))
    assert agent("connect", connected, peers, 8) == 0
    agent.assert_echoes(connected, first, b"udpdk's", (ours, 7))
    assert kernels_datagrams(world.host) == (0, 0)

    assert agent("close", connected) == 0
    with inside(world.host):
        kernels = world.stack.enter_context(socket.socket(first.family, socket.SOCK_DGRAM))
    kernels.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    kernels.settimeout(PATIENCE)
    kernels.bind((ours, 7))
    kernels.connect((peers, 8))
    for size in 1, 4000:
        first.sendto(bytes(size), (ours, 7))
        assert kernels.recv(9999) == bytes(size)
        agent.assert_echoes(wildcard, second, bytes(size), (ours, 7))
    assert kernels_datagrams(world.host) == (2, 0)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 1, 0), (1, 0, 2)])
def test_fragments_in_any_order_reach_their_owner(world, order):
    world.pong(**SHARED)
    kernels, udp, wire = world.socket(OURS, 5000, world.host), world.socket(port=7), world.wire()
    payload = os.urandom(4000)
    ours, theirs = (
        frames.fragments(frames.udp(payload, 7, port), port, 1500) for port in (ECHO[1], 5000)
    )
    for index in order:
        wire.send(ours[index])
        wire.send(theirs[index])
    assert kernels.recv(65536) == udp.recv(65536) == payload
    assert kernels_datagrams(world.host)[0] == (1 if order[0] == 0 else 2)


def test_an_id_that_is_used_again_follows_its_new_port(world):
    world.pong(**SHARED)
    kernels, udp, wire = world.socket(OURS, 5000, world.host), world.socket(port=7), world.wire()
    for port, receiver in (ECHO[1], udp), (5000, kernels), (ECHO[1], udp):
        for frame in frames.fragments(frames.udp(bytes(4000), 7, port), 1, 1500):
            wire.send(frame)
        assert receiver.recv(65536) == bytes(4000)


def next_datagram(wire):
    while (frame := wire.recv(2000))[23] != socket.IPPROTO_UDP:
        pass
    return frame


def next_hop_of(agent, fd, wire, destination):
    assert agent("send", fd, destination, 9, 4, 1) == (1, 0)
    return next_datagram(wire)[:6]


def test_routes_and_neighbours_follow_the_kernels(world):
    agent, wire = world.agent(**SHARED), world.wire(IPV4)
    fd, far = agent.socket(), "203.0.113.9"
    first, second = bytes.fromhex("0200000000aa"), bytes.fromhex("0200000000bb")
    assert agent("send", fd, far, 9, 4, 1) == (0, errno.ENETUNREACH)
    for change, expected in [
        (f"route add default via {PEERS}", PEER_MAC),
        (f"neighbour add 192.0.2.9 dev eth0 lladdr {first.hex(':')}", PEER_MAC),
        (f"route add {far} via 192.0.2.9", first),
        (f"neighbour change 192.0.2.9 dev eth0 lladdr {second.hex(':')}", second),
        (f"route add default via {PEERS} table 7", second),
        (f"rule add to {far} table 7", PEER_MAC),
    ]:
        world.host.ip(change)
        agent.stats()  # the thread that answers this has heard of the change
        assert next_hop_of(agent, fd, wire, far) == expected
    assert kernels_datagrams(world.host) == (0, 0)

    add_second_link(world)
    world.host.ip(f"route add {far} via 198.51.100.2 table 7")
    world.peer.ip(f"address add {far}/32 dev lo")
    udp = world.socket(far, 9)
    agent.stats()
    assert agent("send", fd, far, 9, 4, 1) == (1, 0)
    assert udp.recvfrom(9)[1][0] == "198.51.100.1"


def add_detour(world):
    """Table 7 leads to another router than the main one. Returns its MAC address."""
    mac = bytes.fromhex("0200000000aa")
    world.host.ip(f"neighbour add 192.0.2.9 dev eth0 lladdr {mac.hex(':')}")
    world.host.ip(f"neighbour replace {PEERS} dev eth0 lladdr {PEER_MAC.hex(':')}")
    world.host.ip(f"route add default via {PEERS}")
    world.host.ip("route add default via 192.0.2.9 table 7")
    return mac


def test_rules_on_ports_and_a_routes_hop_limit_apply(world):
    detour, far = add_detour(world), "203.0.113.9"
    world.host.ip("rule add ipproto udp sport 8 table 7")
    agent, wire = world.agent(**SHARED), world.wire(IPV4)
    fd, other = agent.socket(7), agent.socket(8)
    assert next_hop_of(agent, fd, wire, far) == PEER_MAC
    assert next_hop_of(agent, other, wire, far) == detour

    world.host.ip("rule add ipproto udp dport 10 prohibit")
    agent.stats()
    assert next_hop_of(agent, fd, wire, far) == PEER_MAC
    assert agent("send", fd, far, 10, 4, 1) == (0, errno.EACCES)
    assert kernels_datagrams(world.host) == (0, 0)

    world.host.ip(f"route change default via {PEERS} hoplimit 7")
    agent.stats()
    assert agent("send", fd, far, 9, 4, 1) == (1, 0)
    assert next_datagram(wire)[22] == 7


WITH_EACH_TOS = """
import socket
udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
for tos in 0, 0x10, 0x11:
    udp.setsockopt(socket.SOL_IP, socket.IP_TOS, tos)
    udp.sendto(b"x", ("203.0.113.9", 9))
"""


def test_rules_on_tos_apply(world):
    detour, wire = add_detour(world), world.wire(IPV4)
    world.host.ip("rule add tos 0x10 table 7")
    world.run([*RUN, "-i", "eth0", sys.executable, "-c", WITH_EACH_TOS]).finish()
    assert [next_datagram(wire)[:6] for _ in range(3)] == [PEER_MAC, detour, detour]
    assert kernels_datagrams(world.host) == (0, 0)


def test_addresses_and_the_link_follow_the_kernels(world):
    agent, udp = world.agent(**SHARED), world.socket()
    fd = agent.socket(7)
    world.host.ip("address add 192.0.2.11/24 dev eth0 label eth0:1")
    world.host.ip("link set eth0 address 02:00:00:00:00:11 mtu 1400")
    agent.stats()
    udp.sendto(b"four", ("192.0.2.11", 7))
    assert agent("receive", fd)[0] == 4
    agent.assert_echoes(fd, udp, bytes(1372), (OURS, 7))
    assert agent("send", fd, PEERS, udp.getsockname()[1], 1450, 1) == (1, 0)
    assert len(udp.recv(2000)) == 1450
    assert agent.stats()["ports"][0]["tx_packets"] == 3
    assert kernels_datagrams(world.host) == (0, 0)


def test_what_outgrows_our_frames_goes_through_the_kernel(world):
    pong, udp, wire = world.pong(**SHARED), world.socket(port=7), world.wire()
    world.set_mtu(3000)
    pong.stats()
    for size in 1472, 2500, 9000:
        assert_echoes(udp, bytes(size))
    datagram = frames.udp(bytes(2900), 7, ECHO[1])
    wire.send(frames.ipv4(datagram[:64], more=True))
    wire.send(frames.ipv4(datagram[64:], offset=64))
    assert udp.recv(9999) == bytes(2900)
    assert kernels_datagrams(world.host)[0] == 3


def test_a_local_peers_segments_stay_apart_in_generic_mode(world):
    world.host.ip("address flush dev eth0")
    world.host.ip(f"link add br0 up address {OUR_MAC.hex(':')} type bridge mcast_snooping 0")
    world.host.ip("link set eth0 master br0")
    world.host.ip(f"address add {OURS}/24 dev br0")
    add_address(world.host, f"{OURS6}/64", "br0")
    world.add_ipv6()
    agent = world.agent("xdp:br0", address=None)
    fd = agent.socket(7, ipv6=True)
    for ours, peers in (OURS, PEERS), (OURS6, PEERS6):
        udp = world.socket(peers)
        udp.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 500)
        for count in 2, 10:
            udp.sendto(bytes(500 * count), (ours, 7))
            assert [agent("receive", fd)[0] for _ in range(count)] == [500] * count
    world.wire().send(frames.ipv4(frames.udp(b"from afar", 9, 7)))
    assert agent("receive", fd)[0] == 9
    assert agent.stats()["ports"][0]["rx_packets"] == 25


def test_a_silent_neighbour_is_the_kernels_to_report(world):
    world.host.ip("ntable change name arp_cache dev eth0 retrans 20")
    agent = world.agent(**SHARED)
    fd = agent.socket()
    assert agent("send", fd, "192.0.2.99", 9, 4, 1) == (1, 0)
    assert kernels_datagrams(world.host) == (0, 1)
    assert agent("connect", fd, PEERS, 9) == 0
    assert agent("send", fd, PEERS, 9, 4, 1) == (1, 0)
    assert agent("receive", fd)[0] == -errno.ECONNREFUSED


@pytest.mark.parametrize("address", [None, OWN])
def test_every_queue_is_served(world, address):
    world.set_queues(4)
    give_the_kernel_our_addresses(world)
    world.pong("xdp:eth0", address=address)
    for _ in range(64):
        assert_echoes(world.socket(), b"any queue", (address or OURS, ECHO[1]))
    counts = dict(line.split() for line in world.host.run("ethtool", "-S", "eth0").splitlines()[1:])
    assert all(int(counts[f"rx_queue_{queue}_xdp_redirect:"]) for queue in range(4))
    assert kernels_datagrams(world.host) == (0, 0)


def test_with_its_own_address_udpdk_takes_only_that(world):
    kernels, udp = world.socket(OURS, ECHO[1], world.host), world.socket()
    with tcp_transfer(world):
        world.pong("xdp:eth0", address=OWN)
        assert_echoes(udp, bytes(5000), (OWN, ECHO[1]))
        udp.sendto(b"the kernel's", ECHO)
        assert kernels.recv(99) == b"the kernel's"
        for address in OWN, OURS:
            assert " 1 received" in world.peer.run("ping", "-n", "-c1", "-W20", address)


def test_both_hear_a_broadcast(world):
    agent, udp = world.agent("xdp:eth0", address=OWN), world.socket()
    fd, kernels = agent.socket(7), world.socket("0.0.0.0", 7, world.host)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    udp.sendto(bytes(3000), ("192.0.2.255", 7))
    assert len(kernels.recv(9999)) == agent("receive", fd)[0] == 3000


def test_the_kernel_keeps_an_address_that_both_have(world):
    add_address(world.host, f"{OURS6}/64")
    world.add_ipv6()
    link_local = "fe80::ff:fe00:1%eth0"  # both make it from the MAC address
    with tcp_transfer(world):
        agent = world.agent("xdp:eth0", more="ip6_addr = 2001:db8::7")
        fd = agent.socket(7, ipv6=True)
        agent.assert_echoes(fd, world.socket(), b"udp", (OURS, 7))
        agent.assert_echoes(fd, world.socket(PEERS6), b"udp", ("2001:db8::7", 7))
        assert " 1 received" in world.peer.run("ping", "-n", "-c1", "-W20", link_local)
        assert " 1 received" in world.host.run("ping", "-n", "-c1", "-W20", "fe80::ff:fe00:2%eth0")


@pytest.mark.parametrize("address", [None, OWN])
def test_after_kill_the_kernel_has_it_all_and_the_next_start_works(world, address):
    udp = world.socket()
    world.pong("xdp:eth0", address=address).process.kill()
    wait_for(lambda: "xdp" not in world.host.ip("link show eth0"), "the instance to end")
    with world.socket(OURS, ECHO[1], world.host) as kernels:
        udp.sendto(b"back", ECHO)
        assert kernels.recv(9) == b"back"
    world.pong(**SHARED)
    assert_echoes(udp, b"again")


def test_a_link_that_was_down_costs_no_core(world):
    pong = world.pong("xdp:eth0", address=OWN)
    world.host.ip("link set eth0 down")
    pong.await_link("down")
    world.host.ip("link set eth0 up")
    pong.await_link("up")
    assert_echoes(world.socket(), b"back", (OWN, ECHO[1]))
    tasks = list(Path(f"/proc/{pong.pid}/task").iterdir())
    wait_for(lambda: all(") S " in (task / "stat").read_text() for task in tasks), "all to sleep")


def build_foreign(folder, name):
    source, built = Path(__file__).parents[1] / "clients/foreign.bpf.c", folder / "foreign.o"
    headers = f"-idirafter/usr/include/{sysconfig.get_config_var('MULTIARCH')}"
    options = ["-target", "bpf", "-O2", "-g", headers, f"-Dforeign={name}"]
    subprocess.check_call(["clang", *options, "-c", source, "-o", built])
    return built


# The second name is that of libxdp's program, which DPDK's driver attaches too.
@pytest.mark.parametrize(("name", "mode"), [("foreign", "xdp"), ("xsk_def_prog", "xdpgeneric")])
def test_another_program_is_never_displaced(world, name, mode):
    world.host.ip(f"link set eth0 {mode} object {build_foreign(world.folder, name)} section xdp")
    before = world.host.ip("link show eth0")
    refused = world.run([program("pingpong"), "-c", "xdp:eth0", "-f", "pong"])
    assert refused.popen.wait(20) == 1
    assert refused.stderr.startswith("udpdk: xdp:eth0: XDP program ")
    assert world.host.ip("link show eth0") == before
    world.host.ip(refused.stderr.split('"')[1].removeprefix("ip "))
    assert "xdp" not in world.host.ip("link show eth0")


def test_what_dpdks_driver_leaves_behind_does_not_hinder_a_start(world):
    for _ in range(2):
        world.pong("net_af_xdp0,iface=eth0", address=OWN).process.kill()
        assert "xdp" in world.host.ip("link show eth0")
    world.pong(**SHARED)
    assert_echoes(world.socket(), b"hello")


@pytest.mark.parametrize("pattern", ["epoll", "thread", "batch"])
def test_oai_shares_one_address_with_the_control_plane(world, pattern):
    add_second_link(world)
    command = ["env", "UDPDK_CONFIG=xdp:eth0", BUILD / "tests/gtp_like", pattern]
    with tcp_transfer(world):
        oai = world.run([*command, OURS, "198.51.100.1"]).wait_for_text("listening")
        for size in 100, 1516:
            assert_echoes(world.socket(), bytes(size), (OURS, 2152))
        assert kernels_datagrams(world.host) == (0, 0)
        udp, wire = world.socket(port=7), world.wire()
        for frame in reversed(frames.fragments(frames.udp(bytes(2000), 7, 2152), 1, 1500)):
            wire.send(frame)
        assert udp.recv(9999) == bytes(2000)
        assert "GTP-U on 198.51.100.1 port 2152 stays on the kernel" in oai.stderr
        assert oai.interrupt() == {"failures": 0}
