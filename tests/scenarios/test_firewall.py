"""On an address that the kernel has too, the host's firewall applies as it does on the kernel."""

import errno
import json
import socket
import subprocess
import sys

import firewalls
import frames
import pytest
from beside import kernels_datagrams
from firewalls import chain, counted, nft
from frames import IPV4, OURS, OURS6, PEERS, PEERS6
from policed import DROP_9000, OPEN, SHARED, Echo, assert_dropped, await_refusal, udp_on
from world import RUN, add_address

from bench.lab import program, wait_for

pytestmark = pytest.mark.usefixtures("kernels_address")


def test_a_drop_rule_applies_from_the_start_and_says_so_once(world):
    nft(world.host, DROP_9000)
    echo = Echo(world)
    assert_dropped(world)
    echo.assert_accelerated(9001)
    assert echo.paths() == {9000: "kernel", 9001: "udpdk"}
    reason = "a rule in chain input of the firewall's table inet t may drop it"
    assert reason in world.host.run(program("ctl"), "sockets")
    for options in ["-c", "xdp:eth0"], []:
        command = [*world.host.prefix, program("ctl"), "doctor", *options]
        text = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
        assert f"on eth0, UDP on port 9000 goes through the kernel: {reason}" in text
        assert f"in {echo.name}, all UDP on port 9000 goes through the kernel" in text
    nft(world.host, chain("input", "udp dport 1 drop"))
    assert echo.end().count(f"udpdk: UDP port 9000 goes through the kernel: {reason}\n") == 1


@pytest.mark.parametrize("settings", [SHARED, {"device": "xdp:eth0"}, {"device": "packet:eth0"}])
def test_a_linked_program_obeys_in_both_directions(world, settings):
    agent, udp = world.agent(**settings), world.socket(port=7)
    fd, connected = agent.socket(9000), agent.socket(9001)
    assert agent("connect", connected, PEERS, 7) == 0
    agent.assert_echoes(fd, udp, b"before", OPEN)
    assert (kernels_datagrams(world.host) == (0, 0)) == settings["device"].startswith("xdp")
    nft(world.host, chain("input", "udp length 17 counter drop"))
    nft(world.host, chain("output", "udp dport 9 drop"))
    await_refusal(agent, fd, PEERS, 9)
    for each, port in (fd, 9000), (connected, 9001):
        udp.sendto(b"forbidden", (OURS, port))
        agent.assert_echoes(each, udp, b"allowed", (OURS, port))
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    for payload in b"forbidden", b"to all":
        udp.sendto(payload, ("192.0.2.255", 9000))
    assert agent("receive", fd)[0] == 6
    agent.assert_echoes(fd, udp, b"once", OPEN)
    assert counted(world.host) == 3


@pytest.mark.parametrize("settings", [SHARED, {"device": "xdp:eth0"}, {"device": "packet:eth0"}])
def test_the_links_broadcast_address_is_no_way_round_the_firewall(world, settings):
    nft(world.host, chain("input", "udp sport 9 counter drop"))
    agent, wire = world.agent(**settings), world.wire()
    fd = agent.socket(9000)
    for payload, port in (b"forbidden", 9), (b"once", 7):
        wire.send(b"\xff" * 6 + frames.ipv4(frames.udp(payload, port, 9000))[6:])
    assert agent("receive", fd)[0] == 4
    agent.assert_echoes(fd, world.socket(), b"the next", OPEN)
    assert counted(world.host) == 1


@pytest.mark.parametrize("settings", [SHARED, {"device": "xdp:eth0"}, {"device": "packet:eth0"}])
def test_what_is_sent_to_many_passes_the_firewall(world, settings):
    world.host.ip("route add 224.0.0.0/4 dev eth0")
    nft(world.host, chain("output", "udp dport 9 drop"))
    agent, wire = world.agent(**settings), world.wire(IPV4)
    fd = agent.socket()
    assert agent("set", fd, socket.SO_BROADCAST, 1) == 0
    for many in "192.0.2.255", "239.1.1.1":
        assert agent("send", fd, many, 9, 4, 1) == (0, errno.EPERM)
        assert agent("send", fd, many, 8, 4, 1) == (1, 0)
        assert udp_on(wire) == [8]


def test_a_new_rule_outdates_the_routes_that_senders_remember(world):
    agent = world.agent(**SHARED)
    fd = agent.socket(9000)
    for _ in range(3):  # they are also outdated once a second
        nft(world.host, "flush ruleset")
        wait_for(lambda: agent.stats()["sockets"][0]["path"] != "kernel", "the rule to go")
        assert agent("send", fd, PEERS, 7, 4, 1) == (1, 0)
        nft(world.host, chain("output", "udp sport 9000 drop"))
        wait_for(lambda: agent.stats()["sockets"][0]["path"] == "kernel", "the rule to be seen")
        assert agent("send", fd, PEERS, 7, 4, 1) == (0, errno.EPERM)


def test_an_address_of_udpdks_own_is_not_the_firewalls(world):
    nft(world.host, chain("input", "meta l4proto udp drop") + chain("output", "drop"))
    agent = world.agent("xdp:eth0", address="192.0.2.7")
    agent.assert_echoes(agent.socket(9000), world.socket(), b"mine", ("192.0.2.7", 9000))


def test_a_link_local_address_that_both_make_is_no_fallback(world):
    add_address(world.host, f"{OURS6}/64")
    _, path = world.config("packet:eth0", "192.0.2.7", "ip6_addr = 2001:db8::7")
    echo = Echo(world, config=("-c", path))
    assert echo.paths() == {9000: "udpdk", 9001: "udpdk"}
    echo.end()


@pytest.mark.parametrize("firewall", ["ufw", "firewalld"])
def test_an_open_port_stays_accelerated_behind_a_firewall(world, firewall):
    add_address(world.host, f"{OURS6}/64")
    world.add_ipv6()
    world.peer.run("ping", "-n", "-c1", "-W20", OURS6)
    firewalls.like_docker(world.host, "legacy")
    if firewall == "ufw":
        firewalls.like_ufw(world.host, "nft")
    else:
        firewalls.like_firewalld(world.host)
    echo = Echo(world)
    echo.assert_accelerated(9000)
    echo.assert_accelerated(9000, PEERS6, OURS6)
    assert echo.paths() == {9000: "udpdk", 9001: "kernel"}
    echo.end()


def test_bypass_by_the_flag_and_by_the_key(world):
    nft(world.host, DROP_9000)
    echo = Echo(world, "--bypass-host-policy")
    echo.assert_accelerated(9000)
    echo.end()
    agent = world.agent(**SHARED, more="host_policy = Bypass")
    agent.assert_echoes(agent.socket(9000), world.socket(), b"past", OPEN)
    assert counted(world.host) == 0


ON_LOOPBACK = """
import socket
sender, receiver = (socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in range(2))
receiver.bind(("127.0.0.1", 9000))
for port in 9000, 9001:
    sender.sendto(b"%d" % port, ("127.0.0.1", port))
    if port == 9000:
        receiver.close()
        receiver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        receiver.bind(("127.0.0.1", 9001))
assert receiver.recv(9) == b"9001"
"""


def test_loopback_obeys_too(world):
    nft(world.host, DROP_9000)
    process = world.run([*RUN, "--loopback", sys.executable, "-c", ON_LOOPBACK])
    process.finish()
    assert counted(world.host) == 1
    assert json.loads(process.stderr.splitlines()[-1])["udpdk"] == {"sent": 1, "received": 1}
