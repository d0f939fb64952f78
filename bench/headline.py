"""udpdk beside the kernel at its best, and what it costs TCP: the README's figures."""

from __future__ import annotations

from functools import partial

from bench.cost_parts import FLOOD_SECONDS
from bench.measure import Testbed
from bench.stack import KERNEL, SPINNING, XDP, udpdk, with_gso
from bench.trials import Verdict, median_ratio, run_trials

STACKS = [KERNEL, SPINNING, XDP, udpdk("packet"), udpdk("memif")]
PAYLOADS = (22, 1400)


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
        for how, stacks in ("one a call", STACKS), ("GSO and GRO", [*map(with_gso, STACKS)]):
            what = f"{size} bytes, {how}"
            flood = partial(testbed.delivered_mpps, seconds=FLOOD_SECONDS, size=size)
            trials = run_trials(f"Delivered, {what}, Mpps", stacks, flood, [], wanted)
            blocking, spinning, xdp, *_ = stacks
            ratio = min(median_ratio(trials, xdp, kernel) for kernel in (blocking, spinning))
            verdicts.append(Verdict(f"{what}, xdp / the faster kernel", ratio))
    return verdicts


def tcp(testbed: Testbed, wanted: int) -> list[Verdict]:
    verdicts = []
    beside = [XDP, udpdk("packet")]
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
