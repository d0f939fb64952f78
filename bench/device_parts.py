"""The parts that set udpdk beside the kernel, device by device."""

from __future__ import annotations

from pathlib import Path
from statistics import median

from bench.measure import Testbed
from bench.stack import KERNEL, SPINNING, floor, udpdk
from bench.trials import Ratio, Verdict, run_trials

DEVICES = ("xdp", "packet", "memif")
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
    return [ratio.judge("round trip", trials, wanted) for ratio in ratios]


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
        ON_VETH,
        lambda stack: testbed.delivered_mpps(stack, 1),
        ratios,
        wanted,
    )
    return [ratio.judge("delivered", trials, wanted) for ratio in ratios]


def loss(testbed: Testbed, _wanted: int) -> list[Verdict]:
    lost = {device: testbed.round_trips(udpdk(device), 1_000_000)["lost"] for device in DEVICES}
    return [Verdict(f"lost in a million round trips, {d}", n, "0", n == 0) for d, n in lost.items()]


def footprint(testbed: Testbed, wanted: int) -> list[Verdict]:
    verdicts = []
    for device in DEVICES:
        runs = [testbed.footprint(udpdk(device), 1) for _ in range(wanted)]
        for what, value, limit in (
            ("idle, % of a core", median(run.idle_percent for run in runs), 2),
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


def oai(testbed: Testbed, wanted: int, driver: Path) -> list[Verdict]:
    ratios = [Ratio("xdp", at_most=0.31), Ratio("packet")]
    trials = run_trials(
        f"Median round trip through OAI's GTP-U, {driver.name}, us",
        [udpdk("xdp"), KERNEL, udpdk("packet")],
        lambda stack: testbed.gtpu_round_trip_us(stack, driver, 20_000),
        ratios,
        wanted,
    )
    return [ratio.judge("GTP-U round trip", trials, wanted) for ratio in ratios]
