"""udpdk-run itself."""

import errno
import os
import signal
import subprocess
import sys

import pytest
from beside import kernels_datagrams, paths_of
from world import PATIENCE, RUN, is_alive

from bench.lab import BUILD, program, wait_for

WITH_AND_WITHOUT_STATS = pytest.mark.parametrize("stats", [[], ["--stats"]])
TO_ITSELF = """
import socket
udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
udp.bind(("127.0.0.1", 0))
for _ in range(5):
    udp.sendto(b"x", udp.getsockname())
    assert udp.recv(9) == b"x"
"""


def run(world, *words):
    process = world.run([program("run"), *words])
    process.popen.wait(PATIENCE)
    return process


@WITH_AND_WITHOUT_STATS
def test_the_status_passes_through(world, stats):
    process = run(world, "-i", "eth0", *stats, "--", "sh", "-c", "echo $1; exit 7", "-", "-i")
    assert (process.popen.returncode, process.stdout) == (7, "-i\n")
    assert process.stderr.splitlines() == [
        f"udpdk-run: through {path}: 0 datagrams sent, 0 received"
        for path in (["udpdk", "the kernel"] if stats else [])
    ]


@WITH_AND_WITHOUT_STATS
@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM, signal.SIGKILL])
def test_signals_pass_through(world, stats, number):
    script = "trap 'exit 9' USR1; echo $$ is ready; while :; do sleep 0.01; done"
    process = world.run([program("run"), "--loopback", *stats, "sh", "-c", script])
    shell = int(process.wait_for_text("ready").stdout.split()[0])
    process.popen.send_signal(number)
    assert process.popen.wait(PATIENCE) == (9 if number == signal.SIGUSR1 else -number)
    wait_for(lambda: not is_alive(shell), "the program to end")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("-i eth9 true", 125, 'udpdk: xdp:eth9: there is no such interface; "ip link" lists them'),
        ("-c /no/file true", 125, "udpdk: /no/file:"),
        ("-i eth0 busybox true", 125, "sockets of busybox: it is linked statically"),
        ("-i eth0 /no/program", 127, "cannot run /no/program"),
        ("-i eth0 /dev/null", 126, "cannot run /dev/null"),
        ("-i eth0", 2, "name a program"),
        ("true", 2, "give -i IFACE, -c FILE or --loopback"),
        ("-i lo true", 2, "give --loopback"),
        ("-i eth0 -c file true", 2, "give -i or -c once"),
    ],
)
def test_it_says_why_and_fails(world, words, status, message):
    process = run(world, *words.split())
    assert process.popen.returncode == status
    assert message in process.stderr


def test_an_interface_that_is_taken_fails_before_the_program_runs(world):
    world.pong("xdp:eth0")
    process = run(world, "-i", "eth0", "echo", "ran")
    assert (process.popen.returncode, process.stdout) == (125, "")
    assert "another udpdk port has eth0" in process.stderr


def test_a_late_failure_gives_the_program_no_socket(world):
    script = f"ip link set eth0 down; exec \"$0\" -c '{TO_ITSELF}'"
    process = run(world, "-i", "eth0", "sh", "-c", script, sys.executable)
    assert process.popen.returncode == 1
    assert "eth0 is down" in process.stderr
    assert os.strerror(errno.ENETDOWN) in process.stderr


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-i eth0", [(0, 0), (5, 5)]),
        ("-i eth0 --loopback", [(5, 5), (0, 0)]),
        ("--loopback", [(5, 5), (0, 0)]),
    ],
)
def test_loopback_is_the_kernels_unless_asked_for(world, options, expected):
    process = run(world, "--json", *options.split(), sys.executable, "-c", TO_ITSELF)
    assert process.popen.returncode == 0
    assert paths_of(process) == expected
    assert kernels_datagrams(world.host) == expected[1]


def test_loopback_alone_needs_no_privilege(world):
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    process = world.run([*unprivileged, *RUN, "--loopback", sys.executable, "-c", TO_ITSELF])
    process.finish()
    assert paths_of(process) == [(5, 5), (0, 0)]


def test_the_preload_needs_nothing_but_libc_and_exports_nothing_else():
    preload = BUILD / "lib/libudpdk-preload.so"
    libraries = subprocess.check_output(["ldd", preload], text=True)
    assert "rte" not in libraries.replace(str(BUILD), "") and "libudpdk" not in libraries

    def exports(path):
        lines = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True)
        return {line.split()[-1].partition("@")[0] for line in lines.splitlines()}

    (libc,) = (word for word in libraries.split() if word.endswith("/libc.so.6"))
    assert exports(preload) <= exports(libc)
