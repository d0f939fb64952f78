"""IPv6, and ICMP errors of both families, with Linux as the peer."""

import errno
import random
import socket
from pathlib import Path

import pytest
from frames import OURS, OURS6, PEERS, PEERS6
from world import PATIENCE, inside

from bench.lab import wait_for

IPV6 = f"ip6_addr = {OURS6}"
LINK_LOCAL = "fe80::ff:fe00:1"
PAYLOAD = random.Random(6).randbytes(65527)


def test_datagrams_of_every_size_go_both_ways(world, device):
    agent = world.agent(device, more=IPV6)
    world.add_ipv6()
    fd, udp = agent.socket(9, ipv6=True), world.socket(PEERS6)
    for size in 0, 1, 1452, 1453, 2888, 2889, 65507, 65526, 65527:
        agent.assert_echoes(fd, udp, PAYLOAD[:size], (OURS6, 9))
    assert agent("send", fd, PEERS6, 7, 65528, 1) == (0, errno.EMSGSIZE)

    agent.assert_echoes(fd, world.socket(), b"the same socket", (OURS, 9))
    with inside(world.peer):
        scope = socket.if_nametoindex("eth0")
    agent.assert_echoes(fd, world.socket("::"), b"on the link", (LINK_LOCAL, 9, 0, scope))


def test_the_first_datagram_waits_whole_for_neighbour_discovery(world, device):
    agent = world.agent(device, more=IPV6)
    world.add_ipv6()
    udp = world.socket(PEERS6, 7)
    assert agent("send", agent.socket(ipv6=True), PEERS6, 7, 65527, 1) == (1, 0)
    assert len(udp.recv(65536)) == 65527


def test_ping(world, device):
    world.agent(device, more=IPV6)
    world.add_ipv6()
    for target in OURS6, f"-s 20000 {OURS6}", f"{LINK_LOCAL}%eth0", "-L ff02::1%eth0":
        output = world.peer.run("ping", "-n", "-c1", f"-W{PATIENCE}", *target.split())
        assert f"from {OURS6 if OURS6 in target else LINK_LOCAL}" in output


def test_linux_cannot_take_our_address(world):
    world.agent("packet:eth0", more=IPV6)
    world.add_ipv6()
    with inside(world.peer):
        Path("/proc/sys/net/ipv6/conf/eth0/accept_dad").write_text("1")
        Path("/proc/sys/net/ipv6/conf/eth0/router_solicitation_delay").write_text("0")
    world.peer.ip(f"address add {OURS6}/64 dev eth0")
    wait_for(lambda: "dadfailed" in world.peer.ip("-6 address"), "the duplicate to be found")


def test_a_closed_port_is_refused_in_both_directions(world, device):
    agent = world.agent(device, more=IPV6)
    world.add_ipv6()
    for ours, peers in (OURS, PEERS), (OURS6, PEERS6):
        udp, fd = world.socket(peers), agent.socket(ipv6=ours == OURS6)
        udp.connect((ours, 9))
        assert agent("connect", fd, peers, 9) == 0
        for size in 1, 5000:
            udp.send(PAYLOAD[:size])
            with pytest.raises(ConnectionRefusedError):
                udp.recv(1)
            assert agent("send", fd, peers, 9, size, 1) == (1, 0)
            assert agent("receive", fd)[0] == -errno.ECONNREFUSED
