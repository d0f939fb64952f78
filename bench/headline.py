"""udpdk beside the kernel at its best, and what it costs TCP: the README's figures."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from bench.cost_parts import FLOOD_SECONDS
from bench.measure import Testbed
from bench.stack import KERNEL, MEMIF, PACKET, SPINNING, XDP, Stack, with_gso, with_mmsg
from bench.trials import Verdict, median_ratio, print_trials, run_trials

STACKS = [KERNEL, SPINNING, XDP, PACKET, MEMIF]
PAYLOADS = (22, 1400)
CALLS: dict[str, Callable[[Stack], Stack]] = {
    "one a call": lambda stack: stack,
    "mmsg calls": with_mmsg,
    "GSO and GRO": with_gso,
}


def _rates(testbed: Testbed, wanted: int, stacks: list[Stack], size: int, how: str) -> Verdict:
    what = f"{size} bytes, {how}"
    cpu_ns: dict[Stack, list[float]] = {stack: [] for stack in stacks}

    def measure(stack: Stack) -> float:
        flood = testbed.flood(stack, FLOOD_SECONDS, size)
        cpu_ns[stack].append(flood.cpu_ns)
        return flood.mpps

    trials = run_trials(f"Delivered, {what}, Mpps", stacks, measure, [], wanted)
    print_trials(f"CPU time of both ends for each datagram, {what}, ns", cpu_ns)
    blocking, spinning, xdp, *_ = stacks
    ratio = min(median_ratio(trials, xdp, kernel) for kernel in (blocking, spinning))
    return Verdict(f"{what}, xdp / the faster kernel", ratio)


def headline(testbed: Testbed, wanted: int) -> list[Verdict]:
    trials = run_trials(
        "Median round trip, us",
        STACKS,
        lambda stack: float(testbed.round_trips(stack, 20_000)["median_us"]),
        [],
        wanted,
    )
    verdicts = [Verdict("round trip, xdp / spinning kernel", median_ratio(trials, XDP, SPINNING))]
    for size in PAYLOADS:
        for how, vary in CALLS.items():
            verdicts.append(_rates(testbed, wanted, [*map(vary, STACKS)], size, how))
    return verdicts


def tcp(testbed: Testbed, wanted: int) -> list[Verdict]:
    verdicts = []
    beside = [XDP, PACKET]
    for way, is_inward in ("to", True), ("from", False):
        trials = run_trials(
            f"The kernel's TCP {way} a host, without udpdk and beside an idle one, Gbit/s",
            [KERNEL, *beside],
            partial(testbed.tcp_gbps, is_inward=is_inward),
            [],
            wanted,
        )
        verdicts += [
            Verdict(
                f"TCP {way} a host with {stack.variant} / without",
                median_ratio(trials, stack, KERNEL),
            )
            for stack in beside
        ]
    return verdicts
