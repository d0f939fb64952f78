"""The measurements behind the two figures."""

from __future__ import annotations

from functools import partial
from statistics import median

from bench.cost_parts import FLOOD_SECONDS, FLOOR
from bench.measure import Testbed
from bench.stack import FRAME_OVERHEAD, KERNEL, MEMIF, SPINNING, XDP, ZERO_COPY, Stack, with_gso
from bench.trials import run_trials

FRAME_SIZES = (64, 128, 256, 512, 1024, 1500)
MOST_TRIALS = 3  # there is no verdict to make sure of


def round_trips_us(testbed: Testbed, wanted: int) -> dict[Stack, list[float]]:
    """Every sample of all trials, sorted."""
    samples: dict[Stack, list[float]] = {s: [] for s in (KERNEL, SPINNING, XDP, MEMIF, FLOOR)}
    log = testbed.folder / "round-trips"

    def measure(stack: Stack) -> float:
        result = testbed.round_trips(
            stack, 100_000 if stack.variant == "memif" else 20_000, log=log
        )
        samples[stack] += (int(ns) / 1000 for ns in log.read_text().split())
        return float(result["median_us"])

    title = "Median round trip with every sample written down, us"
    run_trials(title, [*samples], measure, [], min(wanted, MOST_TRIALS))
    return {stack: sorted(values) for stack, values in samples.items()}


def delivered_mpps(testbed: Testbed, wanted: int) -> dict[Stack, dict[int, float]]:
    """The median for each frame size."""
    stacks = SPINNING, with_gso(SPINNING), XDP, with_gso(XDP), MEMIF, ZERO_COPY, FLOOR
    rates: dict[Stack, dict[int, float]] = {stack: {} for stack in stacks}
    for size in FRAME_SIZES:
        trials = run_trials(
            f"Delivered in frames of {size} bytes, Mpps",
            [*rates],
            partial(testbed.delivered_mpps, seconds=FLOOD_SECONDS, size=size - FRAME_OVERHEAD),
            [],
            min(wanted, MOST_TRIALS),
        )
        for stack, curve in rates.items():
            curve[size] = median(trial[stack] for trial in trials)
    return rates
