"""Paired trials, and the verdicts drawn from them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from bench.lab import wait_for
from bench.stack import KERNEL, Stack, floor, udpdk
from bench.usage import daemon_is_running

# One figure for each stack, all measured within a few seconds.
Trial = dict[Stack, float]


@dataclass(frozen=True)
class Verdict:
    what: str
    figure: float
    target: str = ""
    met: bool = True

    def __str__(self) -> str:
        outcome = ("met" if self.met else "MISSED") if self.target else ""
        return f"{self.what:<58}{self.figure:>9.3f}  {self.target:<15}{outcome}".rstrip()


def at_most(what: str, figure: float, limit: float) -> Verdict:
    return Verdict(what, figure, f"at most {limit}", figure <= limit)


def at_least(what: str, figure: float, limit: float) -> Verdict:
    return Verdict(what, figure, f"at least {limit}", figure >= limit)


def median_excess(trials: list[Trial], stack: Stack, base: Stack) -> float:
    return median(trial[stack] - trial[base] for trial in trials)


def median_ratio(trials: list[Trial], stack: Stack, base: Stack) -> float:
    return median(trial[stack] / trial[base] for trial in trials)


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

    def kept(self, trials: list[Trial], wanted: int) -> list[Trial]:
        """Those that count, or all if too few do."""
        admitted = [trial for trial in trials if self.admits(trial)]
        return admitted if len(admitted) >= wanted else trials

    def judge(self, what: str, trials: list[Trial], wanted: int) -> Verdict:
        admitted = sum(map(self.admits, trials))
        value = median_ratio(self.kept(trials, wanted), udpdk(self.device), KERNEL)
        what += f", {self.device} / kernel"
        if admitted < wanted:
            what += f" (all trials: the floor missed {len(trials) - admitted})"
        target = f"at most {self.at_most}" if self.at_most else ""
        target = f"at least {self.at_least}" if self.at_least else target
        return Verdict(what, value, target, self.meets(value))


def _afresh(measure: Callable[[Stack], float], stack: Stack) -> float:
    wait_for(lambda: not daemon_is_running(), "the last program's daemon to end")
    return measure(stack)


def run_trials(
    title: str,
    stacks: list[Stack],
    measure: Callable[[Stack], float],
    ratios: list[Ratio],
    wanted: int,
) -> list[Trial]:
    """Run until each ratio has the trials wanted, or three times that many have run."""
    trials: list[Trial] = []
    print(f"\n{title}\n{'':6}" + "".join(f"{s.kind:>14}" for s in stacks))
    print(f"{'':6}" + "".join(f"{s.manner:>14}" for s in stacks))
    while len(trials) < wanted or (
        len(trials) < 3 * wanted and any(sum(map(r.admits, trials)) < wanted for r in ratios)
    ):
        # Every other trial runs backwards, so that drift favours nobody.
        trial = {
            stack: _afresh(measure, stack) for stack in stacks[:: -1 if len(trials) % 2 else 1]
        }
        trials.append(trial)
        missed = ", ".join(ratio.device for ratio in ratios if not ratio.admits(trial))
        note = f"  left out, as the floor misses: {missed}" if missed else ""
        print(
            f"{len(trials):>6}" + "".join(f"{trial[s]:>14.2f}" for s in stacks) + note, flush=True
        )
    print("median" + "".join(f"{median(t[s] for t in trials):>14.2f}" for s in stacks))
    return trials


def print_trials(title: str, figures: dict[Stack, list[float]]) -> list[Trial]:
    """For a second figure that was noted during run_trials()."""
    rows = {stack: iter(values) for stack, values in figures.items()}
    count = min(map(len, figures.values()))
    return run_trials(title, [*figures], lambda stack: next(rows[stack]), [], count)
