"""Fragments as no well-behaved link delivers them."""

import random
import struct

import frames
import pytest
from beside import give_the_kernel_our_addresses
from frames import OURS
from world import ECHO, assert_echoes

PAYLOAD = random.Random(3).randbytes(65507)
DATAGRAM = frames.udp(PAYLOAD, 7, ECHO[1])


@pytest.mark.parametrize("mtu", [576, 1500])
def test_any_order_and_repeats(world, device, mtu):
    world.pong(device)
    udp, wire, chance = world.socket(port=7), world.wire(), random.Random(mtu)
    for ident in range(10):
        pieces = frames.fragments(DATAGRAM, ident, mtu)
        last = pieces.pop(chance.randrange(len(pieces)))
        pieces += chance.sample(pieces, 20)
        chance.shuffle(pieces)
        for piece in [*pieces, last]:
            wire.send(piece)
        assert udp.recv(65536) == PAYLOAD


def test_interleaved_datagrams(world, device):
    world.pong(device)
    udp, wire = world.socket(port=7), world.wire()
    payloads = [PAYLOAD[i:][:20000] for i in range(4)]
    trains = [frames.fragments(frames.udp(p, 7, ECHO[1]), i, 1500) for i, p in enumerate(payloads)]
    for pieces in zip(*trains, strict=True):
        for piece in pieces:
            wire.send(piece)
    assert [udp.recv(65536) for _ in payloads] == payloads


class Receiver:
    """A socket on our port 7: the kernel's, or udpdk's on a device or a shared interface."""

    def __init__(self, world, stack):
        self.wire, self.agent = world.wire(), None
        if stack in ("kernel", "shared"):
            give_the_kernel_our_addresses(world)
        if stack == "kernel":
            self.udp = world.socket(OURS, 7, world.host)
            return
        shared = {"device": "xdp:eth0", "address": None}
        self.agent = world.agent(**(shared if stack == "shared" else {"device": f"{stack}:eth0"}))
        self.fd = self.agent.socket(7, buffer=4 << 20)

    def send(self, pieces):
        for piece in pieces:
            self.wire.send(piece)

    def receive(self):
        """The datagram's size, and the number at its start."""
        if self.agent:
            return self.agent("receive", self.fd)
        data = self.udp.recv(65536)
        return len(data), int.from_bytes(data[:4], "little")


@pytest.fixture(params=["kernel", "xdp", "packet", "shared"])
def receiver(request, world):
    return Receiver(world, request.param)


def numbered(number, size, ident, source=frames.PEERS):
    """The two fragments of a datagram without a checksum."""
    datagram = struct.pack("!HHHH", 7, 7, 8 + size, 0) + number.to_bytes(size, "little")
    return [
        frames.ipv4(datagram[:1480], ident, 0, True, source=source),
        frames.ipv4(datagram[1480:], ident, 1480, source=source),
    ]


@pytest.mark.parametrize("stale", [0, 1], ids=["head", "tail"])
def test_a_stale_fragment_is_not_joined_to_a_later_datagram(receiver, stale):
    receiver.send([numbered(1, 1900, 7)[stale]])
    for number in range(100, 300):
        receiver.send(numbered(number, 2000, number))
        assert receiver.receive() == (2000, number)
    receiver.send([*numbered(2, 2000, 7), *numbered(3, 2000, 8)])
    assert receiver.receive() == (2000, 2)
    assert receiver.receive() == (2000, 3)


def test_many_senders_at_once(world, receiver):
    world.host.run("sysctl", "-w", *(f"net.ipv4.conf.{on}.rp_filter=0" for on in ("all", "eth0")))
    trains = [numbered(n, 2000, 1, f"198.18.{n // 200}.{n % 200 + 1}") for n in range(800)]
    for number, (head, _) in enumerate(trains):
        receiver.send([head])
        if number % 100 == 99:  # lets the port's ring empty
            receiver.send(numbered(0, 1600, number))
            assert receiver.receive() == (1600, 0)
    for number, (_, tail) in enumerate(trains):
        receiver.send([tail])
        assert receiver.receive() == (2000, number)


def test_an_overlap_drops_the_datagram_and_the_rest_expires(world):
    pong = world.pong("xdp:eth0")
    udp, wire = world.socket(port=7), world.wire()
    first, *rest = frames.fragments(DATAGRAM, 1, 1500)
    for piece in [first, frames.ipv4(DATAGRAM[1472:1488], 1, 1472, True), *rest]:
        wire.send(piece)
    assert_echoes(udp, b"only this")
    pong.await_drops(fragment_overlap=2, fragment_expired=len(rest))


def test_a_flood_of_fragments_takes_bounded_memory(world, device):
    pong = world.pong(device)
    udp, wire = world.socket(port=7), world.wire()
    for sender in range(100, 250):
        for at in range(552, 65000, 552):
            wire.send(frames.ipv4(bytes(552), 1, at, True, source=f"192.0.2.{sender}"))
        assert_echoes(udp, PAYLOAD[:3000])
    stats = pong.stats()
    assert stats["buffers"]["free_at_start"] - stats["buffers"]["free"] < 4200
    assert stats["drops"]["fragment_evicted"] > 0
