"""packet: ports: their privileges, their losses and their order."""

import os
import signal
import socket
import struct
import threading
from pathlib import Path

import pytest
from frames import OURS, PEERS
from world import ECHO, assert_echoes

from bench.lab import program, wait_for

UDP_SEGMENT = 103


def freeze(instance):
    def is_stopped(task):
        return (task / "stat").read_text().rpartition(")")[2].split()[0] == "T"

    os.kill(instance.pid, signal.SIGSTOP)
    wait_for(lambda: all(map(is_stopped, Path(f"/proc/{instance.pid}/task").iterdir())), "a stop")


def flood_a_frozen_reader(world, size, count, segments=1, more=""):
    """Returns the datagrams that came in order, the frames that the port missed, and the drops."""
    agent, udp = world.agent("packet:eth0", more=more), world.socket()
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
