"""Same-host peers: a ring leads only where the network does, and no peer can harm another."""

import contextlib
import fcntl
import itertools
import mmap
import os
import random
import select
import signal
import socket
import struct

import pytest
from peers import PORT, A, B, C, Network, assert_stays_off, pass_some, take_shortcut
from world import PATIENCE, stop

from bench.lab import wait_for

TO = (B, PORT)
IP_RECVTTL = 12
DATA = 3 * 128  # where a ring's records begin


def add_rule(host, hook, rule, family="ip", kind="filter", priority=0):
    chain = f"chain c {{ type {kind} hook {hook} priority {priority}; {rule}; }}"
    host.run("nft", f"table {family} t {{ {chain}; }}")


def await_silence(a, b):
    def nothing_comes():
        a(f"send({TO}, 20, gap=0.001)")
        return b("drain(0.03)") == []

    wait_for(nothing_comes, "the flow to be stopped")
    assert all(nothing_comes() for _ in range(5))


def test_two_networks_with_the_same_addresses_stay_apart(net, world):
    pairs = [
        (each.peer(each.add(A), A), each.peer(each.add(B), B)) for each in (net, Network(world))
    ]
    pairs[1][0]("number = 10**7")
    wait_for(lambda: min([pass_some(*pair) for pair in pairs]) >= 9, "a ring in each")
    assert [b("drain()") for _, b in pairs] == [[], []]


def test_a_receiver_that_is_no_peer_gets_just_what_was_sent_beside_a_twin_that_is(net, world):
    twin = Network(world)
    twins = twin.peer(twin.add(A), A), twin.peer(twin.add(B), B)
    a, plain = net.peer(net.add(A), A), world.socket(B, PORT, net.add(B))
    for _ in range(60):
        pass_some(*twins)  # with the same payloads
        assert a(f"send({TO}, 10)") == [int(plain.recv(99)) for _ in range(10)]
    take_shortcut(*twins)
    plain.setblocking(False)
    assert a("by_peers()") == 0 and pytest.raises(BlockingIOError, plain.recv, 99)


def test_through_a_router_the_ttl_is_one_less(net, world):
    far = Network(world)
    router = net.add("10.7.0.254")
    router.connect(far.switch, "eth1", "uplink")
    far.switch.ip("link set uplink master br0")
    router.ip("address add 10.8.0.254/24 dev eth1")
    router.run("sysctl", "-qw", "net.ipv4.ip_forward=1")
    here, there = net.add(A), far.add("10.8.0.2")
    here.ip("route add default via 10.7.0.254")
    there.ip("route add default via 10.8.0.254")
    a, b = net.peer(here, A), far.peer(there, "10.8.0.2", (0, IP_RECVTTL, 1))
    take_shortcut(a, b, ("10.8.0.2", PORT))
    a(f"send(('10.8.0.2', {PORT}), 10)")
    assert b("{udp.recvmsg(9, 99)[1][0][2][0] for _ in range(10)}") == {63}


NATS = {
    "source port": (0, "postrouting", f"udp dport {PORT} snat to {A}:999", TO),
    "destination": (0, "output", f"udp dport 53 dnat to {B}:{PORT}", (C, 53)),
    "redirect": (1, "prerouting", f"udp dport 53 redirect to :{PORT}", (B, 53)),
}


@pytest.mark.parametrize("nat", NATS)
def test_a_flow_that_nat_rewrites_stays_on_the_network(net, nat):
    side, hook, rule, to = NATS[nat]
    hosts = net.add(A), net.add(B)
    add_rule(hosts[side], hook, rule, kind="nat")
    assert_stays_off(net.peer(hosts[0], A), net.peer(hosts[1], B), to)


def test_a_flow_whose_tos_is_rewritten_stays_on_the_network(net):
    hosts = net.add(A), net.add(B)
    add_rule(hosts[0], "output", "ip dscp set af11")
    assert_stays_off(net.peer(hosts[0], A), net.peer(hosts[1], B))


@pytest.mark.parametrize("where", ["sender", "bridge", "receiver"])
def test_a_firewall_that_no_peer_can_read_stops_a_flow(net, where):
    a, b = net.pair()
    host, hook, family = {
        "sender": (a.host, "postrouting", "ip"),
        "bridge": (net.switch, "forward", "bridge"),
        "receiver": (b.host, "input", "ip"),
    }[where]
    add_rule(host, hook, f"udp dport {PORT} drop", family)
    await_silence(a, b)
    host.run("nft", "flush ruleset")
    take_shortcut(a, b)


@pytest.mark.parametrize("side", [0, 1])
def test_a_peer_that_can_read_its_firewall_obeys_a_rule_that_lets_the_proof_pass(net, side):
    pair = net.pair(before=[])
    add_rule(pair[side].host, ("output", "input")[side], "udp length 999 drop")
    wait_for(lambda: pass_some(*pair) == 0, "the ring to go")
    assert_stays_off(*pair)
    assert "go through the kernel: " in pair[side].log.read_text()
    pair[side].host.run("nft", "flush ruleset")
    take_shortcut(*pair)


def test_a_filter_on_the_ttl_costs_a_few_datagrams_and_not_the_flow(net):
    hosts = net.add(A), net.add(B)
    add_rule(hosts[1], "input", "ip ttl > 64 drop")
    a, b = net.peer(hosts[0], A), net.peer(hosts[1], B)
    got = []
    for _ in range(20):
        a(f"send({TO}, 25, gap=0.001)")
        got += b("drain()")
    assert 480 < len(got) < 500


def test_a_qdisc_that_shapes_keeps_the_flow(net):
    a, b = net.pair()
    a.host.run("tc", *"qdisc add dev eth0 root tbf rate 1gbit burst 99k limit 1m".split())
    assert_stays_off(a, b)
    assert "qdisc" in a.log.read_text()


def test_datagrams_that_the_path_loses_for_their_size_do_not_stay_on_the_ring(net):
    a, b = net.pair()
    net.switch.ip(f"link set {b.host.port} mtu 1000")
    a(f"send({TO}, 200, 1400, gap=0.001)")
    b("drain(0.05)")
    a(f"send({TO}, 50, 1400, gap=0.001)")
    assert b("drain(0.05)") == []


def test_a_route_applies_at_once(net):
    a, b = net.pair()
    a.host.ip(f"route add unreachable {B}")
    assert a(f"send({TO})") == "EHOSTUNREACH"


def test_an_address_that_moves_takes_its_flow_along(net):
    a, b = net.pair()
    b.host.ip(f"address delete {B}/24 dev eth0")
    successor = net.peer(net.add(B), B)
    a.host.ip("neigh flush all")
    assert b("drain()") == []
    take_shortcut(a, successor)
    assert b("drain()") == []


def test_a_stopped_receiver_holds_up_nobody(net):
    a, b = net.pair()
    c = net.peer(net.add(C), C)
    stop(b.popen.pid)
    a(f"len(send({TO}, 50000))")
    take_shortcut(a, c, (C, PORT))
    b.popen.send_signal(signal.SIGCONT)
    got = b("drain(0.05)")
    assert got == sorted(set(got)) and got
    take_shortcut(a, b)


# ---- A peer of the test's own making, which follows lib/peer/proof.h as far as it can ----


def message(kind, limit=0, secret=0, address="0.0.0.0", port=0):
    ip = socket.inet_pton(socket.AF_INET6, f"::ffff:{address}")
    return struct.pack("=BcxxIQ16s2sB5x", 1, kind, limit, secret, ip, struct.pack("!H", port), 64)


def marks_of(word):
    return [128 | (index & 1) << 5 | word >> 5 * index & 31 for index in range(8)]


def unix_socket(world):
    made = world.stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
    made.settimeout(PATIENCE)
    return made


def claim(net, address):
    connection = unix_socket(net.world)
    connection.connect(str(net.folder / f"{A}@{PORT}.0"))
    connection.send(message(b"c", address=address, port=PORT))
    return connection


def memory(size=1 << 20, seals=fcntl.F_SEAL_SHRINK):
    fd = os.memfd_create("ring", os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
    return fd


def rogue_receiver(net, a, udp, fd):
    """It has the socket, and so can answer truly."""
    a(f"send({C, PORT}, 5)")
    connection = claim(net, C)
    connection.send(message(b"s"))
    a(f"time.sleep(0.002); send({C, PORT}, 16)")
    ttls = [udp.recvmsg(9, 99)[1][0][2][0] for _ in range(21)]
    secret = sum((ttl & 31) << 5 * index for index, ttl in enumerate(ttls[-8:]))
    socket.send_fds(connection, [message(b"a", 100000, secret)], [fd])
    a(f"time.sleep(0.002); send({C, PORT}, 5)")
    return connection


@pytest.fixture
def third(net, world):
    udp = world.socket(C, PORT, net.add(C))
    udp.setsockopt(socket.IPPROTO_IP, IP_RECVTTL, 1)
    return udp


def test_a_claim_for_anothers_flow_gets_no_datagram(net, world):
    a, plain = net.peer(net.add(A), A), world.socket(B, PORT, net.add(B))
    sent, fd = a(f"send({TO}, 10)"), memory()
    for guess in range(20):
        connection = claim(net, B)
        connection.send(message(b"s"))
        sent += a(f"send({TO}, 20)")
        socket.send_fds(connection, [message(b"a", 100000, guess)], [fd])
        sent += a(f"time.sleep(0.001); send({TO}, 5)")
        assert connection.recv(9) == b""
    assert [int(plain.recv(99)) for _ in sent] == sent
    assert not any(os.pread(fd, 4096, 0))


@pytest.mark.parametrize("fault", ["unsealed", "short", "none"])
def test_a_ring_that_could_fault_is_refused(net, third, fault):
    a = net.peer(net.add(A), A)
    fd = {"unsealed": memory(seals=0), "short": memory(4096), "none": memory()}[fault]
    rogue_receiver(net, a, third, fd)
    assert bool(a("by_peers()")) == (fault == "none")


def test_a_receiver_that_writes_rubbish_harms_no_other_flow(net, third):
    a, b = net.pair()
    for seed in range(8):
        fd, generator = memory(), random.Random(seed)
        with rogue_receiver(net, a, third, fd), mmap.mmap(fd, 0) as ring:
            for place in 256, 128, 8, 0:  # the echo, the tail, the doorbell's flag and the head
                ring[place : place + 8] = generator.randbytes(8)
                a(f"len(send({C, PORT}, 50, {generator.choice([8, 500])}))")
        take_shortcut(a, b)
        third.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while third.recv(9):
                pass
        third.settimeout(PATIENCE)


def listen_as(net, address):
    listener, path = unix_socket(net.world), net.folder / f"{address}@{PORT}.0"
    path.unlink(missing_ok=True)
    listener.bind(str(path))
    listener.listen()
    listener.setblocking(False)
    return listener, path


def await_claim(listener, send):
    def accepted():
        send()
        with contextlib.suppress(BlockingIOError):
            return listener.accept()[0]
        return None

    connection = wait_for(accepted, "a claim")
    connection.settimeout(PATIENCE)
    return connection, connection.recv(99)


def rogue_sender(net, b, udp):
    """It has the socket, and so can prove truly. Returns the connection and the ring."""
    listener, path = listen_as(net, C)

    def send(ttl=64):
        udp.sendmsg([b"0"], [(socket.IPPROTO_IP, socket.IP_TTL, struct.pack("i", ttl))], 0, TO)
        b("udp.recv(9)")

    connection, _ = await_claim(listener, send)
    for mark in 2 * marks_of((path.stat().st_ino + 1) * 0x9E3779B97F4A7C15) + marks_of(7):
        send(mark)
    assert connection.recv(99)[1:2] == b"s"
    (fd,) = socket.recv_fds(connection, 99, 1)[1]
    return connection, mmap.mmap(fd, 0)


def test_a_sender_that_writes_rubbish_speaks_only_for_itself(net, third):
    a, b = net.pair()
    sources = set()
    for seed in range(8):
        connection, ring = rogue_sender(net, b, third)
        generator = random.Random(seed)
        ring[DATA : DATA + 999] = bytes(generator.choices([0, 1, 255], [30, 1, 1], k=999))
        ring[:8] = struct.pack("Q", generator.choice([24, 999, 9000, 1 << 31]) + (seed << 32))
        connection.send(b"!")
        take = (
            "[udp.recvfrom(9)[1] for _ in iter(lambda: select.select([udp], [], [], 0.03)[0], [])]"
        )
        sources |= set(b(take))
        connection.close()
        take_shortcut(a, b)
    assert sources == {(C, PORT)}


def test_a_sender_that_sends_no_checks_is_cut_off(net, third):
    b = net.peer(net.add(B), B)
    connection, ring = rogue_sender(net, b, third)
    third.close()
    connection.setblocking(False)
    written = itertools.count(1)

    def is_cut_off():
        number = next(written)  # each is an empty datagram
        ring[:8] = struct.pack("Q", number << 32 | 24 * number)
        connection.send(b"!")
        assert b("udp.recv(9)") == b""
        with contextlib.suppress(BlockingIOError, ConnectionResetError):
            return connection.recv(9) == b""
        return select.select([connection], [], [], 0)[0]

    wait_for(is_cut_off, "the receiver to hang up")


def test_one_who_relays_between_two_peers_gets_neither_secret_nor_ring(net):
    a, b = net.peer(net.add(A), A), net.peer(net.add(B), B)
    a(f"send({TO}, 5)")
    to_a = unix_socket(net.world)
    to_a.connect(str(net.folder / f"{A}@{PORT}.0"))
    listener, _ = listen_as(net, A)
    b("receive(5)")
    to_b, relayed = await_claim(listener, lambda: pass_some(a, b, count=1))
    to_a.send(relayed)
    to_a.send(message(b"s"))
    for _ in range(20):
        pass_some(a, b, count=20)
    assert to_b.recv(99)[1:2] in (b"s", b"") and to_b.recv(99) == b""


def test_a_link_in_the_folder_is_not_followed(net, world):
    b, service = net.peer(net.add(B), B), unix_socket(world)
    service.bind(str(world.folder / "service"))
    service.listen()
    service.setblocking(False)
    (net.folder / f"{A}@{PORT}.0").symlink_to(world.folder / "service")
    take_shortcut(net.peer(net.add(A), A), b)
    assert pytest.raises(BlockingIOError, service.accept)
