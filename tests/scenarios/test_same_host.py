"""Same-host peers: their sockets behave as before. test_same_host_trust.py has who is a peer."""

import os
import socket
from pathlib import Path
from socket import IPPROTO_IP, IPPROTO_IPV6, SOL_SOCKET, SOL_UDP

import pytest
from beside import kernels_datagrams
from peers import (
    A6,
    B6,
    PORT,
    WITHOUT_PRIVILEGE,
    A,
    B,
    C,
    pass_some,
    take_shortcut,
)

from bench.lab import wait_for

IP_PKTINFO, IP_RECVTTL, IP_MTU_DISCOVER, IP_PMTUDISC_DO = 8, 12, 10, 2
UDP_SEGMENT, UDP_GRO, SO_TIMESTAMPNS, SO_RXQ_OVFL = 103, 104, 35, 40
TO = (B, PORT)


def by_ring(a, b, count, attempt, to=TO):
    """Any datagram may be the check that is due, so this tries until none of `count` was."""

    def once():
        take_shortcut(a, b, to)
        before = b("by_peers()")
        value = attempt()
        return b("by_peers()") - before == count and [value]

    return wait_for(once, "an attempt that the ring carries")[0]


@pytest.mark.parametrize(
    ("here", "there", "to"),
    [(A, B, B), ("0.0.0.0", "0.0.0.0", B), (A6, B6, B6), ("::", "::", f"::ffff:{B}")],
)
def test_a_flow_leaves_the_kernel_in_both_directions(net, here, there, to):
    a, b = net.peer(net.add(A, A6), here), net.peer(net.add(B, B6), there)
    take_shortcut(a, b, (to, PORT))
    a(f"send({to, PORT})")
    back = b("udp.recvfrom(9)[1]")
    take_shortcut(b, a, back)
    before = kernels_datagrams(a.host)
    for _ in range(10):
        pass_some(a, b, (to, PORT), 100)
        pass_some(b, a, back, 100)
    assert all(
        now - then < 500 for now, then in zip(kernels_datagrams(a.host), before, strict=True)
    )
    assert "librte" not in Path(f"/proc/{a.popen.pid}/maps").read_text()
    assert os.listdir(f"/proc/{a.popen.pid}/task") == [str(a.popen.pid)]
    assert a.end() == b.end() == "" and os.listdir(net.folder) == []


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", A])
def test_within_a_namespace(net, address):
    host = net.add(A, A6)
    host.run("sh", "-c", "echo 0 >/proc/sys/net/ipv6/conf/lo/disable_ipv6")
    take_shortcut(net.peer(host, address, port=0), net.peer(host, address), (address, PORT))


def test_across_mount_pid_and_user_namespaces(net):
    net.folder.mkdir()
    apart = ["unshare", "--user", "--map-root-user", "--mount-proc", "--pid", "--kill-child"]
    a, b = net.pair(before=[*apart, *WITHOUT_PRIVILEGE])
    assert a("os.getpid()") == b("os.getpid()") == 1


def test_many_peers_keep_their_orders(net):
    b, host = net.peer(net.add(B), B), net.add(A)
    a = net.peer(host)
    a(f"each = [(bind({A!r}, 0), udp)[1] for _ in range(100)]")

    def all_by_rings():
        before = b("by_peers()")
        a(f"for udp in each * 2: send({TO})")
        got = b("[udp.recvfrom(9)[::-1] for _ in range(200)]")
        assert sorted(got, key=lambda each: each[0]) == sorted(got)
        return b("by_peers()") - before > 170

    wait_for(all_by_rings, "a hundred rings")


def test_order_holds_onto_the_ring_through_checks_and_off_it(net):
    a, b = net.peer(net.add(A), A), net.peer(net.add(B), B)
    for _ in range(5):
        before = b("by_peers()")

        def passes(number=before):
            b.tell("receive(60)")
            assert a(f"sum((send({TO}, 10, 8 + n * 200) for n in range(6)), [])") == b.answer()
            return b("by_peers()") > number + 300

        wait_for(passes, "the ring")
        sent = a(f"send({TO}, 20)")
        a(f"udp.sendto(b'', socket.MSG_MORE, {TO})")  # no ring may carry the next
        assert sent + a(f"send({TO}, 20)") == b("receive(40)")


@pytest.mark.parametrize("size", [0, 1, 1472, 1473, 9000, 65507])
def test_every_size_arrives_whole(net, size):
    a, b = net.pair()

    def attempt():
        a(f"udp.sendto(bytes(n % 251 for n in range({size})), {TO})")
        return b(f"udp.recv(70000) == bytes(n % 251 for n in range({size}))")

    def comes_by_ring():
        before = b("by_peers()")
        assert attempt()
        return b("by_peers()") > before

    wait_for(comes_by_ring, "the ring to carry one")


def test_what_the_kernel_refuses_is_still_refused(net):
    a, b = net.pair()
    assert a(f"udp.sendto(bytes(65508), {TO})") == "EMSGSIZE"
    take_shortcut(a, b)
    pass_some(a, b, size=2000)
    a(f"udp.setsockopt({IPPROTO_IP}, {IP_MTU_DISCOVER}, {IP_PMTUDISC_DO})")
    assert [a(f"udp.sendto(bytes(2000), {TO})") for _ in range(3)] == ["EMSGSIZE"] * 3
    take_shortcut(a, b)
    a("udp.connect(('10.7.0.2', 2152)); udp.shutdown(socket.SHUT_WR)")
    assert a("udp.send(b'x')") == "EPIPE"


@pytest.mark.parametrize("family", [4, 6])
def test_ancillary_data_is_the_kernels_from_the_first_datagram_on(net, family):
    options = {
        4: [(IPPROTO_IP, name, 1) for name in (IP_PKTINFO, IP_RECVTTL, socket.IP_RECVTOS)],
        6: [
            (IPPROTO_IPV6, name, 1)
            for name in (socket.IPV6_RECVPKTINFO, socket.IPV6_RECVHOPLIMIT, socket.IPV6_RECVTCLASS)
        ],
    }[family]
    tos = (IPPROTO_IP, socket.IP_TOS) if family == 4 else (IPPROTO_IPV6, socket.IPV6_TCLASS)
    here, there, anywhere = (A, B, "0.0.0.0") if family == 4 else (A6, B6, "::")
    a, b = (
        net.peer(net.add(A, A6), here, (*tos, 0x28)),
        net.peer(net.add(B, B6), anywhere, *options),
    )
    seen = []

    def has_passed_checks():
        a(f"send({there, PORT}, 10, gap=0.001)")
        seen.extend(b("[udp.recvmsg(9, 999)[1:] for _ in range(10)]"))
        return b("by_peers()") > 200

    wait_for(has_passed_checks, "the ring")
    assert len(seen[0][0]) == 3 and all(each == seen[0] for each in seen)


def test_a_program_that_asks_for_no_ancillary_data_gets_none(net):
    a, b = net.peer(net.add(A), A), net.peer(net.add(B), B)

    def has_ring():
        a(f"send({TO}, 10)")
        assert b("[udp.recvmsg(9, 999)[1] for _ in range(10)]") == [[]] * 10
        return b("by_peers()")

    wait_for(has_ring, "the ring")
    assert b(f"udp.getsockopt({IPPROTO_IP}, {IP_RECVTTL})") == 0


def test_a_new_ttl_or_tos_arrives(net):
    a, b = net.pair((IPPROTO_IP, IP_RECVTTL, 1), (IPPROTO_IP, socket.IP_RECVTOS, 1))
    for ttl, tos in (64, 4), (64, 8), (200, 8), (130, 8), (1, 0), (30, 0):
        a("udp.setsockopt(0, socket.IP_TTL, 64)")
        take_shortcut(a, b)
        a(f"udp.setsockopt(0, socket.IP_TTL, {ttl}); udp.setsockopt(0, socket.IP_TOS, {tos})")
        a(f"send({TO}, 30, gap=0.0002)")
        assert b("{tuple(c[2][0] for c in udp.recvmsg(9, 99)[1]) for _ in range(30)}") == {
            (ttl, tos)
        }


def test_a_timestamp_is_of_the_arrival(net):
    a, b = net.pair((SOL_SOCKET, SO_TIMESTAMPNS, 1))

    def attempt():
        times = a(f"time.time_ns(), send({TO}), time.time_ns()")
        seconds, ns = b("struct.unpack('ll', udp.recvmsg(9, 99)[1][0][2])")
        return times[0], seconds * 10**9 + ns, times[2]

    before, stamp, after = by_ring(a, b, 1, attempt)
    assert before <= stamp <= after


@pytest.mark.parametrize("gro", [0, 1])
def test_segments(net, gro):
    a, b = net.pair((SOL_UDP, UDP_GRO, gro))

    def attempt():
        a(f"udp.sendmsg([b'aaabbbc'], [({SOL_UDP}, {UDP_SEGMENT}, b'\\3\\0')], 0, {TO})")
        return b(f"[udp.recvmsg(99, 99)[:2] for _ in range({1 if gro else 3})]")

    whole = [(b"aaabbbc", [(SOL_UDP, UDP_GRO, b"\3\0\0\0")])]
    cut = [(part, []) for part in (b"aaa", b"bbb", b"c")]
    assert by_ring(a, b, 1 if gro else 3, attempt) == (whole if gro else cut)


def test_a_check_of_several_segments_keeps_its_place(net):
    a, b = net.pair()
    for size in 600, 700, 800:  # each is longer than any before, and so is a check
        parts = f"[(b'%8d' % n).ljust({size}) for n in range(5)]"
        a(f"udp.sendmsg({parts}, [({SOL_UDP}, {UDP_SEGMENT}, struct.pack('H', {size}))], 0, {TO})")
        assert [*range(5), *a(f"send({TO}, 3)")] == b("receive(8)")


def test_peeking_truncating_and_the_next_length(net):
    a, b = net.pair()

    def attempt():
        a(f"udp.sendto(b'first', {TO}), udp.sendto(b'second', {TO})")
        return b("""next_length(), udp.recv(9, socket.MSG_PEEK), udp.recv(2, socket.MSG_PEEK), \\
udp.recvmsg(3)[::2], next_length(), udp.recv(9), next_length()""")

    expected = 5, b"first", b"fi", (b"fir", int(socket.MSG_TRUNC)), 6, b"second", 0
    assert by_ring(a, b, 2, attempt) == expected
    assert b("udp.recv(9, socket.MSG_DONTWAIT)") == "EAGAIN"


def test_the_receive_buffer_bounds_a_ring_and_drops_are_counted(net):
    a, b = net.pair((SOL_SOCKET, socket.SO_RCVBUF, 8192), (SOL_SOCKET, SO_RXQ_OVFL, 1))
    sent = a(f"send({TO}, 300)")
    got = b("drain(0.05)")
    assert got[:20] == sent[:20] and got == sorted(got) and len(got) < 100
    assert b("struct.unpack('9I', udp.getsockopt(1, 55, 36))[8]") == 300 - len(got)  # SO_MEMINFO
    b(f"udp.setsockopt({SOL_SOCKET}, {socket.SO_RCVBUF}, 200000)")
    take_shortcut(a, b)
    assert a(f"send({TO}, 300)") == b("receive(300)")


WAITS = {
    "recv": "None",
    "poll": "p = select.poll(); p.register(udp, select.POLLIN); wait = p.poll",
    "select": "wait = lambda: select.select([udp], [], [])[0]",
    "epoll": "p = select.epoll(); p.register(udp, select.EPOLLIN); wait = p.poll",
    "edge": "p = select.epoll(); p.register(udp, select.EPOLLIN | select.EPOLLET); wait = p.poll",
    "nested": """inner = select.epoll(); inner.register(udp, select.EPOLLIN)
wait = lambda: select.select([inner], [], [])[0]""",
}


@pytest.mark.parametrize("how", WAITS)
def test_a_sleeper_is_woken_by_the_one_datagram(net, how):
    a, b = net.pair()
    b("wait = lambda: True\n" + WAITS[how])
    before = b("by_peers()")
    for number in range(60):
        b.tell("while not wait(): pass\nreceive(1) + drain()")
        assert a(f"time.sleep({number % 4 / 1000}); send({TO})") == b.answer()
    assert how == "nested" or b("by_peers()") > before


def test_an_edge_comes_with_each_datagram_even_behind_an_unread_one(net):
    a, b = net.pair()
    b(WAITS["edge"])

    def attempt():
        edges = []
        for _ in range(3):
            a(f"send({TO})")
            edges.append(b("len(p.poll(5)), len(p.poll(0))"))
        b("receive(3)")
        return edges

    assert by_ring(a, b, 3, attempt) == [(1, 0)] * 3


def test_threads_at_both_ends_get_each_datagram_once(net):
    a, b = net.pair((SOL_SOCKET, socket.SO_RCVBUF, 200000))
    b.tell("sum(in_threads(3, lambda: receive(400)), [])")
    a(f"""count = iter(range(1200))
def work():
    for _ in range(400):
        udp.sendto(b"%8d" % next(count), {TO})
        time.sleep(0.001)
in_threads(3, work)""")
    assert sorted(b.answer()) == [*range(1200)]


def test_threads_whose_datagrams_keep_growing_keep_their_orders(net):
    a, b = net.pair((SOL_SOCKET, socket.SO_RCVBUF, 200000))
    a(f"""bases = iter(range(0, 10**8, 10**6))
def work():
    for number in range(base := next(bases), base + 2000):
        udp.sendto((b"%8d" % number).ljust(513 + number % 900), {TO})""")
    for _ in range(5):
        take_shortcut(a, b)
        b.tell("drain(0.3) if select.select([udp], [], [], 20) else None")
        a("in_threads(4, work)")
        got = b.answer()
        assert sorted(got, key=lambda number: number // 10**6) == sorted(got) != []


@pytest.mark.parametrize("end", ["close", "kill"])
def test_a_connected_socket_hears_that_its_peer_has_gone_and_finds_the_next(net, end):
    a, b = net.pair()
    a(f"udp.connect({TO})")
    take_shortcut(a, b)
    b("udp.close()") if end == "close" else b.kill()
    assert a("time.sleep(0.001); udp.send(b'x')") == 1
    assert a("udp.recv(9)") == "ECONNREFUSED"
    take_shortcut(a, net.peer(b.host, B))


def test_what_a_killed_sender_has_sent_arrives_and_its_successor_gets_a_ring(net):
    a, b = net.pair()
    sent = a(f"send({TO}, 100)")
    a.kill()
    assert b("receive(100)") == sent
    take_shortcut(net.peer(a.host, A), b)
    assert len(os.listdir(net.folder)) == 1


def test_a_socket_that_connects_takes_its_flow_from_the_group(net):
    reuse = (SOL_SOCKET, socket.SO_REUSEPORT, 1)
    a, b = net.pair(reuse)
    b(f"old = udp; bind({B!r}, {PORT}, {tuple(map(int, reuse))}); udp.connect({A, PORT})")
    pass_some(a, b)
    take_shortcut(a, b)
    assert b("udp = old; drain()") == []


def test_a_receiver_that_connects_elsewhere_gets_no_more(net):
    a, b = net.pair()
    b(f"udp.connect({C, PORT})")
    a(f"send({TO}, 5)")
    assert b("drain(0.05)") == []


def test_a_server_that_detaches_keeps_what_was_queued_and_gets_a_new_ring(net):
    a, b = net.pair()
    sent = a(f"send({TO}, 50)")
    b("if os.fork(): os._exit(0)")
    assert b("receive(50)") == sent
    take_shortcut(a, b)


def test_what_was_queued_at_a_fork_is_received_once_by_whoever_asks(net):
    a, b = net.pair()
    sent = a(f"send({TO}, 50)")
    b("""def fork_and_receive(count):
    reading, writing = os.pipe()
    go, going = os.pipe()
    if not os.fork():
        os.read(go, 1)
        os.write(writing, repr(receive(count)).encode())
        os._exit(0)
    return lambda: os.write(going, b"x") and ast.literal_eval(os.read(reading, 999).decode())""")
    steps = "fork_and_receive(1)() + receive(9) + fork_and_receive(10)() + late() + receive(20)"
    assert b(f"late = fork_and_receive(10); {steps}") == sent
    assert b("drain()") == []


def test_workers_that_share_a_socket_get_each_datagram_once(net):
    a, b = net.pair()
    sent = a(f"send({TO}, 50)")
    b.tell("""reading, writing = os.pipe()
child = os.fork()
got = drain(1)
if not child:
    os.write(writing, repr(got).encode())
    os._exit(0)
got + ast.literal_eval(os.read(reading, 99999).decode())""")
    sent += a(f"send({TO}, 200, gap=0.001)")
    assert sorted(b.answer()) == sent


def test_a_socket_that_goes_to_the_kernel_keeps_its_flow_and_what_was_queued(net):
    a, b = net.pair()
    queued = a(f"send({TO}, 20)")
    b("udp.setsockopt(socket.SOL_SOCKET, 37, 8)")  # SO_TIMESTAMPING, which udpdk lacks
    assert queued + a(f"send({TO}, 20)") == b("drain(0.05)")
    assert pass_some(a, b, count=50) == 0
