"""Measures udpdk against its targets. Run by scripts/bench; docs/performance.md has the method."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.lab import LAB
from bench.measure import KERNEL, Stack, Testbed

DEVICES = ("xdp", "packet", "memif")
SPINNING = Stack("kernel", "spinning")

# One figure for each stack, all measured within a few seconds.
Trial = dict[Stack, float]


def udpdk(device: str) -> Stack:
    return Stack("udpdk", device)


def floor(device: str) -> Stack:
    return Stack("floor", device)


@dataclass(frozen=True)
class Verdict:
    what: str
    figure: float
    target: str = ""
    met: bool = True

    def __str__(self) -> str:
        outcome = ("met" if self.met else "MISSED") if self.target else ""
        return f"{self.what:<58}{self.figure:>9.3f}  {self.target:<15}{outcome}".rstrip()


@dataclass(frozen=True)
class Ratio:
    """A device's figure over that of blocking kernel sockets."""

    device: str
    at_most: float | None = None
    at_least: float | None = None

    def meets(self, value: float) -> bool:
        return value <= (self.at_most or value) and value >= (self.at_least or value)

    def admits(self, trial: Trial) -> bool:
        """A trial counts unless the floor itself misses the target."""
        bare = trial.get(floor(self.device))
        return bare is None or self.meets(bare / trial[KERNEL])

    def judge(self, what: str, trials: list[Trial], wanted: int) -> Verdict:
        kept = [trial for trial in trials if self.admits(trial)]
        enough = len(kept) >= wanted
        value = median(t[udpdk(self.device)] / t[KERNEL] for t in (kept if enough else trials))
        what += f", {self.device} / kernel"
        if not enough:
            what += f" (all trials: the floor missed {len(trials) - len(kept)})"
        target = f"at most {self.at_most}" if self.at_most else ""
        target = f"at least {self.at_least}" if self.at_least else target
        return Verdict(what, value, target, self.meets(value))


def run_trials(
    title: str,
    stacks: list[Stack],
    measure: Callable[[Stack], float],
    ratios: list[Ratio],
    wanted: int,
) -> list[Trial]:
    """Run until each ratio has the trials wanted, or three times that many have run."""
    trials: list[Trial] = []
    print(f"\n{title}\n{'':6}" + "".join(f"{s.kind:>11}" for s in stacks))
    print(f"{'':6}" + "".join(f"{s.manner:>11}" for s in stacks))
    while len(trials) < wanted or (
        len(trials) < 3 * wanted and any(sum(map(r.admits, trials)) < wanted for r in ratios)
    ):
        # Every other trial runs backwards, so that drift favours nobody.
        trial = {stack: measure(stack) for stack in stacks[:: -1 if len(trials) % 2 else 1]}
        trials.append(trial)
        missed = ", ".join(ratio.device for ratio in ratios if not ratio.admits(trial))
        note = f"  left out, as the floor misses: {missed}" if missed else ""
        print(
            f"{len(trials):>6}" + "".join(f"{trial[s]:>11.2f}" for s in stacks) + note, flush=True
        )
    print("median" + "".join(f"{median(t[s] for t in trials):>11.2f}" for s in stacks))
    return trials


EVERY_STACK = [SPINNING, KERNEL, *(make(device) for device in DEVICES for make in (floor, udpdk))]


def round_trip(testbed: Testbed, wanted: int) -> list[Verdict]:
    def measure(stack: Stack) -> float:
        result = testbed.round_trips(stack, 100_000 if stack.variant == "memif" else 20_000)
        if stack == udpdk("memif") and result["poller"] != "secondary process":
            raise RuntimeError("memif must run with the secondary process; are hugepages short?")
        return float(result["median_us"])

    memif = Ratio("memif", at_most=0.12)
    ratios = [Ratio("xdp", at_most=0.31), Ratio("packet"), memif]
    trials = run_trials("Median round trip, us", EVERY_STACK, measure, ratios, wanted)
    kept = [trial for trial in trials if memif.admits(trial)]
    excess = median(
        t[udpdk("memif")] - t[floor("memif")] for t in (kept if len(kept) >= wanted else trials)
    )
    return [
        *(ratio.judge("round trip", trials, wanted) for ratio in ratios),
        Verdict("round trip, memif above the floor, us", excess, "at most 0.3", excess <= 0.3),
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
    ratios = [Ratio("xdp", at_least=1.5), Ratio("packet"), Ratio("memif", at_least=17)]
    trials = run_trials(
        "Delivered, Mpps",
        EVERY_STACK,
        lambda stack: testbed.delivered_mpps(stack, 1),
        ratios,
        wanted,
    )
    return [ratio.judge("delivered", trials, wanted) for ratio in ratios]


def epoll(testbed: Testbed, wanted: int) -> list[Verdict]:
    sets = [Stack("udpdk", "memif", epoll=size) for size in (1, 1000)]
    trials = run_trials(
        "Median round trip on memif, us",
        [sets[0], udpdk("memif"), sets[1]],
        lambda stack: float(testbed.round_trips(stack, 100_000)["median_us"]),
        [],
        wanted,
    )
    excesses = {s.epoll: median(t[s] - t[udpdk("memif")] for t in trials) for s in sets}
    return [
        Verdict(f"round trip, epoll on {size} above blocking, us", us, "at most 0.3", us <= 0.3)
        for size, us in excesses.items()
    ]


def batch(testbed: Testbed, wanted: int) -> list[Verdict]:
    batched = Stack("udpdk", "memif", batch=32)
    trials = run_trials(
        "Delivered on memif, Mpps",
        [floor("memif"), batched],
        lambda stack: testbed.delivered_mpps(stack, 1),
        [],
        wanted,
    )
    share = median(t[batched] / t[floor("memif")] for t in trials)
    return [Verdict("delivered, mmsg calls / floor", share, "at least 0.5", share >= 0.5)]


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


PARTS = {
    "round-trip": round_trip,
    "sparse": sparse,
    "rate": rate,
    "epoll": epoll,
    "batch": batch,
    "preload": preload,
    "loss": loss,
    "footprint": footprint,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="run just this part")
    parser.add_argument("--trials", type=int, default=9, help="paired trials (default: 9)")
    parser.add_argument(
        "--oai", type=Path, metavar="PROGRAM", help="measure just this build of gtpu_pingpong.cpp"
    )
    options = parser.parse_args()
    if options.trials < 1:
        parser.error("--trials must be 1 or more")
    if LAB != "root":
        parser.error("AF_XDP and hugepages need root")

    with Testbed() as testbed:
        if len(testbed.cores) < 2:
            parser.error("two cores are needed")
        parts = options.only or ([] if options.oai else PARTS)
        verdicts = [v for part in parts for v in PARTS[part](testbed, options.trials)]
        if options.oai:
            verdicts += oai(testbed, options.trials, options.oai.resolve())
    print("\nMedians of the paired trials", *verdicts, sep="\n")
    return 0 if all(verdict.met for verdict in verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
