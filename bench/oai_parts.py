"""Round trips through OAI's own GTP-U library. The driver is a build of gtpu_pingpong.cpp."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from bench.lab import Process
from bench.measure import CLIENT, KERNEL_ADDRESSES, SERVER, Testbed, address_of
from bench.stack import KERNEL, SAME_HOST, XDP, Stack
from bench.trials import Verdict, at_most, median_ratio, print_trials, run_trials

VXLAN = Stack("udpdk", "xdp", headers="vxlan")
SIZES = 64, 512, 1400
COUNT = 20_000
TARGETS = {XDP: 0.25, SAME_HOST: 0.1}


def _start(testbed: Testbed, stack: Stack, end: int, driver: Path, *ping: int) -> Process:
    addresses, setting = list(KERNEL_ADDRESSES), []
    if stack == SAME_HOST:
        setting = [f"UDPDK_SAME_HOST={testbed.folder}/peers"]
    elif stack != KERNEL:
        addresses = [address_of(stack, each) for each in (CLIENT, SERVER)]
        setting = [f"UDPDK_CONFIG={testbed.config_for(stack, end)}"]
    # Real-time threads that never rest would be throttled, and the kernel's side would not.
    ordinary = ["setpriv", "--bounding-set=-sys_nice"]
    words = [str(driver), addresses[end], addresses[1 - end], *map(str, ping)]
    return testbed.start(end, [*ordinary, "env", *setting, *words])


def _round_trips(testbed: Testbed, stack: Stack, driver: Path, size: int) -> dict[str, Any]:
    with _start(testbed, stack, SERVER, driver) as server:
        server.wait_for_text("listening")
        with _start(testbed, stack, CLIENT, driver, COUNT, size) as client:
            time.sleep(1)  # rather than disturb it by looking
            result = client.finish()
            if stack != KERNEL and "is on udpdk" not in client.stderr:
                raise RuntimeError(f"{driver} is not built with ENABLE_UDPDK")
        server.interrupt()
    return result


def _compare(testbed: Testbed, wanted: int, driver: Path, size: int) -> list[Verdict]:
    tails: dict[Stack, list[float]] = {stack: [] for stack in (KERNEL, XDP, VXLAN, SAME_HOST)}

    def measure(stack: Stack) -> float:
        result = _round_trips(testbed, stack, driver, size)
        tails[stack].append(result["p99_us"])
        return float(result["median_us"])

    trials = run_trials(f"Median round trip at {size} bytes, us", [*tails], measure, [], wanted)
    print_trials("Its 99th percentile, us", tails)
    return [
        at_most(f"GTP-U, {size} bytes, {stack} / kernel", median_ratio(trials, stack, KERNEL), most)
        for stack, most in TARGETS.items()
    ]


def round_trips(testbed: Testbed, wanted: int, driver: Path) -> list[Verdict]:
    return [verdict for size in SIZES for verdict in _compare(testbed, wanted, driver, size)]
