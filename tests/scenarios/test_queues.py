"""Several queues, each with an engine of its own. tests/unit/queues_test.c places single frames."""

import errno
import os
import socket
import struct
from pathlib import Path

import pytest
from beside import give_the_kernel_our_addresses, kernels_datagrams
from frames import OURS, OURS6, PEERS, PEERS6, fragments, udp
from test_api import kernel_echo, run, run_in_real_time
from test_start_errors import ADDRESS, refusal
from world import ECHO, assert_echoes

from bench.lab import wait_for

FLOWS = 64  # hashed at random, they leave one of three queues idle once in 50 million runs


def used(instance, direction):
    """For each queue, whether more has passed than ARP and its kin."""
    port = instance.stats()["ports"][0]
    counts = [queue[f"{direction}_packets"] for queue in port["queues"]]
    assert sum(counts) == port[f"{direction}_packets"]
    return [count >= 20 for count in counts]


@pytest.mark.parametrize(
    ("device", "address"), [("xdp:eth0", OURS), ("xdp:eth0", None), ("packet:eth0", OURS)]
)
def test_flows_from_linux_come_whole_and_in_order(world, device, address):
    world.set_queues(4)  # one engine has two of them
    if not address:
        give_the_kernel_our_addresses(world)
    pong = world.pong(device, address=address, more="queues = 3")
    flows = [world.socket() for _ in range(FLOWS)]
    assert_echoes(flows[0], b"first")  # what Linux holds during ARP can be passed by later ones
    for size, count in (8, 4), (8, 4), (8, 4), (8, 4), (8, 4), (2000, 1):
        payloads = [os.urandom(size) for _ in range(count)]
        for payload in payloads:
            for flow in flows:
                flow.sendto(payload, ECHO)
        for flow in flows:
            assert [flow.recv(9999) for _ in payloads] == payloads
    assert used(pong, "rx") == [True] * 3
    assert pong.drops() == {}
    assert kernels_datagrams(world.host) == (0, 0)


@pytest.mark.parametrize("pinned", [False, True])
def test_flows_on_memif_come_whole_and_in_order(world, mode, pinned):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    more = f"queues = 2\n[dpdk]\nlcores_secondary = {cores}" if pinned else "queues = 2"
    sender = world.agent(world.memif, mode=mode, address=PEERS, more="queues = 2")
    receiver = world.agent(world.memif, mode=mode, more=more)
    flows = {
        port: (sender.socket(), receiver.socket(port, buffer=4 << 20)) for port in range(7, 11)
    }
    sizes = {7: 4, 8: 4, 9: 2000, 10: 2000}
    for port, (out, into) in flows.items():  # as in Linux, a burst does not outlast a slow ARP
        assert sender("send", out, OURS, port, 4, 1) == (1, 0)
        assert receiver("receive", into) == (4, 0)
    for port, (out, _) in flows.items():
        assert sender("send", out, OURS, port, sizes[port], 300) == (300, 0)

    # The application is outside udpdk, so this is the poller's work.
    wait_for(lambda: all(s["rx_queued"] == 300 for s in receiver.stats()["sockets"]), "all to come")
    for _, into in flows.values():
        assert receiver("set", into, socket.SO_RCVTIMEO, 1000) == 0
        assert receiver("count", into) == 300
    assert used(sender, "tx") == used(receiver, "rx") == [True, True]
    assert sender.drops() == receiver.drops() == {}
    if pinned:
        tasks = Path(f"/proc/{receiver.stats()['poller']['pid']}/task").iterdir()
        loops = [int(t.name) for t in tasks if (t / "comm").read_text() == "udpdk-poller\n"]
        places = [os.sched_getaffinity(loop) for loop in loops]
        assert all({int(core)} in places for core in cores.split(","))


def test_every_queue_sends_and_hears_answers_and_errors(world, device):
    world.set_queues(3)
    world.add_ipv6()
    agent = world.agent(device, more=f"queues = 3\nip6_addr = {OURS6}/64")
    for address in PEERS, PEERS6:
        for fd in [agent.socket(ipv6=address == PEERS6) for _ in range(3)]:
            with world.socket(address, 9) as sink:
                assert agent("connect", fd, address, 9) == 0
                assert agent("send", fd, address, 9, 4, 20) == (20, 0)
                assert [sink.recv(9) for _ in range(20)] == [struct.pack("I", n) for n in range(20)]
            assert agent("send", fd, address, 9, 4, 1) == (1, 0)
            assert agent("receive", fd)[0] == -errno.ECONNREFUSED
    assert used(agent, "tx") == [True] * 3


def test_fragments_on_different_queues_reassemble(world):
    world.set_queues(2)
    cores = sorted(os.sched_getaffinity(0))
    cores = [next((core for core in cores if core % 2 == odd), None) for odd in (0, 1)]
    if None in cores:
        pytest.skip("needs an even and an odd core")
    pong, flow, wire = world.pong("xdp:eth0", more="queues = 2"), world.socket(port=7), world.wire()
    wire.setsockopt(263, 20, 1)  # PACKET_QDISC_BYPASS: the core chooses the queue
    world.stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
    for ident in range(20):
        payload = os.urandom(4000)
        for number, frame in enumerate(fragments(udp(payload, 7, ECHO[1]), ident, 1500)):
            os.sched_setaffinity(0, {cores[(ident + number) % 2]})
            wire.send(frame)
        assert flow.recv(9999) == payload
    assert used(pong, "rx") == [True, True]
    assert pong.drops() == {}


@pytest.mark.parametrize("options", ["", "--epoll 1"])
def test_a_sleeper_wakes_for_any_queue(world, device, options):
    world.set_queues(3)
    pong = world.app(
        "pingpong", f"-f pong {options}", device, more="queues = 3\n[poller]\nspin_us = 0"
    )
    pong.process.wait_for_text("listening")
    state = Path(f"/proc/{pong.pid}/stat")
    for _ in range(FLOWS):
        wait_for(lambda: ") S " in state.read_text(), "it to sleep")
        assert_echoes(world.socket(), b"wake up")
    assert all(queue["rx_packets"] for queue in pong.stats()["ports"][0]["queues"])


@pytest.mark.tsan
def test_waiting(world):
    world.set_queues(2)
    kernel_echo(world)
    run(world, "waiting_test", world.config("xdp:eth0", more="queues = 2")[1])


def test_a_real_time_thread_lets_the_holder_of_any_engine_finish(world):
    run_in_real_time(world, "queues = 2")


def test_a_null_device(world):
    more = "queues = 16\n[dpdk]\nhugepages = off\n[port0_dst]\nmac_addr = 02:00:00:00:00:02"
    agent = world.agent("net_null0,no-rx=1", more=more)
    for _ in range(16):
        assert agent("send", agent.socket(), PEERS, 9, 4, 100) == (100, 0)
    wait_for(lambda: used(agent, "tx") == [True] * 16, "every queue to send")


@pytest.mark.parametrize(("serving", "calling"), [(2, 1), (1, 2)])
def test_memif_sides_that_differ_stay_apart_and_say_why(world, serving, calling):
    pong = world.pong(world.memif, mode="thread", more=f"queues = {serving}")
    other = world.agent(world.memif, mode="thread", address=PEERS, more=f"queues = {calling}")
    pong.process.wait_for_text("set queues to the same on both sides")
    assert pong.stats()["ports"][0]["link"] != "up"
    other.stop()
    assert world.ping("-n 10", world.memif, more=f"queues = {serving}")["received"] == 10
    assert pong.process.stderr.count("both sides") == 1


@pytest.mark.parametrize(
    ("device", "receiving", "sending", "remedy"),
    [
        ("xdp:eth0", 1, 2, 'eth0 has 1; lower queues, or run "ethtool -L eth0 combined 2"'),
        ("xdp:eth0", 2, 1, 'eth0 has 1; lower queues, or run "ethtool -L eth0 combined 2"'),
        ("net_af_xdp0,iface=eth0", 2, 2, "write xdp:eth0"),
        ("net_pcap0,iface=eth0", 2, 2, "[port0]'s device has 1; set queues to that or less"),
    ],
)
def test_too_few_queues(world, device, receiving, sending, remedy):
    world.set_queues(2)
    world.host.run("ethtool", "-L", "eth0", "rx", str(receiving), "tx", str(sending))
    message = refusal(world, f"[port0]\ndevice = {device}\n{ADDRESS}queues = 2")
    assert message.startswith(":4: queues = 2: ")
    assert message.endswith(remedy)
