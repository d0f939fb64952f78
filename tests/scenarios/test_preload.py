"""udpdk-run itself."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from beside import kernels_datagrams, paths_of
from world import PATIENCE, RUN, is_alive

from bench.lab import BUILD, program, wait_for

pytestmark = pytest.mark.every_driver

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
    start, *rest = process.stderr.splitlines()
    assert "the poller is" in start
    assert rest == [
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
        ("true", 2, "give -i IFACE, -c FILE, --same-host DIR or --loopback"),
        ("-i lo true", 2, "give --loopback"),
        ("-i eth0 -c file true", 2, "give either -i, or -c once"),
        ("-i eth0,eth1 true", 2, "give -i once for each interface"),
    ],
)
def test_it_says_why_and_fails(world, words, status, message):
    process = run(world, *words.split())
    assert process.popen.returncode == status
    assert message in process.stderr


def test_a_script_keeps_its_descriptors_under_a_low_limit(world):
    script = "for n in 3 4 5 6 7 8 9; do eval exec $n'>&1' && echo $n >&$n; done"
    process = world.run(["prlimit", "--nofile=256", *RUN, "--loopback", "bash", "-c", script])
    process.finish()
    assert process.stdout.split() == [*"3456789"]


def test_an_interface_that_is_taken_fails_before_the_program_runs(world):
    world.pong("xdp:eth0")
    process = run(world, "-i", "eth0", "echo", "ran")
    assert (process.popen.returncode, process.stdout) == (125, "")
    assert "another udpdk port has eth0" in process.stderr


def test_a_program_that_cannot_join_uses_the_kernel_and_says_why_once(world, monkeypatch):
    preloaded = ["env", f"LD_PRELOAD={BUILD}/lib/libudpdk-preload.so", "UDPDK_CONFIG=xdp:eth9"]
    process = world.run([*preloaded, "sh", "-c", '"$@"', "-", sys.executable, "-c", 2 * TO_ITSELF])
    process.finish(PATIENCE)
    (line,) = process.stderr.splitlines()
    assert "go through the kernel: xdp:eth9: there is no such interface" in line

    monkeypatch.setenv("UDPDK_LOG", "off")
    process = world.run([*preloaded, sys.executable, "-c", TO_ITSELF])
    process.finish(PATIENCE)
    assert process.stderr == ""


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
    others = {name for name in exports(preload) - exports(libc) if not name.startswith("io_uring_")}
    assert others == {"udpdk_preload_has_stderr"}


def act(world, *case, options="--loopback"):
    """Runs a case of tests/api/preload_process.c."""
    return world.run([program("run"), *options.split(), BUILD / "tests/preload_process", *case])


@pytest.mark.parametrize("when", ["first", "later"])
def test_a_seccomp_filter_need_not_allow_udpdks_start_or_end(world, when):
    act(world, "seccomp", when).finish(PATIENCE)


def test_a_program_that_its_seccomp_filter_kills_is_gone(world):
    assert act(world, "seccomp", "offends").popen.wait(PATIENCE) == -signal.SIGSYS


def test_the_process_ends_with_the_programs_last_thread(world):
    process = act(world, "pthread_exit")
    process.finish(PATIENCE)
    assert process.stdout == "done\n"


@pytest.mark.parametrize("ending", ["daemon", "exit", "_exit"])
def test_a_daemon_gets_what_was_queued_for_its_parent(world, ending):
    process = act(world, "daemon", ending, options="--loopback --json")
    process.finish(PATIENCE)
    assert process.stdout == "done\n"
    assert paths_of(process) == [(1, 1), (0, 0)]


def test_a_program_hears_on_the_sockets_that_it_inherits(world):
    act(world, "exec").finish(PATIENCE)


def python(world, script, *options):
    process = run(world, "--loopback", *options, sys.executable, "-c", script)
    process.finish()
    return process


def test_a_file_that_has_taken_descriptor_2_is_left_alone(world):
    data = world.folder / "data"
    script = f"""
import os
os.close(2)
assert os.open("{data}", os.O_WRONLY | os.O_CREAT) == 2
{TO_ITSELF}
if os.fork() == 0:
    udp.getsockname()
    os._exit(0)
os.wait()
"""
    python(world, script)
    assert data.read_text() == ""


def test_asking_for_a_time_stamp_leaves_the_socket_to_the_kernel(world):
    script = f"""
{TO_ITSELF}
import contextlib, fcntl
SIOCGSTAMP = 0x8906
with contextlib.suppress(FileNotFoundError):
    fcntl.ioctl(udp, SIOCGSTAMP, bytes(16))
udp.sendto(b"x", udp.getsockname())
udp.recv(9)
assert fcntl.ioctl(udp, SIOCGSTAMP, bytes(16)) != bytes(16)
"""
    python(world, script)


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


@pytest.mark.parametrize("whom", ["program", "udpdk-run", "group"])
def test_with_stats_both_stop_and_go_on(world, whom):
    script = "echo $$ is ready; exec sleep 60"
    process = world.run(["setsid", *RUN, "--loopback", "sh", "-c", script])
    child = int(process.wait_for_text("ready").stdout.split()[0])
    os.kill(-process.pid if whom == "group" else child, signal.SIGSTOP)
    wait_for(lambda: is_stopped(process.pid) and is_stopped(child), "both to stop")
    os.kill(child if whom == "program" else process.pid, signal.SIGCONT)
    wait_for(lambda: not is_stopped(process.pid) and not is_stopped(child), "both to go on")
    process.popen.terminate()
    assert process.popen.wait(PATIENCE) == -signal.SIGTERM


@pytest.mark.parametrize("group", ["same", "own"])
def test_with_stats_a_signal_to_the_group_arrives_once(world, group):
    # Real-time signals are queued, and the lower comes first.
    script = f"""
import os, signal
both = signal.SIGRTMIN, signal.SIGRTMAX
signal.pthread_sigmask(signal.SIG_BLOCK, both)
{"os.setpgrp()" if group == "own" else ""}
print("ready", flush=True)
while signal.sigwait(both) == signal.SIGRTMIN:
    print("signal")
"""
    process = world.run(["setsid", *RUN, "--loopback", sys.executable, "-c", script])
    process.wait_for_text("ready")
    os.killpg(process.pid, signal.SIGRTMIN)
    os.kill(process.pid, signal.SIGRTMAX)
    process.finish(PATIENCE)
    assert process.stdout == "ready\nsignal\n"


@pytest.mark.parametrize("path", ["--loopback", "-i eth0"])
def test_stats_count_the_segments_of_a_gso_send(world, path):
    script = """
import socket, struct
SEGMENT, GRO = 103, 104
udp, plain, merging = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(3))
merging.setsockopt(socket.SOL_UDP, GRO, 1)
plain.bind(("127.0.0.1", 1001))
merging.bind(("127.0.0.1", 1002))
by_100 = socket.SOL_UDP, SEGMENT, struct.pack("H", 100)
udp.sendmsg([bytes(950)], [by_100], 0, ("127.0.0.1", 1001))
assert [len(plain.recv(2000)) for _ in range(10)] == [100] * 9 + [50]
udp.setsockopt(socket.SOL_UDP, SEGMENT, 200)
udp.sendto(bytes(1000), ("127.0.0.1", 1002))
assert len(merging.recvmsg(2000, 100)[0]) == 1000
"""
    process = run(world, "--json", *path.split(), sys.executable, "-c", script)
    process.finish()
    assert paths_of(process) == [(15, 15), (0, 0)][:: 1 if path == "--loopback" else -1]


def test_stats_end_with_the_program_in_a_containers_first_process(world):
    container = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    process = world.run([*container, *RUN, "--loopback", sys.executable, "-c", TO_ITSELF])
    process.finish(PATIENCE)
    assert paths_of(process) == [(5, 5), (0, 0)]
    run(world, "--loopback", "true").finish()  # it clears up after the daemon that was killed


def test_stats_follow_a_program_into_the_background(world):
    script = f"""
import os, signal
for _ in range(2):
    if os.fork():
        os._exit(0)
    os.setsid()
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("ready", flush=True)
signal.sigwait([signal.SIGTERM])
{TO_ITSELF}
"""
    process = world.run([*RUN, "--loopback", sys.executable, "-c", script])
    wait_for(lambda: "goes on in the background" in process.stderr, "udpdk-run to follow")
    process.wait_for_text("ready").popen.terminate()
    process.finish(PATIENCE)
    assert paths_of(process) == [(5, 5), (0, 0)]
