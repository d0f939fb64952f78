"""The part that shows what obeying the host's firewall costs, and how soon a change applies."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bench.measure import CLIENT, KERNEL_ADDRESSES, SERVER, Testbed, stop
from bench.neighbour_parts import ECHO_PORT, LONE_ECHO, MAX_TRIALS, ping, start
from bench.stack import KERNEL, XDP, Stack
from bench.trials import Verdict, at_most, median_ratio, run_trials

FIREWALL = """table inet bench {{
    chain input {{
        type filter hook input priority 0; policy drop
        ct state established,related accept
        udp dport {{ {ports} }} {condition} accept
    }}
}}
"""
OTHER_PORTS = range(20000, 20040, 2)

# Sends until a rule, which is in force when its command ends, makes that fail.
TIME_A_CHANGE = """
import json, random, socket, subprocess, sys, time
udp, (peer, add, remove) = socket.socket(type=socket.SOCK_DGRAM), sys.argv[1:]
delays = []
for _ in range(10):
    time.sleep(0.1 + random.random() / 20)
    udp.sendto(b"x", (peer, 9))
    subprocess.run(add.split(), check=True)
    begun = time.monotonic()
    try:
        while time.sleep(0.0005) or udp.sendto(b"x", (peer, 9)):
            pass
    except PermissionError:
        delays.append(1000 * (time.monotonic() - begun))
    subprocess.run(remove.split(), check=True)
print(json.dumps({"longest_ms": max(delays)}))
"""


@contextmanager
def _firewall(testbed: Testbed, condition: str) -> Iterator[None]:
    nft = [*testbed.hosts[SERVER].prefix, "nft"]
    ports = ", ".join(map(str, [ECHO_PORT, *OTHER_PORTS]))
    rules = FIREWALL.format(ports=ports, condition=condition)
    subprocess.run([*nft, "-f", "-"], input=rules, text=True, check=True)
    try:
        yield
    finally:
        subprocess.run([*nft, "delete table inet bench"], check=True)


def _round_trip(testbed: Testbed, wanted: int, what: str, condition: str) -> Verdict:
    def measure(stack: Stack) -> float:
        with start(testbed, stack, SERVER, LONE_ECHO, testbed.cores[SERVER:]) as server:
            server.wait_for_text("listening")
            options = ["-n", 5000, "-w", 500, "--spin"]
            result = ping(testbed, testbed.cores[:1], KERNEL_ADDRESSES[SERVER], *options)
            stop(server, is_left_to_kernel=stack == XDP and bool(condition))
        return float(result["median_us"])

    with _firewall(testbed, condition):
        title = f"Median round trip to an echo behind a firewall, {what}, us"
        trials = run_trials(title, [KERNEL, XDP], measure, [], min(wanted, MAX_TRIALS))
    return at_most(f"round trip, {what}, xdp / kernel", median_ratio(trials, XDP, KERNEL), 1)


def _change(testbed: Testbed, tool: str) -> Verdict:
    rule = "OUTPUT -p udp --dport 9 -j DROP"
    script = [sys.executable, "-c", TIME_A_CHANGE, KERNEL_ADDRESSES[SERVER]]
    script += [f"{tool} -A {rule}", f"{tool} -D {rule}"]
    with start(testbed, XDP, CLIENT, script, testbed.cores) as sender:
        longest = float(sender.finish()["longest_ms"])
    return at_most(f"a change by {tool} applies, longest of 10, ms", longest, 100)


def host_policy(_: Testbed, wanted: int) -> list[Verdict]:
    # Tables of the legacy back end never go, and would slow the kernel in later parts.
    with Testbed() as own:
        return [
            _round_trip(own, wanted, "on an open port", ""),
            _round_trip(own, wanted, "left to the kernel", "udp length < 9000"),
            _change(own, "iptables-nft"),
            _change(own, "iptables-legacy"),
        ]
