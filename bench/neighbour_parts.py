"""The parts that show what udpdk costs its neighbours: other threads, programs, and a CPU quota.

The same unmodified programs run on the kernel and under udpdk-run.
"""

from __future__ import annotations

import os
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.lab import BUILD, Process, program, wait_for
from bench.measure import CLIENT, KERNEL_ADDRESSES, SERVER, UDPDK_ADDRESSES, Testbed, stop
from bench.programs import SERVERS
from bench.stack import KERNEL, PACKET, XDP, Stack
from bench.trials import Verdict, at_most, median_ratio, print_trials, run_trials
from bench.usage import cpu_seconds, family

MAX_TRIALS = 5  # each starts several programs
ECHO_PORT, SINK_PORT = 10001, 10002
ECHO = [BUILD / "bench/udpdk-busy-echo", ECHO_PORT]
LONE_ECHO = [*ECHO, 0, "127.0.0.1:9"]
QUERIES = 1000  # in one second
QUOTA_US, PERIOD_US = 10_000, 100_000


def start(
    testbed: Testbed, stack: Stack, end: int, command: Sequence[object], cores: Sequence[int]
) -> Process:
    """xdp: shares the kernel's address, and packet: has one of its own."""
    run = []
    if stack == XDP:
        run = [program("run"), "-i", "eth0", "--"]
    elif stack == PACKET:
        run = [program("run"), "-c", str(testbed.config(end, "packet:eth0")), "--"]
    pin = ["taskset", "-c", ",".join(map(str, cores))]
    return Process([*pin, *run, *map(str, command)], testbed.hosts[end])


def ping(testbed: Testbed, cores: Sequence[int], peer: str, *options: object) -> dict[str, Any]:
    """On the kernel."""
    command = [program("pingpong"), "--kernel", "--json", "-f", "ping", "-p", peer, "-t", 100]
    with start(testbed, KERNEL, CLIENT, [*command, *options], cores) as client:
        client.popen.wait()  # with a timeout, Python would poll
        return client.finish()


@contextmanager
def _sink(testbed: Testbed) -> Iterator[None]:
    """A kernel socket that is never read, and an address from which it reaches packet:'s."""
    address = f"{UDPDK_ADDRESSES[CLIENT]}/24 dev eth0"
    hold = f"import signal, socket; s = socket.socket(type=2); s.bind(('', {SINK_PORT}))"
    command = [sys.executable, "-uc", f"{hold}; print('bound'); signal.pause()"]
    testbed.hosts[CLIENT].ip(f"address add {address}")
    try:
        with Process(command, testbed.hosts[CLIENT]) as sink:
            sink.wait_for_text("bound")
            yield
    finally:
        testbed.hosts[CLIENT].ip(f"address delete {address}")


def _print_table(title: str, reports: dict[Stack, list[dict[str, Any]]], key: str) -> None:
    print_trials(title, {stack: [each[key] for each in reports[stack]] for stack in reports})


def _beside_senders(testbed: Testbed, wanted: int, senders: int, pinned: bool) -> list[Verdict]:
    reports: dict[Stack, list[dict[str, Any]]] = {XDP: [], KERNEL: [], PACKET: []}
    cores = [[core] if pinned else testbed.cores for core in testbed.cores]

    def measure(stack: Stack) -> float:
        addresses = UDPDK_ADDRESSES if stack == PACKET else KERNEL_ADDRESSES
        command = [*ECHO, senders, f"{addresses[CLIENT]}:{SINK_PORT}"]
        with start(testbed, stack, SERVER, command, cores[SERVER]) as server:
            server.wait_for_text("listening", 60)
            options = ["-n", 120, "-w", 5, "-d", 2000]
            result = ping(testbed, cores[CLIENT], addresses[SERVER], *options)
            reports[stack].append(stop(server) | result)
        return float(result["median_us"])

    what = f"echo beside {senders} flooding, {'pinned' if pinned else 'unpinned'}"
    trials = run_trials(f"Median round trip, {what}, us", [*reports], measure, [], wanted)
    _print_table("p99 of the same round trips, us", reports, "p99_us")
    _print_table("The flood, Mpps", reports, "mpps")
    _print_table("Opening, binding and closing a socket meanwhile, us", reports, "socket_us")
    return [
        at_most(f"{what}, {stack.variant} / kernel", median_ratio(trials, stack, KERNEL), 2)
        for stack in (XDP, PACKET)
    ]


def busy_sender(testbed: Testbed, wanted: int) -> list[Verdict]:
    cases = [(1, True), (8, True), (64, True), (1, False), (64, False)]
    with _sink(testbed):
        return [v for case in cases for v in _beside_senders(testbed, min(wanted, 3), *case)]


def shared_core(testbed: Testbed, wanted: int) -> list[Verdict]:
    def measure(stack: Stack) -> float:
        return testbed.sockperf_round_trip_us(stack, on_one_core=True)

    title = "Median round trip of two programs on one core, us"
    trials = run_trials(title, [KERNEL, XDP], measure, [], min(wanted, MAX_TRIALS))
    return [at_most("round trip on one core, xdp / kernel", median_ratio(trials, XDP, KERNEL), 1.5)]


def ask_queries() -> None:
    """Runs on the client's host."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.settimeout(5)
        begun = time.monotonic()
        for number in range(QUERIES):
            time.sleep(max(begun + number / QUERIES - time.monotonic(), 0))
            if not SERVERS["unbound"].answers(udp, KERNEL_ADDRESSES[SERVER]):
                raise RuntimeError("unbound's answer is wrong")
        print(f'{{"seconds": {time.monotonic() - begun}}}')


def unbound(testbed: Testbed, wanted: int) -> list[Verdict]:
    command = SERVERS["unbound"].set_up(testbed.folder / "unbound", KERNEL_ADDRESSES[SERVER])
    ask = [sys.executable, "-c", f"import {__name__} as parts; parts.ask_queries()"]

    def measure(stack: Stack) -> float:
        with start(testbed, stack, SERVER, command, testbed.cores[SERVER:]) as server:
            server.wait_for_text("start of service")
            pids = family(server.pid)
            before = cpu_seconds(pids)
            with testbed.start(CLIENT, ask) as client:
                client.popen.wait()
                percent = 100 * (cpu_seconds(pids) - before) / float(client.finish()["seconds"])
            stop(server)
        return percent

    title = f"unbound at {QUERIES} queries a second, % of a core"
    trials = run_trials(title, [KERNEL, XDP], measure, [], min(wanted, MAX_TRIALS))
    return [at_most("unbound's CPU time, xdp / kernel", median_ratio(trials, XDP, KERNEL), 1.5)]


@contextmanager
def _cpu_quota() -> Iterator[Path]:
    """A new cgroup, of version 1 or 2."""
    root = Path("/sys/fs/cgroup")
    is_unified = (root / "cgroup.controllers").exists()
    group = (root if is_unified else root / "cpu") / f"udpdk-bench-{os.getpid()}"
    group.mkdir()
    try:
        if is_unified:
            (group / "cpu.max").write_text(f"{QUOTA_US} {PERIOD_US}")
        else:
            (group / "cpu.cfs_period_us").write_text(str(PERIOD_US))
            (group / "cpu.cfs_quota_us").write_text(str(QUOTA_US))
        yield group
    finally:
        wait_for(lambda: not (group / "cgroup.procs").read_text(), "the daemon to end")
        group.rmdir()


def quota(testbed: Testbed, wanted: int) -> list[Verdict]:
    def measure(stack: Stack) -> float:
        with (
            _cpu_quota() as group,
            start(testbed, stack, SERVER, LONE_ECHO, testbed.cores[SERVER:]) as server,
        ):
            server.wait_for_text("listening")
            for pid in family(server.pid):
                (group / "cgroup.procs").write_text(str(pid))
            options = ["-n", 1000, "-w", 10, "-d", 1000]
            result = ping(testbed, testbed.cores[:1], KERNEL_ADDRESSES[SERVER], *options)
            stop(server)
        return float(result["p99_us"])

    title = "p99 round trip of a ping each ms, to an echo with a 10% CPU quota, us"
    trials = run_trials(title, [KERNEL, XDP], measure, [], min(wanted, MAX_TRIALS))
    return [at_most("p99 under a CPU quota, xdp / kernel", median_ratio(trials, XDP, KERNEL), 2)]
