"""Fragments as no well-behaved link delivers them."""

import random

import frames
import pytest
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


# On packet: the kernel has reassembled before we see anything, so these are for xdp: only.


def test_an_overlap_drops_the_datagram_and_the_rest_expires(world):
    pong = world.pong("xdp:eth0")
    udp, wire = world.socket(port=7), world.wire()
    first, *rest = frames.fragments(DATAGRAM, 1, 1500)
    for piece in [first, frames.ipv4(DATAGRAM[1472:1488], 1, 1472, True), *rest]:
        wire.send(piece)
    assert_echoes(udp, b"only this")
    pong.await_drops(fragment_overlap=2, fragment_expired=len(rest))


def test_a_flood_of_fragments_takes_bounded_memory(world):
    pong = world.pong("xdp:eth0")
    udp, wire = world.socket(port=7), world.wire()
    for ident in range(150):
        for piece in frames.fragments(DATAGRAM, ident, 576)[1:]:
            wire.send(piece)
        assert_echoes(udp, PAYLOAD[:3000])
    stats = pong.stats()
    assert stats["buffers"]["free_at_start"] - stats["buffers"]["free"] < 2100
    assert stats["drops"]["fragment_evicted"] > 0
