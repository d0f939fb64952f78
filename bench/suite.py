"""Measures udpdk against its targets. Run by scripts/bench; docs/performance.md has the method."""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from bench import (
    client_parts,
    cost_parts,
    curves,
    device_parts,
    headline,
    host_policy_parts,
    neighbour_parts,
    oai_parts,
    peer_parts,
    policy_parts,
    program_parts,
    upf_parts,
)
from bench.instructions import CALLS, instructions
from bench.lab import LAB
from bench.measure import SMALLEST, Testbed
from bench.stack import HEADERS, Stack
from bench.trials import Verdict

PARTS: dict[str, Callable[[Testbed, int], list[Verdict]]] = {
    "headline": headline.headline,
    "tcp": headline.tcp,
    "round-trip": device_parts.round_trip,
    "sparse": device_parts.sparse,
    "rate": device_parts.rate,
    "latency": cost_parts.latency,
    "epoll": cost_parts.epoll,
    "sendto": cost_parts.sendto,
    "batch": cost_parts.batch,
    "zero-copy": cost_parts.zero_copy,
    "gso": cost_parts.gso,
    "headers": cost_parts.headers,
    "sockets": cost_parts.sockets,
    "large": cost_parts.large,
    "threads": cost_parts.threads,
    "rules": policy_parts.rules,
    "steering": policy_parts.steering,
    "slices": policy_parts.slices,
    "overflow": policy_parts.overflow,
    "upf-rate": upf_parts.forwarding,
    "upf-sessions": upf_parts.sessions,
    "instructions": instructions,
    "lone-client": client_parts.lone_client,
    "two-clients": client_parts.two_clients,
    "join": client_parts.join,
    "preload": device_parts.preload,
    "busy-sender": neighbour_parts.busy_sender,
    "shared-core": neighbour_parts.shared_core,
    "unbound": neighbour_parts.unbound,
    "quota": neighbour_parts.quota,
    "programs": program_parts.programs,
    "peer-round-trip": peer_parts.round_trip,
    "peer-rate": peer_parts.rate,
    "peer-sparse": peer_parts.sparse,
    "peer-many": peer_parts.many,
    "peer-programs": peer_parts.programs,
    "host-policy": host_policy_parts.host_policy,
    "loss": device_parts.loss,
    "footprint": device_parts.footprint,
}


def draw_figures(testbed: Testbed, wanted: int, folder: Path) -> None:
    from bench import figures  # only now is matplotlib needed

    figures.draw_round_trips(curves.round_trips_us(testbed, wanted), folder / "round-trip.svg")
    figures.draw_throughput(curves.delivered_mpps(testbed, wanted), folder / "throughput.svg")
    figures.draw_lanes(policy_parts.overloaded_slices(testbed, {}).lanes, folder / "lanes.svg")


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", action="append", choices=PARTS, help="run just this part")
    parser.add_argument("--trials", type=int, default=9, help="paired trials (default: 9)")
    parser.add_argument(
        "--oai", type=Path, metavar="PROGRAM", help="measure just this build of gtpu_pingpong.cpp"
    )
    parser.add_argument(
        "--figures", type=Path, metavar="FOLDER", help="also measure and draw the figures"
    )
    parser.add_argument(
        "--program", action="append", choices=program_parts.LOADS, help="in the part `programs`"
    )
    counts = parser.add_argument_group("for the part `instructions`")
    counts.add_argument("--call", action="append", choices=CALLS, help="count just this call")
    counts.add_argument("--device", choices=device_parts.DEVICES, default="memif")
    counts.add_argument("--headers", choices=[h for h in HEADERS if h != "pktinfo"], default="")
    counts.add_argument("--size", type=int, default=SMALLEST, help="of the payload, up to 1400")
    counts.add_argument("--breakdown", action="store_true", help="by function, and by file")
    options = parser.parse_args()
    if options.trials < 1:
        parser.error("--trials must be 1 or more")
    if options.figures and not options.figures.is_dir():
        parser.error(f"--figures: {options.figures.resolve()} is not a folder")
    if options.figures and not find_spec("matplotlib"):
        parser.error(f"--figures needs matplotlib for {sys.executable}")
    if LAB != "root":
        parser.error("AF_XDP and hugepages need root")
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("two cores are needed")
    return options


def main() -> int:
    options = read_options()
    stack = Stack("udpdk", options.device, headers=options.headers)
    PARTS["instructions"] = partial(
        instructions,
        calls=options.call or CALLS,
        stack=stack,
        size=options.size,
        breakdown=options.breakdown,
    )
    if options.program:
        PARTS["programs"] = partial(program_parts.programs, names=options.program)
    verdicts = []
    with Testbed() as testbed:
        for part in options.only or ([] if options.oai else PARTS):
            started = time.monotonic()
            found = PARTS[part](testbed, options.trials)
            print(f"\n{part}, in {time.monotonic() - started:.0f} s", *found, sep="\n", flush=True)
            verdicts += found
        if options.oai:
            verdicts += oai_parts.round_trips(testbed, options.trials, options.oai.resolve())
        if options.figures:
            draw_figures(testbed, options.trials, options.figures)
    if len(options.only or PARTS) > 1:
        print("\nMedians of the paired trials", *verdicts, sep="\n")
    return 0 if all(verdict.met for verdict in verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
