"""packet: ports: their privileges, their losses, their order, and the kernel beside them."""

import contextlib
import os
import signal
import socket
import struct
import threading
from pathlib import Path

import pytest
from frames import OUR_MAC, OURS, OURS6, PEER_MAC, PEERS, PEERS6, arp_request
from mobile import ETH_P_ALL
from scapy.layers.inet import ICMP, IP, UDP, UDPerror
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest, ICMPv6ND_NA, ICMPv6ND_NS, IPv6
from scapy.layers.l2 import ARP, Ether
from test_run import ASYNCIO_ECHO
from world import ECHO, RUN, Instance, add_address, assert_echoes, stop

from bench.lab import program, wait_for

UDP_SEGMENT = 103
ALONE = "192.0.2.9"  # the kernel never has it


def freeze(instance):
    def is_stopped(task):
        return (task / "stat").read_text().rpartition(")")[2].split()[0] == "T"

    stop(instance.pid)
    wait_for(lambda: all(map(is_stopped, Path(f"/proc/{instance.pid}/task").iterdir())), "a stop")


def flood_a_frozen_reader(world, size, count, segments=1, more=""):
    """Returns the datagrams that came in order, the frames that the port missed, and the drops."""
    agent, udp = world.agent("packet:eth0", more=more, mode="thread"), world.socket()
    fd = agent.socket(7, buffer=32 << 20)
    agent.assert_echoes(fd, udp, b"neighbours", (OURS, 7))
    udp.setsockopt(socket.SOL_UDP, UDP_SEGMENT, size if segments > 1 else 0)
    before = agent.stats()["ports"][0]["rx_packets"]
    freeze(agent)
    for first in range(0, count * segments, segments):
        numbers = range(first, first + segments)
        udp.sendto(b"".join(struct.pack("I", n).ljust(size) for n in numbers), (OURS, 7))
    os.kill(agent.pid, signal.SIGCONT)

    def is_settled():
        port = agent.stats()["ports"][0]
        return port["rx_packets"] - before >= (count - port["device_missed"]) * segments

    wait_for(is_settled, "every frame to be received or missed")
    assert agent("set", fd, socket.SO_RCVTIMEO, 10000) == 0
    return agent("count", fd), agent.stats()["ports"][0]["device_missed"], agent.drops()


@pytest.mark.parametrize("more", ["", "queues = 4"])
def test_what_overflows_the_ring_is_counted_and_the_rest_is_in_order(world, more):
    arrived, missed, drops = flood_a_frozen_reader(world, 64, 5000, more=more)
    assert (arrived + missed, drops) == (5000, {})
    assert 0 < missed <= 5000 - 1024


def test_long_frames_that_find_no_room_are_counted_as_missed(world):
    arrived, missed, drops = flood_a_frozen_reader(world, 1400, 300, segments=20)
    unread = drops.pop("socket_full", 0) + drops.pop("socket_share", 0)
    assert (arrived + unread + missed * 20, drops) == (300 * 20, {})
    assert arrived > 0 and missed > 0


def test_a_flow_of_whole_and_fragmented_datagrams_stays_in_order(world):
    agent, udp = world.agent("packet:eth0", more="queues = 16"), world.socket()
    fd = agent.socket(7, timeout=5, buffer=4 << 20)
    agent.assert_echoes(fd, udp, b"neighbours", (OURS, 7))
    freeze(agent)
    for number in range(100):
        udp.sendto(struct.pack("I", number).ljust(3000 if number % 2 else 8), (OURS, 7))
    udp.sendto(b"last", (OURS, 7))
    os.kill(agent.pid, signal.SIGCONT)
    assert agent("count", fd) == 100


def test_a_busy_interface_holds_the_sender_up_and_a_refusal_is_counted(world):
    agent, udp = world.agent("packet:eth0"), world.socket(port=7)
    fd = agent.socket(7)
    agent.assert_echoes(fd, udp, b"neighbours", (OURS, 7))
    # A qdisc runs on any core, and without RPS a veth's receiver has a backlog for each.
    steer = "mount -t sysfs x /sys && echo 1 | tee /sys/class/net/eth0/queues/rx-*/rps_cpus"
    world.peer.run("unshare", "--mount", "sh", "-c", steer)
    world.host.run(*"tc qdisc add dev eth0 root tbf rate 100mbit burst 16k limit 64m".split())
    numbers = []
    reader = threading.Thread(target=lambda: numbers.extend(udp.recv(4) for _ in range(6000)))
    reader.start()
    assert agent("send", fd, PEERS, 7, 1400, 6000) == (6000, 0)
    reader.join()
    assert numbers == [struct.pack("I", number) for number in range(6000)]

    world.host.run(*"tc qdisc del dev eth0 root".split())
    world.peer.ip("link set eth0 mtu 1000")
    assert agent("send", fd, PEERS, 7, 1400, 3) == (3, 0)
    agent.assert_echoes(fd, udp, b"is not stuck behind them", (OURS, 7))
    assert agent.stats()["ports"][0]["device_tx_errors"] == 3


@pytest.mark.parametrize("more", ["", "queues = 2\nmac_addr = 02:00:00:00:00:77"])
def test_cap_net_raw_is_enough(world, more):
    _, config = world.config("packet:eth0", more=f"{more}\n[dpdk]\nhugepages = off")
    only = ["prlimit", "--memlock=65536", "setpriv", "--bounding-set=-all,+net_raw"]
    pong = world.run([*only, program("pingpong"), "-c", config, "-f", "pong"])
    pong.wait_for_text("listening")
    assert "CapEff:\t0000000000002000" in Path(f"/proc/{pong.pid}/status").read_text()
    assert_echoes(world.socket(), os.urandom(20000), ECHO)
    pong.interrupt()


def answers_to(world, request, is_answer):
    """Awaits the first, and counts all that come before udpdk and the kernel have moved on."""
    wire, udp, found = world.wire(ETH_P_ALL), world.socket(), 0
    wire.send(request)
    while not is_answer(Ether(wire.recv(2000))):
        pass
    for address in ALONE, OURS:
        udp.sendto(b"barrier", (address, ECHO[1]))
        udp.recv(99)
    wire.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True:
            found += is_answer(Ether(wire.recv(2000)))
    return 1 + found


def assert_all_is_answered_once(world):
    to_us = Ether(src=PEER_MAC.hex(":"), dst=OUR_MAC.hex(":"))
    v4, v6 = to_us / IP(src=PEERS, dst=OURS), to_us / IPv6(src=PEERS6, dst=OURS6)
    for request, is_answer in (
        (
            v4 / UDP(sport=9, dport=ECHO[1]) / b"x",
            lambda frame: UDP in frame and frame[UDP].dport == 9,
        ),
        (v4 / UDP(dport=9), lambda frame: UDPerror in frame and frame[UDPerror].dport == 9),
        (v4 / ICMP(), lambda frame: ICMP in frame and frame[ICMP].type == 0),
        (v6 / ICMPv6EchoRequest(), lambda frame: ICMPv6EchoReply in frame),
        (v6 / ICMPv6ND_NS(tgt=OURS6), lambda frame: ICMPv6ND_NA in frame and frame.tgt == OURS6),
        (
            arp_request(PEERS, OURS),
            lambda frame: ARP in frame and frame[ARP].op == 2 and frame.psrc == OURS,
        ),
    ):
        assert answers_to(world, bytes(request), is_answer) == 1, request


def test_an_address_that_the_kernel_gains_and_loses_is_answered_for_once(world):
    world.add_ipv6()
    for address in OURS, ALONE, OURS6:
        world.peer.ip(f"neighbour add {address} lladdr {OUR_MAC.hex(':')} dev eth0")
    name, config = world.config("packet:eth0", f"{ALONE}/24, {OURS}", more=f"ip6_addr = {OURS6}/64")
    echo = world.run([*RUN, "-c", config, "--", *ASYNCIO_ECHO])
    echo.wait_for_text("listening")
    assert_all_is_answered_once(world)

    add_address(world.host, f"{OURS6}/64")
    world.host.ip(f"address add {OURS}/24 dev eth0")
    Instance(name, echo.pid).stats()  # is served after the kernel's news
    assert_all_is_answered_once(world)

    world.host.ip("address flush dev eth0")
    Instance(name, echo.pid).stats()
    assert_all_is_answered_once(world)
    echo.interrupt()


def test_a_linked_programs_socket_goes_on_when_the_kernel_gains_its_address(world):
    agent, udp = world.agent("packet:eth0"), world.socket()
    fd = agent.socket(7)
    world.host.ip(f"address add {OURS}/24 dev eth0")
    agent.stats()
    for payload in b"once", b"and not twice":
        agent.assert_echoes(fd, udp, payload, (OURS, 7))
