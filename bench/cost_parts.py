"""The parts that show udpdk's own cost, on devices that hide little of it: memif and null."""

from __future__ import annotations

from statistics import median

from bench.measure import Testbed
from bench.stack import (
    HEADERS,
    KERNEL,
    MEMIF,
    SPINNING,
    ZERO_COPY,
    Stack,
    floor,
    with_gso,
    with_mmsg,
)
from bench.trials import (
    Ratio,
    Trial,
    Verdict,
    at_least,
    at_most,
    median_excess,
    median_ratio,
    print_trials,
    run_trials,
)

FLOOR = floor("memif")
FLOOD_SECONDS = 0.5
LARGE = {"8 KB": 8192, "64 KB": 65507}


def latency(testbed: Testbed, wanted: int) -> list[Verdict]:
    p99s: dict[Stack, list[float]] = {KERNEL: [], FLOOR: [], MEMIF: []}

    def measure(stack: Stack) -> float:
        result = testbed.round_trips(stack, 20_000 if stack == KERNEL else 100_000)
        if stack == MEMIF and result["poller"] != "secondary process":
            raise RuntimeError("memif must run with the secondary process; are hugepages short?")
        p99s[stack].append(result["p99_us"])
        return float(result["median_us"])

    ratio = Ratio("memif", at_most=0.12)
    trials = run_trials("Median round trip, us", [*p99s], measure, [ratio], wanted)
    tails = print_trials("p99 of the same round trips, us", p99s)
    kept = ratio.kept(trials, wanted)
    kept_tails = [tail for tail, trial in zip(tails, trials, strict=True) if trial in kept]
    return [
        ratio.judge("round trip", trials, wanted),
        at_most("round trip, memif above the floor, us", median_excess(kept, MEMIF, FLOOR), 0.2),
        at_most("p99 round trip, memif / floor", median_ratio(kept_tails, MEMIF, FLOOR), 2),
    ]


def epoll(testbed: Testbed, wanted: int) -> list[Verdict]:
    sets = [Stack("udpdk", "memif", epoll=size) for size in (1, 1000)]
    trials = run_trials(
        "Median round trip on memif, us",
        [sets[0], MEMIF, sets[1]],
        lambda stack: float(testbed.round_trips(stack, 100_000)["median_us"]),
        [],
        wanted,
    )
    excesses = {s.epoll: median_excess(trials, s, MEMIF) for s in sets}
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
    trials = _floods(testbed, wanted, [KERNEL, MEMIF, FLOOR], ratio)
    return [
        ratio.judge("delivered", trials, wanted),
        at_least("delivered, sendto / floor", median_ratio(trials, MEMIF, FLOOR), 0.5),
    ]


def batch(testbed: Testbed, wanted: int) -> list[Verdict]:
    batched = with_mmsg(MEMIF)
    share = median_ratio(_floods(testbed, wanted, [FLOOR, batched]), batched, FLOOR)
    return [at_least("delivered, mmsg calls / floor", share, 0.65)]


def zero_copy(testbed: Testbed, wanted: int) -> list[Verdict]:
    share = median_ratio(_floods(testbed, wanted, [FLOOR, ZERO_COPY]), ZERO_COPY, FLOOR)
    return [at_least("delivered, zero copy / floor", share, 0.8)]


def gso(testbed: Testbed, wanted: int) -> list[Verdict]:
    ours, *kernels = map(with_gso, (MEMIF, KERNEL, SPINNING))
    trials = run_trials(
        "Delivered, 1400 bytes, GSO and GRO, Mpps",
        [kernels[0], ours, kernels[1]],
        lambda stack: testbed.delivered_mpps(stack, FLOOD_SECONDS, 1400),
        [],
        wanted,
    )
    ratios = sorted(trial[ours] / max(trial[kernel] for kernel in kernels) for trial in trials)
    what = "1400 bytes, memif / the faster kernel's GSO"
    return [
        at_least(f"{what}, lowest", ratios[0], 1.2),
        at_least(f"{what}, median", median(ratios), 1.2),
        Verdict(f"{what}, highest", ratios[-1]),
    ]


def headers(testbed: Testbed, wanted: int) -> list[Verdict]:
    stacks = {name: Stack("udpdk", "memif", headers=name) for name in HEADERS}
    trials = _floods(testbed, wanted, [*stacks.values()])
    plain = stacks.pop("ipv4")
    return [
        at_least(
            f"delivered, {name} / plain IPv4",
            median_ratio(trials, stack, plain),
            0.75 if name == "vxlan" else 0.9,
        )
        for name, stack in stacks.items()
    ]


def sockets(testbed: Testbed, wanted: int) -> list[Verdict]:
    crowded = Stack("udpdk", "memif", idle=4095)
    share = median_ratio(_floods(testbed, wanted, [MEMIF, crowded]), crowded, MEMIF)
    return [at_least("delivered, 4,096 sockets / one", share, 0.95)]


def _large_at(testbed: Testbed, wanted: int, name: str, size: int) -> Verdict:
    ratio = Ratio("memif", at_least=3)
    trials = run_trials(
        f"Delivered in datagrams of {size} bytes, Gbit/s",
        [KERNEL, MEMIF],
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
