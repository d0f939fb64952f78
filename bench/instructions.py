"""Instructions and atomic operations for each datagram, as callgrind counts them in calls.c."""

from __future__ import annotations

import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.lab import BUILD, Process
from bench.measure import CLIENT, SERVER, SMALLEST, Testbed, address_of
from bench.stack import Stack
from bench.trials import Verdict, at_most

# valgrind cannot reserve the addresses for hugepages, and calls.c can hold only a poller thread.
FOR_VALGRIND = "[dpdk]\nhugepages = off\n[poller]\nmode = thread"
BREAKDOWN_LINES = 25

# As calls.c names them.
ROUND_TRIP = ("lone-sendto", "lone-recvfrom")
CALLS = (
    *ROUND_TRIP,
    *("sendto", "sendto-16-peers", "sendmsg-pktinfo", "sendmmsg", "gso", "zero-copy-send"),
    *("recvfrom", "recvmsg-pktinfo", "recvmmsg", "gro", "zero-copy-receive"),
)


@dataclass
class Profile:
    """Each counter is by (object, function, source file), for all datagrams together."""

    datagrams: int
    instructions: Counter[tuple[str, ...]] = field(default_factory=Counter)
    atomics: Counter[tuple[str, ...]] = field(default_factory=Counter)

    def read(self, path: Path) -> Profile:
        names = {"ob": "", "fn": "", "fl": ""}
        lines = iter(path.read_text().splitlines())
        for line in lines:
            key, _, value = line.partition("=")
            if key == "calls":
                next(lines)  # the callee's cost, which it has under its own name too
            elif key in ("ob", "fl", "fi", "fe"):
                names["ob" if key == "ob" else "fl"] = "/".join(value.split("/")[-2:])
            elif key == "fn":
                names[key] = value
            elif line[:1].isdigit() and names["fl"] != "bench/calls.c":
                _, instructions, atomics, *_ = [*map(int, line.split()), 0, 0]
                self.instructions[(*names.values(),)] += instructions
                self.atomics[(*names.values(),)] += atomics
        if self.instructions.total() == 0:
            raise RuntimeError(f"callgrind has counted nothing in {path}")
        return self

    @property
    def in_driver(self) -> float:
        """DPDK's memif driver, which the floor runs too."""
        counts = (n for place, n in self.instructions.items() if "librte_net_memif" in place[0])
        return sum(counts) / self.datagrams

    @property
    def own(self) -> float:
        return self.instructions.total() / self.datagrams - self.in_driver

    @property
    def locked(self) -> float:
        return self.atomics.total() / self.datagrams

    def print_breakdown(self) -> None:
        """Inlined code counts for its caller's function, but for its own file."""
        for title, index in ("function", 1), ("file", 2):
            instructions, atomics = Counter[str](), Counter[str]()
            for place, count in self.instructions.items():
                instructions[place[index]] += count
                atomics[place[index]] += self.atomics[place]
            print(f"  by {title}")
            for rank, (name, count) in enumerate(instructions.most_common()):
                each, locked = count / self.datagrams, atomics[name] / self.datagrams
                if (rank < BREAKDOWN_LINES and each >= 1) or locked >= 0.01:
                    print(f"{each:>33.1f}{locked:>9.2f}  {name}")


def _profiles(testbed: Testbed, stack: Stack, size: int, calls: Sequence[str]) -> list[Profile]:
    output = BUILD / "bench/callgrind"
    valgrind = ["valgrind", "--tool=callgrind", "--fair-sched=yes", "--collect-bus=yes"]
    valgrind += ["--toggle-collect=counted", "--dump-after=report"]
    valgrind += ["--compress-strings=no", "--compress-pos=no", f"--callgrind-out-file={output}"]

    with tempfile.TemporaryDirectory() as folder:
        fifos = [Path(folder, str(end)) for end in (CLIENT, SERVER)]
        for fifo in fifos:
            os.mkfifo(fifo)

        def command(end: int) -> list[str]:
            config = testbed.config_for(stack, end, FOR_VALGRIND)
            words = config, address_of(stack, 1 - end), size, fifos[end], fifos[1 - end]
            return [*map(str, (BUILD / "bench/udpdk-calls", *words))]

        with Process([*command(SERVER), "echo"], testbed.hosts[SERVER]) as echo:
            echo.wait_for_text("listening")
            with Process([*valgrind, *command(CLIENT), *calls], testbed.hosts[CLIENT]) as counted:
                counted.finish()
                reports = counted.json_lines()
    return [
        Profile(report["datagrams"]).read(Path(f"{output}.{n}").replace(f"{output}.{name}"))
        for n, (name, report) in enumerate(zip(calls, reports, strict=True), 1)
    ]


def instructions(
    testbed: Testbed,
    _wanted: int,
    calls: Sequence[str] = CALLS,
    stack: Stack = Stack("udpdk", "memif"),  # noqa: B008, since it is frozen
    size: int = SMALLEST,
    breakdown: bool = False,
) -> list[Verdict]:
    print(f"\nFor each datagram of {size} bytes, on {stack.variant} {stack.headers}".rstrip())
    print(f"{'':20}{'instructions':>13}{'atomics':>9}{'and in the PMD':>17}", flush=True)
    profiles = dict(zip(calls, _profiles(testbed, stack, size, calls), strict=True))
    for name, profile in profiles.items():
        print(f"{name:<20}{profile.own:>13.1f}{profile.locked:>9.2f}{profile.in_driver:>17.1f}")
        if breakdown:
            profile.print_breakdown()
    if not profiles.keys() >= {*ROUND_TRIP}:
        return []
    side, what = [profiles[name] for name in ROUND_TRIP], "one side of a round trip"
    return [
        at_most(f"instructions, {what}", sum(p.own for p in side), 550),
        Verdict("and in the PMD", sum(p.in_driver for p in side)),
        at_most(f"atomics, {what}", round(sum(p.locked for p in side), 2), 4),
    ]
