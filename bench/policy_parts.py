"""The parts about rules, steering, slices and overflow. All are on memif."""

from __future__ import annotations

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import mean, median
from typing import Any, NamedTuple

from bench.lab import BUILD, Process, program
from bench.measure import CLIENT, SERVER, UDPDK_ADDRESSES, Testbed
from bench.stack import KERNEL, Stack
from bench.trials import Verdict, at_least, at_most, median_ratio, run_trials

Report = list[dict[str, Any]]

BORROWING = "--zero-copy --batch 32"
SMALLEST_TUNNEL = "--tunnel vxlan -s 86"  # a frame of 132 bytes
IP_BYTES = 138  # of what udpdk-pktgen sends in VXLAN by default
WORK_NS = 2000  # of the slow receiver
SECONDS = 2
OTHER_NODE = "203.0.113.2"
ON_TIME = ["chrt", "--fifo", "1"]  # for the other node, whose core the sender spins on


class Overload(NamedTuple):
    lanes: Report
    held_back: float  # the share of its rate that the sender could not send
    missed: int  # by the device
    seconds: float  # a slice at its maximum goes on delivering after the sender's end


def change(words: str, text: str = "") -> dict[str, Any]:
    command = [program("ctl"), "--name", "receiver", "--json", *words.split()]
    answer: dict[str, Any] = json.loads(subprocess.check_output(command, input=text, text=True))
    return answer


def _config(testbed: Testbed, end: int, more: str = "") -> list[str]:
    name = "receiver" if end == SERVER else "sender"
    device = f"memif:{testbed.folder}/memif"
    return ["-c", str(testbed.config(end, device, f"{more}\n[dpdk]\nname = {name}"))]


@contextmanager
def _receiver(testbed: Testbed, options: str, more: str = "") -> Iterator[Process]:
    words = [program("pktgen"), *_config(testbed, SERVER, more), "--json", "-f", "recv"]
    with testbed.start(SERVER, [*words, *options.split()]) as receiver:
        yield receiver.wait_for_text("listening")


def _send(testbed: Testbed, options: str) -> int:
    words = [program("pktgen"), *_config(testbed, CLIENT), "--json", "-f", "send"]
    with testbed.start(CLIENT, [*words, "-p", UDPDK_ADDRESSES[SERVER], *options.split()]) as sender:
        sender.popen.wait()
        return int(sender.finish()["packets"])


def _lanes(receiver: Process) -> Report:
    time.sleep(0.1)
    receiver.interrupt()
    return [line for line in receiver.json_lines() if line["type"] == "lane"]


def rules(testbed: Testbed, wanted: int) -> list[Verdict]:
    few, many = Stack("udpdk", "1000"), Stack("udpdk", "131072")
    loads: list[float] = []
    additions: list[float] = []

    def measure(stack: Stack) -> float:
        if stack == KERNEL:
            return testbed.delivered_mpps(KERNEL, 0.5)
        text = "".join(f"vni=1000 teid={n + 1} lane=3\n" for n in range(int(stack.variant)))
        with _receiver(testbed, f"--tunnel vxlan {BORROWING}") as receiver:
            started = time.monotonic()
            change("rule load -", text)
            if stack == many:
                loads.append(time.monotonic() - started)
                additions.append(1000 * change("rule add vni=1 teid=1 drop")["seconds"])
            _send(testbed, f"{SMALLEST_TUNNEL} --users 1000 {BORROWING} -t 0.5")
            if change("rule list")["rules"][0]["packets"] == 0:
                raise RuntimeError("the rules have matched nothing")
            return float(receiver.interrupt()["mpps"])

    title = "GTP-U in VXLAN delivered with so many rules, and the kernel's plain UDP, Mpps"
    trials = run_trials(title, [KERNEL, few, many], measure, [], wanted)
    return [
        at_most("loading 131,072 rules with udpdk-ctl, s", median(loads), 1),
        at_most("one more takes effect, ms", median(additions), 1),
        at_least("delivered, 131,072 rules / 1,000", median_ratio(trials, many, few), 0.85),
        at_least("delivered, classified / the kernel", median_ratio(trials, few, KERNEL), 10),
    ]


def steering(testbed: Testbed, _wanted: int) -> list[Verdict]:
    config = _config(testbed, SERVER, "[poller]\nspin_us = 10")
    with testbed.start(SERVER, [str(BUILD / "bench/udpdk-steering"), "2", "16", *config]) as group:
        group.wait_for_text("listening")
        sent = _send(testbed, "--tunnel gtpu --users 1024 --batch 16 -r 50000 -t 4")
        seen = group.finish()
    if not seen["under_load"]:
        raise RuntimeError("the sender has ended before the last socket joined")
    furthest = max(abs(share / mean(seen["shares"]) - 1) for share in seen["shares"])
    return [
        at_most("1,024 TEIDs on 16 sockets, furthest from even", furthest, 0.3),
        at_most("lost while growing from 2 to 16 sockets", sent - seen["received"], 0),
        at_most("reordered meanwhile", seen["reordered"], 0),
    ]


def _capacity(testbed: Testbed, geometry: str) -> float:
    """What the slow receiver takes of a little more than that, in datagrams a second."""
    with _receiver(testbed, f"--tunnel vxlan --work {WORK_NS}") as receiver:
        change("slice add default")
        _send(testbed, f"--tunnel vxlan {geometry} {BORROWING} -r {10**9 // WORK_NS} -t 0.5")
        return 1e6 * float(receiver.interrupt()["mpps"])


def overloaded_slices(testbed: Testbed, settings: dict[int, str]) -> Overload:
    geometry = "--slices 16 --users 32 --services 16"
    rate = round(2 * _capacity(testbed, geometry))
    with _receiver(testbed, f"--tunnel vxlan --work {WORK_NS}") as receiver:
        for number in range(16):
            change(f"slice add s{number} {settings.get(number, '')}")
            change(f"rule add vni={1000 + number} slice=s{number}")
        options = f"--tunnel vxlan {geometry} --zero-copy --batch 4 -r {rate} -t {SECONDS}"
        sent = _send(testbed, options)
        missed = change("stats")["ports"][0]["device_missed"]
        lanes = _lanes(receiver)
        seconds = receiver.json_lines()[-1]["seconds"]
    print(f"offered {rate} a second; taken {sum(lane['packets'] for lane in lanes) // SECONDS}")
    held_back = max(1 - sent / (rate * SECONDS), 0)
    return Overload(lanes, held_back, missed, seconds)


def _bits_a_second(lanes: Report, number: int, seconds: float = SECONDS) -> float:
    return sum(int(e["packets"]) for e in lanes if e["slice"] == number) * IP_BYTES * 8 / seconds


def _slices_once(testbed: Testbed) -> list[float]:
    lanes, held_back, missed, _ = overloaded_slices(testbed, {})
    rates = [_bits_a_second(lanes, number) for number in range(16)]
    top = [lane for lane in lanes if lane["lane"] == 7]
    # The first slice has no priority, and so gets only its guarantee.
    half = round(mean(rates) / 2)
    settings = {number: "priority=1" for number in range(16)}
    settings |= {0: f"guaranteed={half}", 1: f"priority=2 max={half}"}
    limited = overloaded_slices(testbed, settings)
    return [
        missed,
        100 * held_back,
        sum(lane["lost"] for lane in top),
        max(lane["p99_us"] for lane in top),
        100 * (max(rates) / min(rates) - 1),
        100 * abs(_bits_a_second(limited.lanes, 0) / half - 1),
        100 * abs(_bits_a_second(limited.lanes, 1, limited.seconds) / half - 1),
    ]


def slices(testbed: Testbed, wanted: int) -> list[Verdict]:
    print("\n16 slices of 32 users with 16 services, at twice what the receiver takes")
    runs = [_slices_once(testbed) for _ in range(min(wanted, 3))]
    targets = {
        "dropped in the device": 0,
        "the sender held back by the device, %": 1,
        "lost in the top lane": 0,
        "p99 delay in the top lane, worst slice, us": 100,
        "equal slices apart, %": 5,
        "off its guaranteed rate, %": 3,
        "off its maximum rate, %": 3,
    }
    figures = (median(each) for each in zip(*runs, strict=True))
    return [
        at_most(what, f, most) for (what, most), f in zip(targets.items(), figures, strict=True)
    ]


def overflow(testbed: Testbed, _wanted: int) -> list[Verdict]:
    geometry, link = "--users 32 --services 16", f"memif:{testbed.folder}/other"
    rate = round(1.3 * _capacity(testbed, geometry))
    other = testbed.folder / "other.ini"
    other.write_text(f"[port0]\ndevice = {link}\nip_addr = {OTHER_NODE}/24\n[poller]\nspin_us = 0")
    words = [program("pktgen"), "-c", str(other), "--json", "-f", "recv", "--tunnel", "vxlan"]
    second_port = f"[port1]\ndevice = {link}\nip_addr = 203.0.113.1/24"
    with (
        testbed.start(CLIENT, [*ON_TIME, *words, *BORROWING.split()]) as node,
        _receiver(testbed, f"--tunnel vxlan --work {WORK_NS}", second_port) as receiver,
    ):
        node.wait_for_text("listening")
        change("slice add urgent priority=1")
        change("rule add inner_dst_port=5000-5007 slice=urgent")
        change(f"overflow {OTHER_NODE}")
        sent = _send(testbed, f"--tunnel vxlan {geometry} {BORROWING} -r {rate} -t {SECONDS}")
        time.sleep(0.2)
        urgent = sum(lane["packets"] for lane in change("slice list")["slices"][1]["in"])
        here, there = receiver.interrupt()["packets"], node.interrupt()["packets"]
    print(f"\nOf {sent} datagrams, {here} stayed and {there} went to the other node")
    return [
        at_most("priority traffic that did not stay", sent // 2 - urgent, 0),
        at_most("lost of the rest, %", 200 * (sent - here - there) / sent, 0.1),
    ]
