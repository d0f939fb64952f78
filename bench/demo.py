"""udpdk beside the kernel's sockets, in a few seconds. Run by scripts/demo."""

import argparse
import sys

from bench.lab import LAB
from bench.measure import Testbed
from bench.stack import KERNEL, Stack

ROW = "{:<8}{:<23}{:<19}{:>10}{:>9}{:>9}{:>8}"
LINKS = {
    "blocking": "loopback" if LAB == "none" else "veth",
    "xdp": "veth, xdp:",
    "packet": "veth, packet:",
    "memif": "memif (shared memory)",
}
LEFT_OUT = {
    "root": {},
    "user": {"xdp": "it needs root"},
    "none": {"xdp": "it needs root", "packet": "it needs root or a user namespace"},
}[LAB]


def show(testbed: Testbed) -> bool:
    """Print the table. False if a row failed."""
    stacks = [KERNEL, *(Stack("udpdk", v) for v in ("xdp", "packet", "memif") if v not in LEFT_OUT)]
    pings = 20_000 if len(testbed.cores) > 1 else 500
    kernel: tuple[float, float] | None = None
    complete = True

    print("\nUDP in 64-byte frames between two processes. x: times faster than the kernel.\n")
    print(ROW.format("", "link", "poller", "round trip", "", "rate", ""))
    print(ROW.format("", "", "", "median us", "x", "Mpps", "x"), flush=True)
    for stack in stacks:
        try:
            trips = testbed.round_trips(stack, pings)
            rate = testbed.delivered_mpps(stack, 1)
        except (RuntimeError, TimeoutError) as error:
            print(f"{stack} failed: {error}", file=sys.stderr)
            complete = False
            continue
        kernel = (trips["median_us"], rate) if stack == KERNEL else kernel
        gains = (
            [f"{kernel[0] / trips['median_us']:.1f}", f"{rate / kernel[1]:.1f}"] if kernel else "--"
        )
        figures = [f"{trips['median_us']:.2f}", gains[0], f"{rate:.2f}", gains[1]]
        print(ROW.format(stack.kind, LINKS[stack.variant], trips["poller"], *figures), flush=True)
    return complete


def main() -> int:
    argparse.ArgumentParser(prog="scripts/demo", description=__doc__).parse_args()
    with Testbed() as testbed:
        complete = show(testbed)
        one_core = len(testbed.cores) < 2

    print("\nmemif is shared memory, so only the veth rows compare like with like.")
    print("No physical NIC is involved. This is one short run; scripts/bench measures properly.")
    for variant, reason in LEFT_OUT.items():
        print(f"Left out: {variant}:, since {reason}.")
    if LAB != "root":
        print(
            "Left out: hugepages, and so the poller as a secondary process, since they need root."
        )
    if one_core:
        print("Both ends had to share one core, which is the worst case for polling.")
    return 0 if complete else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
