"""Datagrams between udpdk and the kernel's own stack."""

import random
import socket
import time

import frames
import pytest
from frames import OURS, PEERS
from world import ECHO, SANITIZED, assert_echoes

from bench.lab import wait_for

DATA = random.Random(1).randbytes(66000)


def test_every_size_goes_both_ways(world, device):
    pong = world.pong(device)
    udp = world.socket()
    # Past two fragments a device meets no new frame, so the two devices divide those sizes.
    larger = range(3000 + device.startswith("xdp"), 65507, 2)
    for size in [*range(0, 65507, 97), 65507] if SANITIZED else [*range(3000), *larger, 65507]:
        assert_echoes(udp, DATA[size % 400 :][:size])
    assert pong.drops() == {}


@pytest.mark.parametrize(
    ("device", "mtu"),
    [("packet:eth0", 576), ("packet:eth0", 9216)]
    + [("xdp:eth0", mtu) for mtu in (576, 3442, 3443, 9001, 9216)],
)
def test_the_interfaces_mtu_is_used(world, device, mtu):
    world.set_mtu(mtu)
    world.pong(device)
    udp, wire = world.socket(), world.wire(frames.IPV4)
    assert_echoes(udp, DATA[: mtu - 28])
    assert len(wire.recv(65536)) == mtu + 14
    for size in mtu - 27, 2 * mtu, 65507:
        assert_echoes(udp, DATA[:size])


def test_a_configured_mtu_limits_only_what_is_sent(world, device):
    world.pong(device, more="mtu = 576")
    udp, wire = world.socket(), world.wire(frames.IPV4)
    assert_echoes(udp, DATA[:1472])
    assert [len(wire.recv(2000)) for _ in range(3)] == [586, 586, 410]


@pytest.mark.parametrize("options", ["-s 0", "-s 1472", "-s 65507", "-R"])
def test_ping(world, device, options):
    world.pong(device)
    output = world.peer.run("ping", "-n", "-c3", "-i0.01", "-W20", *options.split(), OURS)
    assert " 3 received" in output
    assert "wrong" not in output.lower() and "bad" not in output.lower()


def test_ip_options_and_padding_are_not_payload(world, device):
    world.pong(device)
    udp, wire = world.socket(port=7), world.wire()
    wire.send(frames.ipv4(frames.udp(b"abc", 7, ECHO[1]), options=b"\1" * 40))
    wire.send(frames.ipv4(frames.udp(b"d", 7, ECHO[1])) + b"\xaa" * 17)
    assert [udp.recv(99), udp.recv(99)] == [b"abc", b"d"]


def test_a_wrong_checksum_is_dropped(world, device):
    pong = world.pong(device)
    world.wire().send(frames.ipv4(frames.udp(b"abc", 7, ECHO[1])[:-1] + b"x"))
    pong.await_drops(udp_checksum=1)


def test_malformed_frames_are_counted_and_not_logged(world, device):
    pong = world.pong(device)
    log = pong.process.stderr
    udp, wire, chance = world.socket(), world.wire(), random.Random(2)
    # On xdp: the kernel keeps what lacks our address.
    cuts = [34] if device.startswith("xdp") else [12, 22, 26, 34]
    for _ in range(20):
        for _ in range(100):
            start = frames.ipv4(b"")[: chance.choice(cuts)]
            wire.send(start + chance.randbytes(chance.randrange(2, 200)))
        assert_echoes(udp, b"still here")
    assert sum(pong.drops().values()) == 2000
    assert pong.process.stderr == log


def test_a_burst_followed_by_a_long_sleep_leaves_nothing_unsent(world, device):
    agent, udp = world.agent(device), world.socket(port=7)
    fd = agent.socket()
    for count in 1, 5, 31, 45, 100:
        assert agent("send", fd, PEERS, 7, 4, count) == (count, 0)
        assert [udp.recv(9) for _ in range(count)] == [
            n.to_bytes(4, "little") for n in range(count)
        ]


def test_the_end_of_a_long_flood_is_sent_without_a_further_call(world, device):
    def arrived():
        counters = world.peer.run("nstat", "-asz", "UdpNoPorts")
        return int(counters.split()[2])

    agent, udp = world.agent(device), world.socket(port=7)
    fd = agent.socket()
    agent("send", fd, PEERS, 7, 4, 1)
    udp.recv(9)  # the neighbour is known
    assert agent("send", fd, PEERS, 9, 4, 20_011) == (20_011, 0)
    wait_for(lambda: arrived() == 20_011, "the last batch")


@pytest.mark.parametrize("ending", ["cleanup", "exit"])
def test_what_is_queued_at_the_end_is_sent(world, device, ending):
    world.peer.ip("link set eth0 arp off")
    agent, udp, wire = world.agent(device), world.socket(port=7), world.wire()
    assert agent("send", agent.socket(), PEERS, 7, 100, 50) == (50, 0)
    if ending == "exit":
        agent.tell("exit")
    agent.popen.stdin.close()
    time.sleep(0.1)  # a program that did not wait would be gone by now
    wire.send(frames.arp_reply())
    assert agent.popen.wait() == 0
    assert [len(udp.recv(999)) for _ in range(50)] == [100] * 50


def test_the_poller_receives_while_the_application_sleeps(world, device):
    agent, udp = world.agent(device), world.socket()
    fd = agent.socket(7, timeout=0.05)
    world.peer.run("ping", "-n", "-c1", "-W20", OURS)  # Linux reorders what waits for ARP
    for number in range(200):
        udp.sendto(number.to_bytes(4, "little"), (OURS, 7))
    wait_for(lambda: agent.stats()["sockets"][0]["rx_queued"] == 200, "the datagrams")
    assert agent("count", fd) == 200


def test_unread_sockets_starve_nobody(world, device):
    agent, udp = world.agent(device), world.socket()
    for port in range(100, 104):
        agent.socket(port, buffer=4 << 20)
    fd = agent.socket(7)
    for _ in range(100):
        agent.tell("receive", fd)
        for port in [*range(100, 104)] * 50:
            udp.sendto(b"unread", (OURS, port))
        udp.sendto(DATA[:20000], (OURS, 7))
        assert agent.answer()[0] == 20000
    assert "socket_share" not in agent.drops()
    world.peer.ip("neighbour flush all")
    assert " 1 received" in world.peer.run("ping", "-n", "-c1", "-W20", OURS)


def test_a_broadcast_reaches_a_wildcard_socket(world, device):
    agent, udp = world.agent(device), world.socket()
    fd = agent.socket(7)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    udp.sendto(b"\5\0\0\0", ("192.0.2.255", 7))
    assert agent("receive", fd) == (4, 5)


def test_traffic_resumes_after_the_link_was_down(world, device):
    pong, udp = world.pong(device), world.socket()
    for host in world.peer, world.host:
        host.ip("link set eth0 down")
        pong.await_link("down")
        host.ip("link set eth0 up")
        pong.await_link("up")
        wait_for(lambda: "state UP" in world.peer.ip("link show eth0"), "the peer's link")
        assert_echoes(udp, b"again")


def test_two_ports(world, device):
    other = world.new_host()
    world.host.connect(other, "eth1")
    other.ip("address add 198.51.100.2/24 dev eth0")
    world.pong(device, more="[port1]\ndevice = xdp:eth1\nip_addr = 198.51.100.1/24")
    assert_echoes(world.socket(), DATA[:5000])
    assert_echoes(world.socket("198.51.100.2", host=other), DATA[:5000], ("198.51.100.1", ECHO[1]))


@pytest.mark.parametrize("device", ["net_af_packet0,iface=eth0", "net_af_xdp0,iface=eth0"])
def test_a_dpdk_device_string(world, device):
    world.pong(device)
    assert_echoes(world.socket(), DATA[:65507])


def test_a_receive_interrupt_is_used_where_there_is_one(world):
    pong = world.pong("net_tap0,iface=tap0")
    assert pong.stats()["ports"][0]["wakes_by"] == "interrupt"
    world.host.ip(f"address add {PEERS}/24 dev tap0")
    world.host.ip("link set tap0 address 02:00:00:00:00:03")
    assert_echoes(world.socket(host=world.host), DATA[:5000])
