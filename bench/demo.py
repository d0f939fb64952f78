"""udpdk beside the kernel's sockets, in a few seconds. Run by scripts/demo."""

import argparse
import sys
from functools import partial
from typing import Any

from bench import peer_parts
from bench.headline import PAYLOADS, STACKS
from bench.lab import LAB
from bench.measure import Testbed
from bench.stack import SAME_HOST, Stack, with_gso

FLOOD_SECONDS = 0.25
ROW = "{:<16}{:<10}{:>11}{:>12}{:>6}{:>12}{:>6}  {}"
LEFT_OUT = {
    "root": {},
    "user": {"xdp": "it needs root"},
    "none": {"xdp": "it needs root", "packet": "it needs root or a user namespace"},
}[LAB]


def row_of(testbed: Testbed, stack: Stack) -> str:
    is_in_memory = stack.variant in ("memif", "same-host")
    link = "memory" if is_in_memory else "veth" if testbed.hosts else "loopback"
    count = 20_000 if len(testbed.cores) > 1 else 500
    trips: dict[str, Any]
    if stack == SAME_HOST:
        trips = peer_parts.pings(testbed, stack, count) | {"poller": "none: unchanged programs"}
        delivered_mpps = partial(peer_parts.delivered_mpps, testbed)
    else:
        trips = testbed.round_trips(stack, count)
        delivered_mpps = partial(testbed.delivered_mpps)
    rates = [
        delivered_mpps(way, FLOOD_SECONDS, size)
        for size in PAYLOADS
        for way in (stack, with_gso(stack))
    ]
    figures = (f"{figure:.2f}" for figure in (trips["median_us"], *rates))
    return ROW.format(str(stack), link, *figures, trips["poller"])


def show(testbed: Testbed) -> bool:
    """Print the table. False if a row failed."""
    complete = True
    sizes = "".join(f"{f'{size} B, Mpps':>18}" for size in PAYLOADS)

    print("\nUDP between two processes. GSO: 32 datagrams a send, to a socket with UDP_GRO.\n")
    print(f"{'round trip':>37}{sizes}")
    print(ROW.format("", "link", "median us", *["one a call", "GSO"] * 2, "poller"), flush=True)
    for stack in (*STACKS, SAME_HOST):
        # On one core each of two ends that spin waits for the other's time slice to end.
        if stack.variant in LEFT_OUT or (stack.variant == "spinning" and len(testbed.cores) < 2):
            continue
        try:
            print(row_of(testbed, stack), flush=True)
        except (RuntimeError, TimeoutError) as error:
            print(f"{stack} failed: {error}", file=sys.stderr)
            complete = False
    return complete


def main() -> int:
    argparse.ArgumentParser(prog="scripts/demo", description=__doc__).parse_args()
    with Testbed() as testbed:
        complete = show(testbed)
        one_core = len(testbed.cores) < 2

    print("\nSince udpdk spins too, its like is the spinning kernel, in the same column.")
    print("memif and same-host are shared memory. same-host needs no set-up and no privilege.")
    print("No physical NIC is involved. This is one short run; scripts/bench measures properly.")
    for variant, reason in LEFT_OUT.items():
        print(f"Left out: {variant}:, since {reason}.")
    if LAB != "root":
        print(
            "Left out: hugepages, and so the poller as a secondary process, since they need root."
        )
    if one_core:
        print("Both ends had to share one core, the worst case for polling: no spinning kernel.")
    return 0 if complete else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
