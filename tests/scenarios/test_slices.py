"""What a sender gives to a port with slices, or a generator to any, arrives as it should."""

import pytest
from frames import OURS, PEERS
from test_policy import change


@pytest.mark.parametrize("limit", ["max_rate = 20M", ""])
def test_a_blocking_sender_loses_nothing(world, limit):
    """It starts before the neighbour is known."""
    agent, peer = world.agent("xdp:eth0", more=limit), world.socket(port=9000)
    change(agent, "slice add bulk" if limit else "slice add bulk max=20M")
    change(agent, "rule add dst_port=9000 slice=bulk")
    assert agent("send", agent.socket(), PEERS, 9000, 64, 6000) == (6000, 0)
    agent.await_full_pool()
    assert agent.drops() == {}
    received = [peer.recv(100) for _ in range(6000)]
    assert len(set(received)) == 6000


def test_what_waits_in_a_slice_at_the_end_is_still_sent(world):
    agent, peer = world.agent("xdp:eth0"), world.socket(port=9000)
    change(agent, "slice add bulk max=400k")
    change(agent, "rule add dst_port=9000 slice=bulk")
    assert agent("send", agent.socket(), PEERS, 9000, 972, 90) == (90, 0)
    assert agent("restart") == 0
    assert all(len(peer.recv(2000)) == 972 for _ in range(90))


def test_zero_copy_buffers_carry_nothing_of_earlier_datagrams(world):
    peer = world.socket(port=9000)
    options = f"-f send -p {PEERS}:9000 --zero-copy --size 1000 --rate 2000"
    world.app("pktgen", options, "xdp:eth0")
    assert peer.recv(2000)[12:] == bytes(988)
    for _ in range(500):
        peer.sendto(b"secret" * 200, (OURS, 9))
        assert peer.recv(2000)[12:] == bytes(988)
