"""Clients whose daemon goes, and comes back."""

import errno
import mmap
import os
import resource
import signal
import sys
from pathlib import Path

import pytest
from beside import kernels_datagrams
from frames import OURS, PEERS
from world import PATIENCE, SANITIZED, assert_echoes, stop

from bench.lab import program, wait_for

ADDRESS = (OURS, 2001)
SERVER = """
import os, select, socket, sys
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 2001))
way = sys.argv[1]
if way == "workers" and os.fork() == 0:
    __import__("ctypes").CDLL(None).prctl(1, 9)  # PR_SET_PDEATHSIG, SIGKILL
waiter = {"poll": select.poll, "epoll": select.epoll}.get(way)
if waiter:
    waiter = waiter()
    waiter.register(udp, select.POLLIN)
print("listening", flush=True)
while True:
    if waiter:
        waiter.poll()
    udp.sendto(*udp.recvfrom(2000))
"""


def shared_daemon(world):
    return world.daemon("xdp:eth0", address=None)


def serve(world, way="blocking"):
    command = [program("run"), "-i", "eth0", sys.executable, "-c", SERVER, way]
    return world.run(command).wait_for_text("listening")


def pids_of(daemon):
    stats = daemon.stats()
    return [daemon.pid, stats["pid"], stats["poller"]["pid"]]


def end(world, daemon, number, pids=None):
    """SIGKILL leaves nobody to put anything in order. A stopped daemon cannot tell its `pids`."""
    pids = pids or pids_of(daemon)
    for pid in pids if number == signal.SIGKILL else pids[:1]:
        os.kill(pid, number)
    daemon.popen.wait(PATIENCE)
    wait_for(lambda: "xdp" not in world.host.ip("link show eth0"), "the XDP program to go")


def is_echoed_by_udpdk(world, udp):
    before = kernels_datagrams(world.host)
    assert_echoes(udp, b"which way?", ADDRESS)
    return kernels_datagrams(world.host) == before


@pytest.mark.parametrize("way", ["blocking", "poll", "epoll", "workers"])
def test_the_kernel_carries_a_shared_interface_meanwhile(world, kernels_address, way):
    daemon, server, udp = shared_daemon(world), serve(world, way), world.socket()
    for returns, number in enumerate([signal.SIGTERM, signal.SIGKILL], 1):
        wait_for(lambda: is_echoed_by_udpdk(world, udp), "udpdk to carry it")
        end(world, daemon, number)
        assert not is_echoed_by_udpdk(world, udp)
        daemon = shared_daemon(world)
        returns *= 2 if way == "workers" else 1
        wait_for(lambda n=returns: server.stderr.count("joined the instance again") == n, "it")
    wait_for(lambda: is_echoed_by_udpdk(world, udp), "udpdk to carry it")
    server.kill()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_queued_datagrams_are_kept_and_stay_in_order(world, kernels_address, number):
    daemon, udp = shared_daemon(world), world.socket()
    client = world.client(daemon)
    fd = client.socket(ADDRESS[1])
    client.assert_echoes(fd, udp, b"x", ADDRESS)

    def send(numbers):
        for each in numbers:
            udp.sendto(each.to_bytes(4, sys.byteorder), ADDRESS)

    send(range(50))
    wait_for(lambda: daemon.stats()["sockets"][0]["rx_queued"] == 50, "the datagrams")
    end(world, daemon, number)
    assert client("receive", fd) == (4, 0)
    send(range(50, 100))
    for each in range(1, 100):
        assert client("receive", fd) == (4, each)
    shared_daemon(world)  # it clears up after the killed one


class Borrower:
    """A client that echoes by zero copy."""

    def __init__(self, world, daemon):
        self.world, self.udp, self.agent = world, world.socket(), world.client(daemon)
        self.fd = self.agent.socket(ADDRESS[1])

    def borrow(self, payload):
        self.udp.sendto(payload, ADDRESS)
        assert self.agent("lend", self.fd) == len(payload)

    def assert_returns(self, payload):
        assert self.agent("send_lent", self.fd) == 1
        assert self.udp.recv(99) == payload

    def is_on_udpdk(self):
        before = kernels_datagrams(self.world.host)
        self.borrow(b"which way?")
        self.assert_returns(b"which way?")
        return kernels_datagrams(self.world.host) == before

    def outlive(self, daemon, number):
        """It waits in a call meanwhile, so that it leaves while the daemon ends."""
        self.agent.tell("receive", self.agent.socket(2002))
        end(self.world, daemon, number)
        wait_for(
            lambda: self.udp.sendto(b"four", (OURS, 2002)) and self.agent.has_answered(),
            "the kernel",
        )
        assert self.agent.answer()[0] == 4


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("has_buffer", [True, False])
def test_zero_copy_goes_on_meanwhile(world, kernels_address, number, has_buffer):
    client = Borrower(world, daemon := shared_daemon(world))
    if has_buffer:
        client.borrow(b"before")
    client.outlive(daemon, number)
    if has_buffer:
        client.assert_returns(b"before")
    client.borrow(b"meanwhile")
    shared_daemon(world)
    client.assert_returns(b"meanwhile")
    wait_for(client.is_on_udpdk, "udpdk to carry it")


def test_a_buffer_that_is_kept_delays_the_return_and_the_log_says_so(world, kernels_address, capfd):
    def has_told():
        client.agent("receive", idle)
        return "zero-copy buffers" in capfd.readouterr().err

    client = Borrower(world, daemon := shared_daemon(world))
    idle = client.agent.socket(timeout=0.1)
    client.borrow(b"kept")
    client.outlive(daemon, signal.SIGTERM)
    shared_daemon(world)
    wait_for(has_told, "the reason")
    client.assert_returns(b"kept")
    wait_for(client.is_on_udpdk, "udpdk to carry it")


def test_a_busy_receiver_returns_though_it_is_seldom_without_buffers(world, kernels_address):
    def restart(old):
        returns = sink.stderr.count("joined the instance again")
        end(world, old, signal.SIGTERM)
        new = shared_daemon(world)
        wait_for(lambda: sink.stderr.count("joined the instance again") > returns, "its return")
        return new

    daemon = shared_daemon(world)
    sink = world.run([program("pktgen"), "-c", daemon.path, "-f", "recv", "--zero-copy"])
    sink.wait_for_text("listening")
    words = f"--kernel -f send -p {OURS} -r 20000 -t {4 * PATIENCE}".split()
    source = world.run([program("pktgen"), *words], world.peer)
    restart(restart(restart(daemon)))
    assert "zero-copy buffers" not in sink.stderr
    source.interrupt(), sink.interrupt()


def test_a_buffer_that_a_killed_poller_never_sent_does_not_delay_the_return(world, kernels_address):
    client = Borrower(world, daemon := shared_daemon(world))
    world.client(daemon).socket(2003)  # so that the first does not poll the port itself
    client.borrow(b"lost")
    for pid in (pids := pids_of(daemon)):
        stop(pid)
    assert client.agent("send_lent", client.fd) == 1
    end(world, daemon, signal.SIGKILL, pids)
    shared_daemon(world)
    wait_for(client.is_on_udpdk, "udpdk to carry it")


def test_a_child_of_the_time_without_a_daemon_joins_the_next(world, kernels_address):
    client = Borrower(world, daemon := shared_daemon(world))
    client.outlive(daemon, signal.SIGTERM)
    assert not client.is_on_udpdk()
    assert client.agent("hand_down") == 0
    shared_daemon(world)
    wait_for(client.is_on_udpdk, "udpdk to carry it")


@pytest.mark.skipif(SANITIZED, reason="optional: a sanitizer needs address space of its own")
def test_a_client_without_memory_for_zero_copy_goes_on_and_returns(world, kernels_address):
    def is_on_udpdk():
        before = kernels_datagrams(world.host)
        client.agent.assert_echoes(client.fd, client.udp, b"which way?", ADDRESS)
        return kernels_datagrams(world.host) == before

    client = Borrower(world, daemon := shared_daemon(world))
    size = int(Path(f"/proc/{client.agent.pid}/statm").read_text().split()[0]) * mmap.PAGESIZE
    resource.prlimit(client.agent.pid, resource.RLIMIT_AS, (size + (10 << 20),) * 2)
    client.outlive(daemon, signal.SIGTERM)
    assert not is_on_udpdk()
    assert client.agent("lend", client.fd) == -errno.ENETDOWN
    shared_daemon(world)
    wait_for(is_on_udpdk, "udpdk to carry it")


def script(world, text):
    """It goes on from each `step()` when it gets SIGUSR1."""
    start = """
import ctypes, os, signal, socket, subprocess, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
def step(name):
    print(name, flush=True)
    signal.sigwait([signal.SIGUSR1])
def echo(udp):
    ctypes.CDLL(None).prctl(1, 9)  # PR_SET_PDEATHSIG, SIGKILL
    while True:
        udp.sendto(*udp.recvfrom(2000))
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 2001))
"""
    return world.run([program("run"), "-i", "eth0", sys.executable, "-c", start + text])


def go_on(process, step):
    process.wait_for_text(step).popen.send_signal(signal.SIGUSR1)


def test_the_child_of_a_vfork_leaves_the_return_to_its_parent(world, kernels_address):
    daemon = shared_daemon(world)
    text = """
other = socket.socket(type=socket.SOCK_DGRAM)
other.set_inheritable(True)
step("gone?")
other.bind(("", 0))
other.getsockname()
step("back?")
time.sleep(0.25)
subprocess.run(["true"], close_fds=False, cwd="/")  # with `cwd`, not by posix_spawn
print("spawned", flush=True)
echo(udp)
"""
    process = script(world, text).wait_for_text("gone?")
    end(world, daemon, signal.SIGTERM)
    go_on(process, "gone?")
    process.wait_for_text("back?")
    shared_daemon(world)
    go_on(process, "back?")
    process.wait_for_text("spawned")
    wait_for(lambda: is_echoed_by_udpdk(world, world.socket()), "udpdk to carry it")
    process.kill()


def test_a_socket_that_was_passed_on_meanwhile_stays_the_kernels(world, kernels_address):
    daemon = shared_daemon(world)
    text = """
if os.fork() == 0:
    ctypes.CDLL(None).prctl(1, 9)
    while udp.setsockopt(socket.SOL_IP, socket.IP_TTL, 9) is None:
        time.sleep(0.02)
step("gone?")
pair = socket.socketpair()
socket.send_fds(pair[0], [b"x"], [udp.fileno()])
passed = socket.socket(fileno=socket.recv_fds(pair[1], 1, 1)[1][0])
print("passed", flush=True)
echo(passed)
"""
    process = script(world, text).wait_for_text("gone?")
    end(world, daemon, signal.SIGTERM)
    go_on(process, "gone?")
    process.wait_for_text("passed")
    shared_daemon(world)
    process.wait_for_text("joined the instance again")
    assert_echoes(world.socket(), b"x", ADDRESS)
    process.kill()


def test_a_shared_sockets_queue_goes_to_whoever_reads_it(world, kernels_address):
    daemon, udp = shared_daemon(world), world.socket()
    text = """
read_end, write_end = os.pipe()
if os.fork() == 0:
    os.read(read_end, 1)
    echo(udp)
step("gone?")
udp.setsockopt(socket.SOL_IP, socket.IP_TTL, 9)
udp.getsockname()
os.write(write_end, b"x")
os.wait()
"""
    process = script(world, text).wait_for_text("gone?")
    for number in range(8):
        udp.sendto(bytes([number]), ADDRESS)
    wait_for(lambda: daemon.stats()["sockets"][0]["rx_queued"] == 8, "the datagrams")
    end(world, daemon, signal.SIGTERM)
    go_on(process, "gone?")
    assert b"".join(udp.recv(9) for _ in range(8)) == bytes(range(8))
    process.kill()


def test_an_address_of_udpdks_own_is_down_meanwhile(world, device):
    daemon, udp = world.daemon(device), world.socket()
    client = world.client(daemon)
    fd = client.socket(ADDRESS[1])
    client.assert_echoes(fd, udp, b"x", ADDRESS)
    client.tell("receive", fd)
    end(world, daemon, signal.SIGTERM)
    assert client.answer()[0] == -errno.ENETDOWN
    assert client("send", fd, PEERS, 9, 4, 1) == (0, errno.ENETDOWN)

    world.run([program("daemon"), "-c", daemon.path]).wait_for_text("the poller is")
    wait_for(lambda: client("send", fd, PEERS, udp.getsockname()[1], 4, 1) == (1, 0), "the return")
    assert udp.recvfrom(9) == (bytes(4), ADDRESS)
    client.assert_echoes(fd, udp, b"y", ADDRESS)
    world.processes[-1].interrupt()


def test_a_lone_client_that_is_stopped_keeps_no_other_out(world, kernels_address):
    """It floods, so it is mostly stopped in the engine, and the daemon must then start afresh."""
    daemon, udp = shared_daemon(world), world.socket()
    flood = world.run([program("pktgen"), "-c", daemon.path, "-f", "send", "-p", PEERS])
    wait_for(lambda: daemon.stats()["ports"][0]["tx_packets"] > 1000, "the flood")
    stop(flood.pid)
    server = serve(world)
    assert_echoes(udp, b"x", ADDRESS)

    sink = world.socket(port=10001)
    flood.popen.send_signal(signal.SIGCONT)
    assert all(sink.recv(2000) for _ in range(1000))
    flood.interrupt()
    wait_for(lambda: is_echoed_by_udpdk(world, udp), "udpdk to carry it")
    server.kill()
