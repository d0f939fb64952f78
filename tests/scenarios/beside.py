"""A host whose kernel has our address, and goes on using it."""

import contextlib
import json
import socket
import threading

from frames import OURS, OURS6
from world import PATIENCE, add_address, inside


def give_the_kernel_our_addresses(world, ipv6=False):
    world.host.ip(f"address add {OURS}/24 dev eth0")
    if ipv6:
        add_address(world.host, f"{OURS6}/64")
        world.add_ipv6()


def add_second_link(world):
    """198.51.100.1 here, and .2 at the peer."""
    world.host.connect(world.peer, "eth1", "eth1")
    world.host.ip("address add 198.51.100.1/24 dev eth1")
    world.peer.ip("address add 198.51.100.2/24 dev eth1")


def kernels_datagrams(host):
    """How many its UDP sockets have received and sent, over both families."""
    names, values = (
        line.split() for line in host.run("cat", "/proc/net/snmp").splitlines() if "Udp:" in line
    )
    counts = dict(zip(names, values, strict=True))
    counts6 = dict(line.split() for line in host.run("cat", "/proc/net/snmp6").splitlines())
    return tuple(
        int(counts[name]) + int(counts6[f"Udp6{name}"]) for name in ("InDatagrams", "OutDatagrams")
    )


def paths_of(process):
    """What `udpdk-run --json` has printed: (received, sent) through udpdk, and the kernel."""
    counts = json.loads(process.stderr.splitlines()[-1])
    return [(counts[path]["received"], counts[path]["sent"]) for path in ("udpdk", "kernel")]


@contextlib.contextmanager
def tcp_transfer(world, address=OURS):
    """Blocks go from the peer to the host and back, from before the body until after it."""
    with inside(world.host):
        listener = world.stack.enter_context(socket.create_server((address, 0)))
    with inside(world.peer):
        far = world.stack.enter_context(socket.create_connection(listener.getsockname(), PATIENCE))
    near = world.stack.enter_context(listener.accept()[0])
    near.settimeout(PATIENCE)
    stop, failures = threading.Event(), []

    def exchange(number):
        block = bytes([number % 256]) * 20000
        for source, sink in (far, near), (near, far):
            source.sendall(block)
            with sink.makefile("rb") as stream:
                assert stream.read(len(block)) == block

    def run():
        number = 0
        try:
            while not stop.wait(0.005):
                exchange(number := number + 1)
        except (OSError, AssertionError) as error:
            failures.append(error)

    exchange(0)
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert failures == []
    exchange(0)
