"""NAT and conntrack see udpdk's flows as they see the kernel's."""

import errno
import os
import signal

import firewalls
import pytest
from beside import kernels_datagrams
from firewalls import chain, nft
from frames import OURS, PEERS
from policed import OPEN, SHARED, Echo, await_conntrack, monitor_of
from world import assert_echoes, stop

from bench.lab import wait_for
from bench.usage import status_kb

pytestmark = pytest.mark.usefixtures("kernels_address")


def test_dnat_answers_from_the_port_that_was_asked_also_once_the_rule_is_gone(world):
    nft(world.host, chain("prerouting", f"udp dport 7053 dnat ip to {OURS}:9000", kind="nat"))
    echo, udp = Echo(world), world.socket()
    assert_echoes(udp, b"translated", (OURS, 7053))
    echo.assert_accelerated(9001)
    nft(world.host, "flush chain inet t prerouting\n" + chain("input", "ct state invalid drop"))
    wait_for(lambda: echo.paths()[9000] != "kernel", "the rule to go")
    assert_echoes(udp, b"still", (OURS, 7053))
    echo.assert_accelerated(9000)
    assert "conntrack applies NAT to it" in echo.end()
    echo = Echo(world)  # has heard of neither the rule nor the connection
    assert_echoes(udp, b"after a restart", (OURS, 7053))
    echo.end()


def test_masquerade_hides_a_private_source(world):
    world.host.ip("address add 10.0.0.1/24 dev eth0")
    world.host.ip(f"route add {PEERS} dev eth0 src 10.0.0.1")
    nft(world.host, chain("postrouting", "ip saddr 10.0.0.1 masquerade", kind="nat"))
    agent, udp = world.agent(**SHARED), world.socket(port=7)
    fd = agent.socket(9000)
    assert agent("send", fd, PEERS, 7, 4, 1) == (1, 0)
    assert udp.recvfrom(9)[1] == OPEN
    udp.sendto(b"answer", OPEN)
    assert agent("receive", fd)[0] == 6


def add_container(world):
    container = world.new_host()
    world.host.connect(container, "eth1")
    world.host.ip("address add 172.17.0.1/16 dev eth1")
    container.ip("address add 172.17.0.2/16 dev eth0")
    container.ip("route add default via 172.17.0.1")
    world.host.run("sysctl", "-q", "net.ipv4.ip_forward=1")
    nft(world.host, chain("postrouting", "ip saddr 172.17.0.0/16 masquerade", kind="nat"))
    return world.socket("0.0.0.0", 9000, container)


def test_the_answer_to_a_masqueraded_container_is_not_taken(world):
    inner, echo, udp = add_container(world), Echo(world), world.socket(port=7)
    monitor = monitor_of(echo.pid)
    daemon = status_kb(monitor, "PPid")
    stop(daemon)  # or it would continue its child
    stop(monitor)  # the answer may be quicker than it is
    inner.sendto(b"question", (PEERS, 7))
    udp.sendto(b"answer", udp.recvfrom(9)[1])
    assert inner.recv(9) == b"answer"
    os.kill(monitor, signal.SIGCONT)
    os.kill(daemon, signal.SIGCONT)

    other = world.socket(port=8)

    def is_taken():
        before = kernels_datagrams(world.host)
        assert_echoes(other, b"another flow", OPEN)
        return kernels_datagrams(world.host) == before

    wait_for(is_taken, "udpdk to take the flow")
    echo.end()


def test_a_masqueraded_container_does_not_take_a_flow_of_ours(world):
    inner, agent, udp = add_container(world), world.agent(**SHARED), world.socket(port=7)
    fd = agent.socket(9000)
    assert agent("send", fd, PEERS, 7, 4, 1) == (1, 0)
    assert udp.recvfrom(9)[1] == OPEN
    await_conntrack(world, 7)
    inner.sendto(b"question", (PEERS, 7))
    assert udp.recvfrom(9)[1] != OPEN
    agent.assert_echoes(fd, udp, b"still ours", OPEN)
    assert kernels_datagrams(world.host) == (0, 0)


def test_a_flow_that_only_receives_is_taken_too_where_the_host_masquerades(world):
    add_container(world)
    agent, udp = world.agent(**SHARED), world.socket()
    fd = agent.socket(9000)

    def passes_the_kernel():
        before = kernels_datagrams(world.host)
        udp.sendto(b"four", OPEN)
        assert agent("receive", fd)[0] == 4
        return kernels_datagrams(world.host) != before

    assert passes_the_kernel()
    wait_for(lambda: not passes_the_kernel(), "udpdk to take the flow")


def test_an_established_flow_outlives_the_closing_of_its_port(world):
    firewalls.like_ufw(world.host, "nft")
    echo, udp = Echo(world), world.socket(port=7)
    assert_echoes(udp, b"open", OPEN)
    await_conntrack(world, 7)
    world.host.run("iptables-nft", "-F", "opened")
    echo.await_path(9000, "kernel")
    assert_echoes(udp, b"established", OPEN)
    echo.end()


def test_a_client_behind_a_firewall_gets_its_answer_and_its_icmp_errors(world):
    firewalls.like_ufw(world.host, "nft")
    agent, udp = world.agent(**SHARED), world.socket(port=7)
    client, opened = agent.socket(), agent.socket(9000)
    assert agent("send", client, PEERS, 7, 4, 1) == (1, 0)
    udp.sendto(b"answer", udp.recvfrom(9)[1])
    assert agent("receive", client)[0] == 6
    assert agent("connect", opened, PEERS, 9) == 0
    assert agent("send", opened, PEERS, 9, 4, 1) == (1, 0)
    assert agent("receive", opened)[0] == -errno.ECONNREFUSED

    world.host.run("sh", "-c", "conntrack -F 2>/dev/null")  # as when the entry has expired
    world.peer.run("sysctl", "-q", "net.ipv4.icmp_ratemask=0")
    refused = (0, errno.ECONNREFUSED)
    wait_for(lambda: agent("send", opened, PEERS, 9, 4, 1) == refused, "an error to be heard")
