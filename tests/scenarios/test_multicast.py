"""Groups, as a Linux bridge that snoops on IGMP and MLD sees them."""

import errno
import json
import random
import socket
import sys

import pytest
from frames import OURS, OURS6, PEERS, PEERS6
from world import add_address, inside

from bench.lab import wait_for

JOIN, BLOCK, LEAVE, JOIN_SOURCE, LEAVE_SOURCE = 42, 43, 45, 46, 47
ALL_TYPES = 3
IPV6 = f"ip6_addr = {OURS6}"
GROUPS = {"239.1.2.3": PEERS, "ff0e::123": PEERS6}  # each with a source
CURRENT, OLDER = (3, 2), (2, 1)  # versions of IGMP and MLD


def add_bridge(world, versions):
    """Puts the peer's end of the link in a bridge."""
    world.peer.ip(
        f"link add br0 type bridge mcast_igmp_version {versions[0]} mcast_mld_version {versions[1]}"
        " mcast_last_member_interval 10 mcast_query_response_interval 20"
        " mcast_startup_query_interval 30 mcast_startup_query_count 100"
    )
    world.peer.ip("link set eth0 master br0")
    world.peer.ip("link set br0 up")
    add_address(world.peer, "2001:db8:9::9/64", "br0")


def start_querier(world):
    world.peer.ip("link set br0 type bridge mcast_querier 1")


def await_groups(world, expected):
    """`expected` maps a group to the sources that it is limited to."""

    def snooped():
        entries = json.loads(world.peer.run("bridge", "-d", "-j", "mdb"))[0]["mdb"]
        return {
            entry["grp"]: [source["address"] for source in entry.get("source_list", [])]
            for entry in entries
            if entry["port"] == "eth0" and entry["grp"] in GROUPS and "src" not in entry
        }

    wait_for(lambda: snooped() == expected, f"the bridge to know of {expected}")


def members(agent):
    return {group: agent.socket(ipv6=":" in group) for group in GROUPS}


def test_joins_and_leaves(world, device):
    agent = world.agent(device, more=IPV6)
    add_bridge(world, CURRENT)
    world.peer.run("bridge", "link", "set", "dev", "eth0", "fastleave", "on")
    fds = members(agent)
    for group, fd in fds.items():
        assert agent("group", fd, JOIN, group) == 0
    await_groups(world, {group: [] for group in GROUPS})
    assert agent("group", fds["239.1.2.3"], LEAVE, "239.1.2.3") == 0
    await_groups(world, {"ff0e::123": []})
    assert agent("close", fds["ff0e::123"]) == 0
    await_groups(world, {})


def test_source_specific_joins_and_leaves(world):
    agent = world.agent("xdp:eth0", more=IPV6)
    add_bridge(world, CURRENT)
    start_querier(world)
    fds = members(agent)
    for group, source in GROUPS.items():
        assert agent("group", fds[group], JOIN_SOURCE, group, source) == 0
    await_groups(world, {group: [source] for group, source in GROUPS.items()})
    for group, source in GROUPS.items():
        assert agent("group", fds[group], LEAVE_SOURCE, group, source) == 0
    await_groups(world, {})


@pytest.mark.parametrize("versions", [CURRENT, OLDER], ids=["current", "older"])
def test_a_querier_that_comes_later_is_answered(world, versions):
    agent = world.agent("packet:eth0", more=IPV6)
    agent.await_link("up")
    wire, fds = world.wire(ALL_TYPES), members(agent)
    for group, fd in fds.items():
        assert agent("group", fd, JOIN, group) == 0
        packed = socket.inet_pton(socket.AF_INET6 if ":" in group else socket.AF_INET, group)
        for _ in range(2):  # after which only a query gets a report
            while packed not in wire.recv(2000):
                pass
    add_bridge(world, versions)
    start_querier(world)
    await_groups(world, {group: [] for group in GROUPS})
    for fd in fds.values():
        assert agent("close", fd) == 0
    await_groups(world, {})


def test_every_member_gets_a_large_datagram_unless_it_blocks_the_source(world, device):
    agent = world.agent(device, more=IPV6)
    world.add_ipv6()
    world.peer.ip("route add 239.0.0.0/8 dev eth0")
    payload = random.Random(9).randbytes(60000)
    for port, (group, source) in enumerate(GROUPS.items(), 9):
        udp = world.socket(source)
        fds = [agent.socket(port, ipv6=":" in group, shared=True) for _ in range(3)]
        deaf = agent.socket(port, timeout=0.001, ipv6=":" in group, shared=True)
        assert agent("group", fds[0], JOIN_SOURCE, group, source) == 0
        for fd in *fds[1:], deaf:
            assert agent("group", fd, JOIN, group) == 0
        assert agent("group", deaf, BLOCK, group, source) == 0
        udp.sendto(payload, (group, port))
        for fd in fds:
            assert agent("echo", fd) == len(payload)
            assert udp.recv(65536) == payload
        assert agent("receive", deaf)[0] == -errno.EAGAIN


def test_linux_gets_what_we_send_to_its_groups(world, device):
    agent = world.agent(device, more=f"{IPV6}\nroute = 239.0.0.0/8")
    world.add_ipv6()
    with inside(world.peer):
        index = socket.if_nametoindex("eth0").to_bytes(4, sys.byteorder)
    for port, (group, ours) in enumerate(zip(GROUPS, [OURS, OURS6], strict=True), 7):
        udp = world.socket(group, port)
        packed = socket.inet_pton(udp.family, group)
        if ours == OURS:
            udp.setsockopt(socket.SOL_IP, socket.IP_ADD_MEMBERSHIP, packed + bytes(4) + index)
        else:
            udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, packed + index)
        assert agent("send", agent.socket(ipv6=ours == OURS6), group, port, 60000, 1) == (1, 0)
        datagram, sender = udp.recvfrom(65536)
        assert (len(datagram), sender[0]) == (60000, ours)
