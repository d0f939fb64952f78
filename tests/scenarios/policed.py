"""What the tests of the host's policy share: an echo server whose paths can be seen."""

import errno
import socket
import sys
from pathlib import Path

from beside import kernels_datagrams
from firewalls import chain, counted
from frames import OURS, PEERS
from world import Instance, assert_echoes

from bench.lab import program, wait_for
from bench.usage import family

SHARED = {"device": "xdp:eth0", "address": None}
OPEN = (OURS, 9000)
DROP_9000 = chain("input", "udp dport 9000 counter drop")

ECHO = """
import os, select, socket, sys
sockets = [socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) for _ in range(2)]
for udp, port in zip(sockets, (9000, 9001)):
    udp.bind(("::", port))
if "nobody" in sys.argv:
    os.setuid(65534)
print("listening", flush=True)
while True:
    for udp in select.select(sockets, [], [])[0]:
        data, peer = udp.recvfrom(65536)
        if data == b"end":
            sys.exit()
        udp.sendto(data, peer)
"""


class Echo(Instance):
    """Under udpdk-run, on ports 9000 and 9001."""

    def __init__(self, world, *options, argument="", config=("-i", "eth0")):
        command = [program("run"), *config, *options, sys.executable, "-c", ECHO, argument]
        self.process = world.run(command).wait_for_text("listening")
        self.world = world
        super().__init__(self.process.stderr.split(": ")[1], self.process.pid)

    def paths(self):
        return {each["port"]: each["path"] for each in self.stats()["sockets"]}

    def await_path(self, port, path):
        wait_for(lambda: self.paths()[port] == path, f"port {port} to take the path {path}")

    def assert_accelerated(self, port, peers=PEERS, ours=OURS):
        udp = self.world.socket(peers)
        before = kernels_datagrams(self.world.host)
        for size in 1, 3000:
            assert_echoes(udp, bytes(size), (ours, port, 0, 0) if ":" in ours else (ours, port))
        assert kernels_datagrams(self.world.host) == before

    def end(self):
        self.world.socket("127.0.0.1", host=self.world.host).sendto(b"end", ("127.0.0.1", 9001))
        self.process.finish()
        return self.process.stderr


def assert_dropped(world, count=counted):
    """The firewall has seen it, and the next answer is to another."""
    udp, before = world.socket(), count(world.host)
    udp.sendto(b"forbidden", OPEN)
    wait_for(lambda: count(world.host) > before, "the firewall to count it")
    assert_echoes(udp, b"allowed", (OURS, 9001))


def await_refusal(agent, fd, *to):
    wait_for(lambda: agent("send", fd, *to, 4, 1) == (0, errno.EPERM), "EPERM")


def await_conntrack(world, port):
    command = "conntrack -L -p udp 2>/dev/null"
    wait_for(lambda: f"dport={port} " in world.host.run("sh", "-c", command), "conntrack's entry")


def udp_on(wire):
    """The destination ports of what has come, up to the first for port 8."""
    ports = []
    while 8 not in ports:
        if (frame := wire.recv(2000))[23] == socket.IPPROTO_UDP:
            ports.append(int.from_bytes(frame[36:38], "big"))
    return ports


def monitor_of(pid):
    (monitor,) = (
        each for each in family(pid) if "monitor" in Path(f"/proc/{each}/comm").read_text()
    )
    return monitor
