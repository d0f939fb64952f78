"""Debian's programs, unchanged, under udpdk-run, while TCP uses the same address."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from beside import (
    add_second_link,
    give_the_kernel_our_addresses,
    kernels_datagrams,
    paths_of,
    tcp_transfer,
)
from frames import OURS, PEERS
from world import ECHO, PATIENCE, RUN, assert_echoes

from bench.lab import program, wait_for
from bench.usage import family

ASYNCIO_ECHO = [sys.executable, Path(__file__).parents[1] / "clients/asyncio_echo.py"]
DNSMASQ = "dnsmasq --conf-file=/dev/null --no-resolv --no-hosts --address=/example/203.0.113.7"
NOTHING = (0, 0)
ENDS_SOCAT = signal.SIGUSR2  # it may sleep on after one that it catches just before its select()


@pytest.fixture
def world(world):
    give_the_kernel_our_addresses(world)
    with tcp_transfer(world):
        yield world


def accelerated(world, command, options="-i eth0"):
    words = command.split() if isinstance(command, str) else command
    return world.run([*RUN, *options.split(), "--", *words])


def await_port(host, port, protocol="udp"):
    wait_for(lambda: host.run("ss", "-Hln", f"--{protocol}", f"sport = {port}"), f"port {port}")


def await_steering(world, process, port):
    """A port shows in the kernel a moment before udpdk takes it."""

    def is_bound():
        ctl = world.run([program("ctl"), "stats", "--json"])
        assert process.popen.poll() is None, process.stderr
        return ctl.popen.wait() == 0 and any(s["port"] == port for s in ctl.finish()["sockets"])

    wait_for(is_bound, f"udpdk to bind port {port}")


def await_background(process):
    wait_for(lambda: "goes on in the background" in process.stderr, "the program to detach")


def end(process, number=signal.SIGTERM):
    def all_rest():
        states = ["ps", "-o", "state=", *map(str, family(process.pid))]
        return "R" not in subprocess.check_output(states, text=True)

    wait_for(all_rest, "the last send to be counted")
    process.popen.send_signal(number)
    process.popen.wait(PATIENCE)
    return paths_of(process)


def sockperf_totals(client):
    client.finish()
    assert "dropped messages = 0; # duplicated messages = 0; # out-of-order messages = 0" in (
        client.stdout
    )
    return int(re.search(r"Total Run.*ReceivedMessages=(\d+)", client.stdout)[1])


def test_sockperf_as_the_server(world):
    server = accelerated(world, f"sockperf server -i {OURS}")
    await_steering(world, server, 11111)
    pings = f"sockperf ping-pong -i {OURS} --mps 2000 --pre-warmup-wait 1"
    answered = sockperf_totals(world.run(pings.split(), world.peer))
    (received, sent), by_kernel = end(server, signal.SIGINT)
    assert received >= sent >= answered > 100
    assert by_kernel == kernels_datagrams(world.host) == NOTHING


def test_sockperf_as_the_client(world):
    world.run(["sockperf", "server", "-i", PEERS], world.peer)
    await_port(world.peer, 11111)
    client = accelerated(world, f"sockperf ping-pong -i {PEERS} --mps 2000 --pre-warmup-wait 1")
    answered = sockperf_totals(client)
    (received, sent), by_kernel = paths_of(client)
    assert sent >= received >= answered > 100
    assert by_kernel == kernels_datagrams(world.host) == NOTHING


@pytest.mark.parametrize("role", ["server", "client"])
def test_iperf3(world, role):
    serve, send = "iperf3 -s -1", "iperf3 -u -J -b 5M -k 200 -w 1M -c"
    if role == "server":
        ours = accelerated(world, serve)
        await_port(world.host, 5201, "tcp")
        client = world.run([*send.split(), OURS], world.peer)
    else:
        world.run(serve.split(), world.peer)
        await_port(world.peer, 5201, "tcp")
        ours = client = accelerated(world, f"{send} {PEERS}")
    assert client.popen.wait(PATIENCE) == ours.popen.wait(PATIENCE) == 0
    assert json.loads(client.stdout)["end"]["sum"]["lost_packets"] == 0
    by_udpdk, by_kernel = paths_of(ours)
    # The server's last few may be unread when TCP says that the test is over.
    assert by_udpdk[role == "client"] > 150
    assert by_kernel == kernels_datagrams(world.host) == NOTHING


def test_socat(world):
    socat, udp = accelerated(world, f"socat UDP4-LISTEN:{ECHO[1]} PIPE"), world.socket()
    await_steering(world, socat, ECHO[1])
    for size in 1, 1000, 4000:
        assert_echoes(udp, bytes(size))
    assert end(socat, ENDS_SOCAT) == [(3, 3), NOTHING]


def test_socat_with_a_child_for_each_datagram(world):
    socat = accelerated(world, f"socat UDP4-RECVFROM:{ECHO[1]},fork PIPE")
    await_steering(world, socat, ECHO[1])
    for number in range(3):
        assert_echoes(world.socket(), b"%d" % number)
    assert end(socat, ENDS_SOCAT) == [(3, 3), NOTHING]


def dig(host, server, *options):
    return host.run("dig", "+short", "+tries=1", "+time=20", *options, f"@{server}", "a.example")


def test_dnsmasq_with_dig(world):
    dnsmasq = accelerated(world, f"{DNSMASQ} --keep-in-foreground --pid-file=")
    await_steering(world, dnsmasq, 53)
    await_port(world.host, 53, "tcp")
    # For TCP it forks.
    for options in [], ["+tcp"], [], []:
        assert dig(world.peer, OURS, *options) == "203.0.113.7\n"
    assert dig(world.host, "127.0.0.1") == "203.0.113.7\n"
    assert end(dnsmasq) == [(3, 3), (1, 1)]


def test_dig_as_the_client(world):
    world.run([*DNSMASQ.split(), "--no-daemon"], world.peer)
    await_port(world.peer, 53)
    client = accelerated(world, f"dig +short +tries=1 +time=20 @{PEERS} a.example")
    client.finish()
    assert client.stdout == "203.0.113.7\n"
    assert paths_of(client) == [(1, 1), NOTHING]


def test_dnsmasq_as_a_daemon(world):
    dnsmasq = accelerated(world, f"{DNSMASQ} --pid-file=")
    await_background(dnsmasq)
    assert dig(world.peer, OURS) == "203.0.113.7\n"
    assert end(dnsmasq) == [(1, 1), NOTHING]


def test_an_asyncio_server_hears_every_interface(world):
    add_second_link(world)
    server = accelerated(world, ASYNCIO_ECHO).wait_for_text("listening")
    for _ in range(20):
        assert_echoes(world.socket(), bytes(2000))
        assert_echoes(world.socket("198.51.100.2"), b"other link", ("198.51.100.1", ECHO[1]))
        assert_echoes(world.socket("127.0.0.1", 0, world.host), b"local", ("127.0.0.1", ECHO[1]))
    assert end(server, signal.SIGINT) == [(20, 20), (40, 40)]
    assert server.popen.returncode == 0


def test_a_configuration_with_an_address_of_its_own(world, device):
    _, config = world.config(device, address="192.0.2.7", more="gateway = 192.0.2.2")
    add_second_link(world)
    server = accelerated(world, ASYNCIO_ECHO, f"-c {config}").wait_for_text("listening")
    assert_echoes(world.socket(), b"its own", ("192.0.2.7", ECHO[1]))
    assert_echoes(world.socket("198.51.100.2"), b"other link", ("198.51.100.1", ECHO[1]))
    assert end(server, signal.SIGINT) == [(1, 1), (1, 1)]


def test_on_memif_with_a_poller_process(world):
    _, config = world.config(world.memif, address="10.0.0.1", mode="process")
    server = accelerated(world, ASYNCIO_ECHO, f"-c {config}").wait_for_text("listening")
    ping = world.app(
        "pingpong", "-f ping -p 10.0.0.1 -n 50 -t 20000", world.memif, address="10.0.0.2"
    )
    assert ping.process.finish()["received"] == 50
    assert_echoes(world.socket(), b"by the kernel")
    assert end(server, signal.SIGINT) == [(50, 50), (1, 1)]


def test_several_interfaces(world):
    add_second_link(world)
    server = accelerated(world, ASYNCIO_ECHO, "-i eth0 -i eth1").wait_for_text("listening")
    world.peer.run("ping", "-n", "-c1", "-W20", "198.51.100.1")
    assert_echoes(world.socket(), b"first")
    assert_echoes(world.socket("198.51.100.2"), b"second", ("198.51.100.1", ECHO[1]))
    assert end(server, signal.SIGINT) == [(2, 2), NOTHING]


def test_a_program_that_is_refused_membarrier_runs(world):
    udp = world.socket(port=10002)
    strace = ["strace", "--follow-forks", "--seccomp-bpf", "--output=/dev/null"]
    strace += ["--trace=membarrier", "--inject=membarrier:error=EPERM"]
    send = f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('{PEERS}', 10002))"
    world.run([*strace, *RUN, "-i", "eth0", "--", sys.executable, "-c", send]).finish()
    assert udp.recv(8) == b"x"
