"""Clients and the poller are killed and stopped at random, while two survivors check traffic.

$KILLS is the number of faults, and a seed.
"""

import os
import random
import signal
import time
from collections import Counter

import pytest
from faults import await_next_poller
from frames import OUR_MAC, OURS, PEER_MAC, PEERS
from world import SANITIZED

from bench.lab import program, wait_for

COUNT, SEED = map(int, os.environ.get("KILLS", "100 1" if SANITIZED else "1000 1").split())
PING = [program("pingpong"), "-f", "ping", "-p", PEERS, "-t", 20]
SEND = [program("pktgen"), "-f", "send", "-p", f"{PEERS}:9", "-r", 3000]
VICTIMS = [
    PING,
    [*PING, "--epoll", 8],
    [*PING, "--spin"],
    [*PING, "-s", 1400],
    [*SEND, "--batch", 8],
    [*SEND, "--batch", 8, "--zero-copy"],
]
# The victims' own losses, which must not cover up for the survivors'.
OF_VICTIMS = ("no_socket", "socket_closed", "icmp_", "arp_")


def start_side(world, host, address, mac, other):
    """A daemon, and the survivor that is its client."""
    more = f"mac_addr = {mac.hex(':')}\n[poller]\nspin_us = 20"
    daemon = world.daemon("xdp:eth0", address=address, more=more, host=host)
    return daemon, world.client(daemon, "soak_peer", other, host=host)


def balance(sides):
    total = Counter()
    for daemon, survivor in sides:
        total["sent"] += survivor("pause")
        received, *wrongs = survivor("tally")
        assert wrongs == [0, 0, 0], f"damaged, out of order or repeated, failed calls: {wrongs}"
        stats = daemon.stats()
        total["received"] += received
        total["missed"] += sum(stats["ports"][0][f"device_{k}"] for k in ("missed", "tx_errors"))
        total.update({k: n for k, n in stats["drops"].items() if not k.startswith(OF_VICTIMS)})
    return +total


def test_the_survivors_lose_nothing_uncounted_and_the_pool_ends_full(world):
    world.peer.ip("address flush dev eth0")
    sides = [
        start_side(world, world.host, OURS, OUR_MAC, PEERS),
        start_side(world, world.peer, PEERS, PEER_MAC, OURS),
    ]
    (daemon, _), (far, _) = sides
    echo = world.run([program("pingpong"), "-c", far.path, "-f", "pong"], world.peer)
    echo.wait_for_text("listening")
    chance, first, poller = random.Random(SEED), daemon.child(), daemon.stats()["poller"]["pid"]

    def new_victim():
        return world.run([*chance.choice(VICTIMS), "-c", daemon.path])

    victims = [new_victim() for _ in range(3)]
    for _, survivor in sides:
        survivor("send", 1472, 0)
    for _ in range(COUNT):
        place, is_killed = chance.randrange(len(victims) + 1), chance.random() < 0.5
        time.sleep(chance.random() / 200)
        if place == len(victims) and is_killed:
            os.kill(poller, signal.SIGKILL)
            poller = await_next_poller(daemon, poller)
        elif is_killed:
            assert victims[place].popen.poll() is None, victims[place].stderr
            victims[place].kill()
            victims[place] = new_victim()
        else:
            pid = poller if place == len(victims) else victims[place].pid
            os.kill(pid, signal.SIGSTOP)
            time.sleep(chance.random() / 200)
            os.kill(pid, signal.SIGCONT)
    for victim in victims:
        victim.kill()

    def is_balanced():
        total = balance(sides)
        print(total)
        return 0 <= total.pop("sent") - total.pop("received") <= total.total()

    wait_for(is_balanced, "the counters to balance")
    assert balance(sides)["received"] > 10 * COUNT
    assert daemon.child() == first
    echo.kill()
    for _, survivor in sides:
        survivor.end()


@pytest.mark.parametrize("device", ["xdp:eth0", "net_af_xdp0,iface=eth0"])
def test_a_ports_first_buffers_are_nobodys_so_that_a_sweep_finds_them(world, device):
    assert world.agent(device)("tagged") == 0


def test_lone_clients_are_killed_in_the_engine(world, device):
    daemon, chance = world.daemon(device), random.Random(SEED)
    world.run([program("pingpong"), "--kernel", "-f", "pong"], world.peer).wait_for_text("listen")
    first = daemon.child()
    for _ in range(COUNT // 20):
        victim = world.run([*chance.choice(VICTIMS), "-c", daemon.path])
        victim.wait_for_text("joined")
        time.sleep(0.005 + chance.random() / 100)
        victim.kill()
    assert world.run([*PING[:-2], "-n", 100, "--json", "-c", daemon.path]).finish()["lost"] == 0
    assert daemon.child() == first
