"""The parts about udpdk-upf. It has one core, and udpdk-ran the other, as RAN and as mirror."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any

from bench.lab import BUILD, Process, program, wait_for
from bench.measure import CLIENT, KERNEL_ADDRESSES, SERVER, Testbed
from bench.stack import KERNEL, Stack
from bench.trials import Verdict, at_least, at_most, median_ratio, run_trials
from bench.usage import megabytes
from bench.user_plane import UserPlane

MANY = 65536
TUNNELLED = 64 + 16  # a user's packet behind GTP-U with a QFI


@contextmanager
def _running(testbed: Testbed, options: str, **rings: int) -> Iterator[tuple[Process, Process]]:
    plane = UserPlane(testbed.folder, **rings)
    with testbed.start(SERVER, plane.upf()) as upf:
        upf.wait_for_text("listening")
        with testbed.start(CLIENT, [*plane.ran("both"), "--json", *options.split()]) as ran:
            yield upf, ran
        upf.interrupt()


def _total(testbed: Testbed, options: str, **rings: int) -> dict[str, Any]:
    with _running(testbed, options, **rings) as (_, ran):
        ran.popen.wait()  # with a timeout, Python would poll
        return ran.finish()


def _relayed_mpps(testbed: Testbed) -> float:
    address = f"{KERNEL_ADDRESSES[SERVER]}:2152"
    flood = ["--kernel", "-f", "send", "-t", "1", "-s", str(TUNNELLED), "-p", address]
    with testbed.start(SERVER, [str(BUILD / "bench/udpdk-relay"), address]) as relay:
        relay.wait_for_text("listening")
        with testbed.start(CLIENT, [program("pktgen"), *flood]) as sender:
            sender.popen.wait()
            sender.finish()
        return float(relay.interrupt()["mpps"])


def forwarding(testbed: Testbed, wanted: int) -> list[Verdict]:
    loads = {
        Stack("uplink", "1,000"): "--downlink 0",
        Stack("both ways", "1,000"): "",
        Stack("both ways", f"{MANY:,}"): f"--sessions {MANY}",
    }
    long_rings = Stack("long rings", "1,000")

    def measure(stack: Stack) -> float:
        if stack == KERNEL:
            return _relayed_mpps(testbed)
        rings = {"ring_bits": 10} if stack == long_rings else {}
        total = _total(
            testbed, f"--uplink max --duration 1 --mbr 1000M {loads.get(stack, '')}", **rings
        )
        return float(total["uplink_pps"] + total["downlink_pps"]) / 1e6

    def against_the_relay(stack: Stack) -> tuple[str, float]:
        what = f"UPF, {stack.kind}, {stack.variant} sessions / kernel relay"
        return what, median_ratio(trials, stack, KERNEL)

    title = "64-byte user packets forwarded, Mpps: a kernel relay, and udpdk-upf by its sessions"
    trials = run_trials(title, [KERNEL, *loads, long_rings], measure, [], wanted)
    verdicts = [at_least(*against_the_relay(stack), 15) for stack in loads]
    return [*verdicts, Verdict(*against_the_relay(long_rings))]


def _cycles(total: dict[str, Any]) -> float:
    return float(total["deletions"] / total["seconds"])


def _megabytes(testbed: Testbed) -> float:
    """After enough requests to fill its memory of answers."""
    options = f"--sessions {MANY} --churn max --duration 5"
    with _running(testbed, options) as (upf, ran):
        wait_for(lambda: len(ran.json_lines()) > 4, "the fourth second")
        used = megabytes(upf.pid)
        ran.finish()
        return used


def sessions(testbed: Testbed, wanted: int) -> list[Verdict]:
    runs = range(min(wanted, 3))
    alone = [_total(testbed, f"-n {MANY} --uplink 0 --churn max -t 2") for _ in runs]
    loaded = [_total(testbed, f"-n {MANY} --uplink 100k --churn 50k -t 3") for _ in runs]
    lost = sum(total["uplink_lost"] + total["downlink_lost"] for total in loaded)

    def typical(key: str) -> float:
        return float(median(total[key] for total in loaded))

    return [
        at_least("UPF, session cycles a second", median(map(_cycles, alone)), 50_000),
        at_most(f"UPF, MB with {MANY:,} sessions", _megabytes(testbed), 256),
        Verdict("UPF, with 0.1 Mpps each way: cycles a second", median(map(_cycles, loaded))),
        at_most("  packets lost meanwhile, in all runs", lost, 0),
        Verdict("  median round trip, us", typical("round_trip_median_us")),
        Verdict("  median establishment, us", typical("establishment_median_us")),
    ]
