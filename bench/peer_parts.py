"""Same-host peers: unchanged programs without privilege, in two namespaces on a bridge."""

from __future__ import annotations

import re
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from bench.lab import BUILD, Host, Process, program, wait_for
from bench.measure import CLIENT, KERNEL_ADDRESSES, SERVER, Testbed
from bench.program_parts import DOWNLOAD_MB, quic_commands
from bench.stack import KERNEL, SAME_HOST, SPINNING, Stack, with_gso, with_mmsg
from bench.trials import Verdict, at_least, at_most, median_ratio, print_trials, run_trials
from bench.usage import idle_seconds

PLAIN = str(BUILD / "bench/udpdk-plain")
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
PORT = 10001
FLOOD_SECONDS = 0.5
IDLE_PEERS = 31
# Sends until it has a ring, and then holds that without a word.
IDLE_PEER = """
import socket, sys, time
udp = socket.socket(type=socket.SOCK_DGRAM)
for _ in range(100):
    udp.sendto(b"x", (sys.argv[1], int(sys.argv[2])))
    udp.recv(9)
    time.sleep(0.002)
print("idle", flush=True)
time.sleep(60)
"""


@contextmanager
def _on_a_bridge(testbed: Testbed) -> Iterator[Testbed]:
    with Testbed() as bridged, ExitStack() as cleanup:
        switch = Host()
        cleanup.callback(switch.close)
        switch.ip("link add br0 up type bridge")
        bridged.hosts[CLIENT].ip("link delete eth0")
        for end, host in enumerate(bridged.hosts):
            host.connect(switch, "eth0", f"port{end}")
            host.ip(f"address add {KERNEL_ADDRESSES[end]}/24 dev eth0")
            switch.ip(f"link set port{end} master br0")
        bridged.cores = testbed.cores
        yield bridged


def _start(testbed: Testbed, stack: Stack, end: int, *command: object) -> Process:
    run = [program("run"), "--same-host", str(testbed.folder / "peers"), "--"]
    words = [*(run if stack.kind == "udpdk" else []), *map(str, command)]
    return testbed.start(end, [*(WITHOUT_PRIVILEGE if testbed.hosts else []), *words])


def _server(testbed: Testbed) -> str:
    return KERNEL_ADDRESSES[SERVER] if testbed.hosts else "127.0.0.1"


def pings(
    testbed: Testbed, stack: Stack, count: int, gap_us: int = 0, idle_peers: int = 0
) -> dict[str, float]:
    """The median round trip, and both ends' CPU time for each."""
    spin = ["spin"] if stack == SPINNING else []
    with ExitStack() as running:
        echo = running.enter_context(_start(testbed, stack, SERVER, PLAIN, "echo", PORT, *spin))
        echo.wait_for_text("listening")
        for _ in range(idle_peers):
            words = sys.executable, "-c", IDLE_PEER, _server(testbed), PORT
            running.enter_context(_start(testbed, stack, CLIENT, *words)).wait_for_text("idle")
        options = [f"{_server(testbed)}:{PORT}", count, gap_us, *spin]
        ping = running.enter_context(_start(testbed, stack, CLIENT, PLAIN, "ping", *options))
        ping.popen.wait()  # with a timeout, Python would poll
        result = ping.finish()
        return result | {"cpu_us": (result["cpu_us"] + echo.finish()["cpu_us"]) / count}


def delivered_mpps(testbed: Testbed, stack: Stack, seconds: float, size: int) -> float:
    call = "gso" if stack.gso else "mmsg" if stack.batch else "one"
    with _start(testbed, stack, SERVER, PLAIN, "sink", PORT, call) as sink:
        sink.wait_for_text("listening")
        peer = f"{_server(testbed)}:{PORT}"
        with _start(testbed, stack, CLIENT, PLAIN, "flood", peer, call, size, seconds) as flood:
            flood.popen.wait()
            flood.finish()
        return float(sink.finish()["bytes_per_us"]) / size


def round_trip(testbed: Testbed, wanted: int) -> list[Verdict]:
    with _on_a_bridge(testbed) as bridged:
        trials = run_trials(
            "Median round trip, us",
            [KERNEL, SPINNING, SAME_HOST],
            lambda stack: pings(bridged, stack, 20_000)["median_us"],
            [],
            wanted,
        )
    ratio = median_ratio(trials, SAME_HOST, SPINNING)
    return [at_most("round trip, same-host / spinning kernel", ratio, 0.2)]


def rate(testbed: Testbed, wanted: int) -> list[Verdict]:
    ways = [SAME_HOST, with_mmsg(SAME_HOST), with_gso(SAME_HOST)]
    with _on_a_bridge(testbed) as bridged:
        small, large = (
            run_trials(
                f"Delivered at {size} bytes, Mpps",
                stacks,
                partial(delivered_mpps, bridged, seconds=FLOOD_SECONDS, size=size),
                [],
                wanted,
            )
            for size, stacks in ((22, [KERNEL, SAME_HOST]), (1400, [with_gso(KERNEL), *ways]))
        )
    return [
        at_least("22 bytes, same-host / kernel", median_ratio(small, SAME_HOST, KERNEL), 30),
        *(
            at_least(
                f"1,400 bytes, {way.manner} / kernel's GSO",
                median_ratio(large, way, with_gso(KERNEL)),
                1.5,
            )
            for way in ways
        ),
    ]


def sparse(testbed: Testbed, wanted: int) -> list[Verdict]:
    with _on_a_bridge(testbed) as bridged:

        def compare(title: str, count: int, gap_us: int, key: str) -> float:
            def measure(stack: Stack) -> float:
                return pings(bridged, stack, count, gap_us)[key]

            trials = run_trials(title, [KERNEL, SAME_HOST], measure, [], wanted)
            return median_ratio(trials, SAME_HOST, KERNEL)

        trip = compare("Median round trip of a ping every 100 ms, us", 20, 100_000, "median_us")
        cpu = compare("CPU time of a ping every millisecond, us", 1000, 1000, "cpu_us")
    return [
        at_most("a ping every 100 ms, same-host / kernel", trip, 1),
        at_most("CPU time at 1,000 a second, same-host / kernel", cpu, 1),
    ]


def many(testbed: Testbed, wanted: int) -> list[Verdict]:
    among = replace(SAME_HOST, idle=IDLE_PEERS)
    with _on_a_bridge(testbed) as bridged:
        trials = run_trials(
            "Median round trip, us",
            [SAME_HOST, among],
            lambda stack: pings(bridged, stack, 200_000, 0, stack.idle)["median_us"],
            [],
            wanted,
        )
    return [at_most("round trip, 32 peers / one", median_ratio(trials, among, SAME_HOST), 1.1)]


def _sockperf(testbed: Testbed) -> tuple[list[str], list[str]]:
    where = ["-i", _server(testbed)]
    # Without a rate, it has room for too few round trips, and fails.
    options = ["--full-rtt", "--msg-size=1400", "--pre-warmup-wait=1", "--time=1", "--mps=2000000"]
    return ["sockperf", "ping-pong", *where, *options], ["sockperf", "server", *where]


def _run_pair(
    testbed: Testbed, stack: Stack, commands: Sequence[list[str]]
) -> tuple[str, float, float]:
    """The client's output, its time, and the CPU time of both cores meanwhile."""
    with _start(testbed, stack, SERVER, *commands[SERVER]):
        wait_for(lambda: testbed.hosts[SERVER].run("ss", "-Hlnu"), "the server to listen")
        started, idle = time.monotonic(), idle_seconds(testbed.cores)
        with _start(testbed, stack, CLIENT, *commands[CLIENT]) as client:
            client.popen.wait()
            seconds = time.monotonic() - started
            busy = len(testbed.cores) * seconds - (idle_seconds(testbed.cores) - idle)
            client.finish()
            return client.stdout, seconds, busy


def _compare(testbed: Testbed, wanted: int, name: str) -> list[Verdict]:
    costs: dict[Stack, list[float]] = {KERNEL: [], SAME_HOST: []}

    def measure(stack: Stack) -> float:
        commands = _sockperf(testbed) if name == "sockperf" else quic_commands(testbed)
        output, seconds, cpu = _run_pair(testbed, stack, commands)
        megabytes = float(DOWNLOAD_MB)
        if found := re.search(r"Total Run\] RunTime=([\d.]+).*ReceivedMessages=(\d+)", output):
            seconds, megabytes = float(found[1]), int(found[2]) * 1400 / 1e6
        costs[stack].append(1000 * cpu / megabytes)
        return megabytes / seconds

    speeds = run_trials(f"{name}, MB a second", [*costs], measure, [], wanted)
    cpu = print_trials("CPU time for a MB, ms", costs)
    return [
        at_least(f"{name}, same-host / kernel", median_ratio(speeds, SAME_HOST, KERNEL), 1),
        at_most(f"{name}, CPU time / kernel", median_ratio(cpu, SAME_HOST, KERNEL), 1),
    ]


def programs(testbed: Testbed, wanted: int) -> list[Verdict]:
    names = ["sockperf", *(["ngtcp2"] if shutil.which("gtlsserver") else [])]
    if "ngtcp2" not in names:
        print("\nngtcp2 is left out: gtlsserver is not installed")
    with _on_a_bridge(testbed) as bridged:
        return [verdict for name in names for verdict in _compare(bridged, wanted, name)]
