"""The parts that set udpdk beside the kernel, device by device."""

from __future__ import annotations

from statistics import median

from bench.cost_parts import FLOOD_SECONDS
from bench.measure import Testbed
from bench.stack import KERNEL, PACKET, SPINNING, XDP, Stack, floor, udpdk
from bench.trials import Ratio, Verdict, at_least, at_most, median_excess, median_ratio, run_trials

DEVICES = ("xdp", "packet", "memif")
# "shared" is xdp: on the kernel's addresses, where udpdk-monitor runs too.
IDLE_PERCENT = {"xdp": 0.2, "shared": 0.2, "packet": 0.2, "memif": 1}
IDLE_TRIALS = 3  # at most: they are long, and vary little
OWN_MAC = Stack("udpdk", "packet", own_mac=True)
ON_VETH = [
    SPINNING,
    KERNEL,
    *(make(device) for device in ("xdp", "packet") for make in (floor, udpdk)),
]


def round_trip(testbed: Testbed, wanted: int) -> list[Verdict]:
    ratios = [Ratio("xdp", at_most=0.31), Ratio("packet")]
    trials = run_trials(
        "Median round trip, us",
        ON_VETH,
        lambda stack: float(testbed.round_trips(stack, 20_000)["median_us"]),
        ratios,
        wanted,
    )
    xdp, packet = (median_excess(trials, s, floor(s.variant)) for s in (XDP, PACKET))
    return [
        *(ratio.judge("round trip", trials, wanted) for ratio in ratios),
        at_most("round trip, xdp above the floor, us", xdp, 0.4),
        Verdict("round trip, packet above the floor, us", packet),
    ]


def sparse_at(testbed: Testbed, wanted: int, gap_ms: int, pings: int) -> list[Verdict]:
    ratios = [Ratio("xdp", at_most=1), Ratio("packet", at_most=1), Ratio("memif")]
    trials = run_trials(
        f"Median round trip with one ping every {gap_ms} ms, us",
        [KERNEL, *map(udpdk, DEVICES)],
        lambda stack: float(testbed.round_trips(stack, pings, gap_ms * 1000)["median_us"]),
        ratios,
        wanted,
    )
    return [ratio.judge(f"ping every {gap_ms} ms", trials, wanted) for ratio in ratios]


def sparse(testbed: Testbed, wanted: int) -> list[Verdict]:
    return sparse_at(testbed, wanted, 2, 200) + sparse_at(testbed, wanted, 100, 15)


def rate(testbed: Testbed, wanted: int) -> list[Verdict]:
    ratios = [Ratio("xdp", at_least=1.5), Ratio("packet")]
    trials = run_trials(
        "Delivered, Mpps",
        [*ON_VETH, OWN_MAC],
        lambda stack: testbed.delivered_mpps(stack, FLOOD_SECONDS),
        ratios,
        wanted,
    )
    xdp, packet = (median_ratio(trials, s, floor(s.variant)) for s in (XDP, PACKET))
    own_mac = median_ratio(trials, OWN_MAC, floor("packet"))
    over_kernel = min(median_ratio(trials, PACKET, kernel) for kernel in (KERNEL, SPINNING))
    return [
        *(ratio.judge("delivered", trials, wanted) for ratio in ratios),
        at_least("delivered, xdp / floor", xdp, 0.9),
        at_least("delivered, packet / floor", packet, 0.9),
        Verdict("delivered, packet with its own MAC / floor", own_mac),
        at_least("delivered, packet / the faster kernel", over_kernel, 1),
    ]


def loss(testbed: Testbed, _wanted: int) -> list[Verdict]:
    lost = {device: testbed.round_trips(udpdk(device), 1_000_000)["lost"] for device in DEVICES}
    return [Verdict(f"lost in a million round trips, {d}", n, "0", n == 0) for d, n in lost.items()]


def footprint(testbed: Testbed, wanted: int) -> list[Verdict]:
    verdicts = []
    for device, idle_limit in IDLE_PERCENT.items():
        runs = [testbed.footprint(udpdk(device), 2) for _ in range(min(wanted, IDLE_TRIALS))]
        for what, value, limit in (
            ("idle, % of a core", median(run.idle_percent for run in runs), idle_limit),
            ("memory, MB", median(run.megabytes for run in runs), 128),
            ("start-up, s", median(run.start_seconds for run in runs), 0.5),
        ):
            verdicts.append(Verdict(f"{what}, {device}", value, f"under {limit}", value < limit))
    return verdicts


def preload(testbed: Testbed, wanted: int) -> list[Verdict]:
    ratio = Ratio("xdp", at_most=0.35)
    trials = run_trials(
        "sockperf's median round trip, plain and under udpdk-run, us",
        [KERNEL, udpdk("xdp")],
        testbed.sockperf_round_trip_us,
        [ratio],
        wanted,
    )
    return [
        ratio.judge("sockperf round trip", trials, wanted),
        *(
            Verdict(f"the preload adds to {call}, ns", ns, "under 50", ns < 50)
            for call, ns in testbed.passed_on_ns().items()
        ),
    ]
