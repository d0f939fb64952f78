"""The parts that show udpdk's own cost, on devices that hide little of it: memif and null."""

from __future__ import annotations

from statistics import median

from bench.measure import Testbed
from bench.stack import KERNEL, ZERO_COPY, Stack, floor, udpdk
from bench.trials import Ratio, Trial, Verdict, at_least, at_most, median_ratio, run_trials

PLAIN, FLOOR = udpdk("memif"), floor("memif")
FLOOD_SECONDS = 0.5
LARGE = {"8 KB": 8192, "64 KB": 65507}


def latency(testbed: Testbed, wanted: int) -> list[Verdict]:
    p99s: dict[Stack, list[float]] = {KERNEL: [], FLOOR: [], PLAIN: []}

    def measure(stack: Stack) -> float:
        result = testbed.round_trips(stack, 20_000 if stack == KERNEL else 100_000)
        if stack == PLAIN and result["poller"] != "secondary process":
            raise RuntimeError("memif must run with the secondary process; are hugepages short?")
        p99s[stack].append(result["p99_us"])
        return float(result["median_us"])

    ratio = Ratio("memif", at_most=0.12)
    trials = run_trials("Median round trip, us", [*p99s], measure, [ratio], wanted)
    tails = run_trials(
        "p99 of the same round trips, us", [*p99s], lambda s: p99s[s].pop(0), [], len(trials)
    )
    kept = ratio.kept(trials, wanted)
    kept_tails = [tail for tail, trial in zip(tails, trials, strict=True) if trial in kept]
    excess = median(trial[PLAIN] - trial[FLOOR] for trial in kept)
    return [
        ratio.judge("round trip", trials, wanted),
        at_most("round trip, memif above the floor, us", excess, 0.15),
        at_most("p99 round trip, memif / floor", median_ratio(kept_tails, PLAIN, FLOOR), 2),
    ]


def epoll(testbed: Testbed, wanted: int) -> list[Verdict]:
    sets = [Stack("udpdk", "memif", epoll=size) for size in (1, 1000)]
    trials = run_trials(
        "Median round trip on memif, us",
        [sets[0], PLAIN, sets[1]],
        lambda stack: float(testbed.round_trips(stack, 100_000)["median_us"]),
        [],
        wanted,
    )
    excesses = {s.epoll: median(t[s] - t[PLAIN] for t in trials) for s in sets}
    return [
        at_most(f"round trip, epoll on {size} above blocking, us", us, 0.3)
        for size, us in excesses.items()
    ]


def _floods(testbed: Testbed, wanted: int, stacks: list[Stack], *ratios: Ratio) -> list[Trial]:
    return run_trials(
        "Delivered, Mpps",
        stacks,
        lambda stack: testbed.delivered_mpps(stack, FLOOD_SECONDS),
        [*ratios],
        wanted,
    )


def sendto(testbed: Testbed, wanted: int) -> list[Verdict]:
    ratio = Ratio("memif", at_least=25)
    trials = _floods(testbed, wanted, [KERNEL, PLAIN, FLOOR], ratio)
    return [ratio.judge("delivered", trials, wanted)]


def batch(testbed: Testbed, wanted: int) -> list[Verdict]:
    batched = Stack("udpdk", "memif", batch=32)
    share = median_ratio(_floods(testbed, wanted, [FLOOR, batched]), batched, FLOOR)
    return [at_least("delivered, mmsg calls / floor", share, 0.5)]


def zero_copy(testbed: Testbed, wanted: int) -> list[Verdict]:
    share = median_ratio(_floods(testbed, wanted, [FLOOR, ZERO_COPY]), ZERO_COPY, FLOOR)
    return [at_least("delivered, zero copy / floor", share, 0.8)]


def sockets(testbed: Testbed, wanted: int) -> list[Verdict]:
    crowded = Stack("udpdk", "memif", idle=4095)
    share = median_ratio(_floods(testbed, wanted, [PLAIN, crowded]), crowded, PLAIN)
    return [at_least("delivered, 4,096 sockets / one", share, 0.95)]


def _large_at(testbed: Testbed, wanted: int, name: str, size: int) -> Verdict:
    ratio = Ratio("memif", at_least=3)
    trials = run_trials(
        f"Delivered in datagrams of {size} bytes, Gbit/s",
        [KERNEL, PLAIN],
        lambda stack: testbed.delivered_mpps(stack, FLOOD_SECONDS, size) * size * 8 / 1000,
        [ratio],
        wanted,
    )
    return ratio.judge(f"bytes delivered in {name} datagrams", trials, wanted)


def large(testbed: Testbed, wanted: int) -> list[Verdict]:
    return [_large_at(testbed, wanted, name, size) for name, size in LARGE.items()]


def threads(testbed: Testbed, wanted: int) -> list[Verdict]:
    one, two = (Stack("udpdk", "null", threads=count) for count in (1, 2))
    trials = run_trials(
        "Sent to a null device, Mpps",
        [one, two],
        lambda stack: testbed.sent_mpps(stack, FLOOD_SECONDS),
        [],
        wanted,
    )
    return [at_least("sent, two threads on two queues / one", median_ratio(trials, two, one), 1.7)]
