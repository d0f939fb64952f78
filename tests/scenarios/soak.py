"""Checked traffic in both directions, through one fault after another, with the counters kept.

There are two links, a memif one and a veth pair with xdp: at both ends. On each, one side lives
throughout and the other is sometimes replaced. After each fault the senders pause, and then:

    sent = received + dropped under a reason + lost between the ports

The last is frames that one port sent and the other never got. Unless the fault was the link's own,
the devices must have counted those too.
"""

import argparse
import contextlib
import itertools
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import faults
from frames import OUR_MAC, OURS, PEERS
from world import SANITIZED, SANITIZER, World

from bench.lab import LAB, wait_for

ONE_FRAME, LARGEST = 1472, 65507
# Not of datagrams. A fragment's is a consequence of another's loss, or of the flood.
OTHER_DROPS = ("arp_", "icmp_", "fragment_", "port_full", "no_buffer")
ARP_FRAMES = 8  # at most, among what is dropped for a link that is down
IN_HAND = 16  # at most, between the sockets and the tally
GROWTH_KB = 2048


def counters_of(end):
    sent, stats, (received, *wrongs) = end("pause"), end.stats(), end("tally")
    assert wrongs == [0, 0, 0], f"damaged, out of order or repeated, failed calls: {wrongs}"
    port, drops = stats["ports"][0], stats["drops"]
    return Counter(
        sent=sent,
        received=received,
        dropped=sum(n for reason, n in drops.items() if not reason.startswith(OTHER_DROPS)),
        waiting=sum(each["rx_queued"] + each["tx_queued"] for each in stats["sockets"]),
        frames_out=port["tx_packets"],
        frames_in=port["rx_packets"],
        missed=port["device_missed"] + port["device_tx_errors"],
    )


class Link:
    def __init__(self, world, device, seconds):
        self.world, self.device, self.seconds = world, device, seconds
        self.kind = device.split(":")[0]
        self.is_memif = self.kind == "memif"
        self.closed = Counter()  # the counters of ends that have gone, and of floods
        self.booked = Counter()
        self.macs = (f"02:00:00:00:01:{n % 256:02x}" for n in itertools.count())
        self.stayer = self.start(world.host, OURS, OUR_MAC.hex(":"))
        self.arrive()
        self.balance(may_lose=True)  # the first to come has announced itself to nobody

    def start(self, host, address, mac):
        more, mode = (
            f"mac_addr = {mac}\n[poller]\nspin_us = 20",
            "process" if self.is_memif else "thread",
        )
        return self.world.soak_peer(self.device, address, host, more=more, mode=mode)

    def arrive(self):
        self.guest = self.start(self.world.peer, PEERS, next(self.macs))
        self.guest.await_link("up")
        self.stayer.await_link("up")

    def flow(self, largest=ONE_FRAME, churn=False):
        for end in self.stayer, self.guest:
            end("send", largest, int(churn))
        before = [end("tally")[0] for end in (self.stayer, self.guest)]
        time.sleep(self.seconds)
        for end, count in zip((self.stayer, self.guest), before, strict=True):
            wait_for(lambda end=end, count=count: end("tally")[0] > count, "traffic")

    def balance(self, may_lose):
        """Returns the counters since the last call, once they are right."""

        def is_right():
            self.total = Counter(self.closed)
            for end in self.stayer, self.guest:
                self.total.update(counters_of(end))
            self.new = new = Counter(self.total)
            new.subtract(self.booked)
            lost = new["frames_out"] - new["frames_in"]
            missing = new["sent"] - new["received"] - new["dropped"]
            if may_lose:
                return new["waiting"] == 0 and -ARP_FRAMES <= missing <= lost
            return new["waiting"] == 0 and 0 <= missing <= lost == new["missed"]

        def stays_right():
            earlier = is_right() and self.total
            time.sleep(0.02)
            return is_right() and self.total == earlier

        try:
            wait_for(stays_right, "the counters to balance")
        except TimeoutError:
            sys.exit(f"no balance: {self.new}\n{self.stayer.drops()}\n{self.guest.drops()}")
        self.booked = self.total
        return self.new

    # The faults. Those that may lose frames keep to datagrams of one frame, and return True.

    def mixed_sizes_and_socket_churn(self):
        self.flow(LARGEST, churn=True)

    def a_child_meddles(self):
        self.flow(LARGEST)
        assert self.stayer("fork") == 0
        self.flow(LARGEST)

    def the_pool_is_empty(self):
        self.flow()
        assert self.stayer("hoard") > 0
        time.sleep(self.seconds)
        self.stayer("unhoard")
        self.flow()

    def the_peer_stalls(self):
        self.flow()
        stopped = {self.guest.pid, self.guest.stats()["poller"]["pid"]}
        for number in signal.SIGSTOP, signal.SIGCONT:
            for pid in sorted(stopped, reverse=number == signal.SIGCONT):
                os.kill(pid, number)
            time.sleep(self.seconds)
        self.flow()

    def the_poller_is_stopped(self):
        self.flow(LARGEST)
        faults.stop(self.stayer.stats()["poller"]["pid"], in_the_lock=False)
        self.flow(LARGEST)

    def the_peers_poller_is_killed(self):
        self.flow(LARGEST)
        poller = self.guest.stats()["poller"]["pid"]
        with faults.held(poller, in_the_lock=False):
            os.kill(poller, signal.SIGKILL)
        self.flow(LARGEST)

    def the_peer_is_killed_and_returns_with_another_mac(self):
        self.flow()
        self.guest("pause")
        time.sleep(self.seconds)
        last = counters_of(self.guest)
        # What it had not yet counted goes with it, as if it had never come.
        last["frames_in"] -= last.pop("waiting") + IN_HAND
        self.closed.update(last)
        self.guest.popen.kill()
        self.guest.popen.wait()
        if self.is_memif:
            self.stayer.await_link("down")
        self.arrive()
        self.flow()
        return True

    def the_link_goes_down(self):
        self.flow()
        self.world.peer.ip("link set eth0 down")
        self.stayer.await_link("down")
        self.world.peer.ip("link set eth0 up")
        self.flow()
        return True

    def floods_come(self):
        self.flow()
        with contextlib.closing(self.world.wire()) as wire:
            for kind in "fragments", "icmp", "closed ports":
                for frame in faults.flood(kind, 2000):
                    wire.send(frame)
                self.closed.update(frames_out=2000, sent=2000 * (kind == "closed ports"))
        self.flow()

    def faults(self):
        own = [self.the_link_goes_down, self.floods_come]
        if self.is_memif:
            own = [self.the_poller_is_stopped, self.the_peers_poller_is_killed]
        return [
            self.mixed_sizes_and_socket_churn,
            *([] if SANITIZER == "thread" else [self.a_child_meddles]),  # the child is a client
            self.the_pool_is_empty,
            self.the_peer_stalls,
            *own,
            self.the_peer_is_killed_and_returns_with_another_mac,
        ]


def soak(world, seconds, step_seconds):
    """At least one round of every fault. Returns the counters."""
    world.peer.ip("address flush dev eth0")
    devices = ["xdp:eth0"] if SANITIZER == "thread" else [world.memif, "xdp:eth0"]
    links = [Link(world, device, step_seconds) for device in devices]
    deadline, first = time.monotonic() + seconds, None
    while not first or time.monotonic() < deadline:
        for link in links:
            for fault in link.faults():
                counters = link.balance(may_lose=fault())
                lost = counters["sent"] - counters["received"] - counters["dropped"]
                counts = "".join(f"{counters[k]:8} {k}" for k in ("sent", "received", "dropped"))
                name = fault.__name__.replace("_", " ")
                print(f"{link.kind:6}{name:50}{counts}{lost:7} lost", flush=True)
        last = [(link.stayer.memory_kb(), link.stayer.descriptors()) for link in links]
        first = first or last
    for link, before, after in zip(links, first, last, strict=True):
        link.stayer.await_full_pool()
        link.guest.await_full_pool()
        print(f"{link.kind:6}pools full; kB and descriptors: {before} at first, {after} now")
        assert SANITIZED or after[0] - before[0] <= GROWTH_KB
        assert after[1] <= before[1] + 4  # a sleeper's doorbell is made when it is first needed
        link.guest.end()
        link.stayer.end()
    return sum((link.total for link in links), Counter())


def main():
    parser = argparse.ArgumentParser(
        prog="scripts/soak", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seconds", type=float, default=600, help="at least (default: 600)")
    seconds = parser.parse_args().seconds
    if LAB != "root":
        parser.error("AF_XDP and hugepages need root")
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(World(Path(folder))) as world:
        counters = soak(world, seconds, 0.5)
    print("passed:", ", ".join(f"{counters[k]} {k}" for k in ("sent", "received", "dropped")))


if __name__ == "__main__":
    main()
