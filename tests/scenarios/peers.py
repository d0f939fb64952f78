"""Containers on a bridge, and unchanged programs in them that name one folder."""

import ast
import select
import subprocess
import sys
from pathlib import Path

from world import PATIENCE, add_address

from bench.lab import program, wait_for

A, B, C = (f"10.7.0.{number}" for number in (1, 2, 3))
A6, B6 = "2001:db8:7::1", "2001:db8:7::2"
PORT = 2152
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


class Puppet:
    """puppet.py"""

    def __init__(self, world, host, words):
        self.host = host
        self.log = world.folder / f"puppet{next(world.serial)}.log"
        command = [
            *host.prefix,
            *words,
            sys.executable,
            "-S",
            Path(__file__).with_name("puppet.py"),
        ]
        with self.log.open("w") as log:
            self.popen = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        world.stack.callback(self.kill)

    def tell(self, code):
        self.popen.stdin.write(f"{code!r}\n".encode())
        self.popen.stdin.flush()

    def answer(self):
        assert select.select([self.popen.stdout], [], [], 2 * PATIENCE)[0], "no answer"
        line = self.popen.stdout.readline()
        assert line, self.log.read_text()
        return ast.literal_eval(line.decode())

    def __call__(self, code):
        self.tell(code)
        return self.answer()

    def end(self):
        """Returns its standard error."""
        self.popen.stdin.close()
        assert self.popen.wait(PATIENCE) == 0, self.log.read_text()
        return self.log.read_text()

    def kill(self):
        self.popen.kill()
        self.popen.wait()
        self.popen.stdin.close()
        self.popen.stdout.close()


class Network:
    """A bridge in a namespace of its own."""

    def __init__(self, world):
        self.world = world
        self.folder = world.folder / "peers"
        self.switch = world.new_host()
        self.switch.ip("link add br0 up type bridge mcast_snooping 0")

    def add(self, address, address6=None):
        host = self.world.new_host()
        host.port = f"port{next(self.world.serial)}"
        host.connect(self.switch, "eth0", host.port)
        self.switch.ip(f"link set {host.port} master br0")
        add_address(host, f"{address}/24")
        if address6:
            add_address(host, f"{address6}/64")
        wait_for(lambda: "state UP" in self.switch.ip(f"link show {host.port}"), "the link")
        return host

    def peer(self, host, address=None, *options, before=WITHOUT_PRIVILEGE, run=(), port=PORT):
        words = [*before, program("run"), "--same-host", self.folder, *run, "--"]
        puppet = Puppet(self.world, host, words)
        if address is not None:
            assert puppet(f"bind({address!r}, {port}, *{numbers_of(options)})") is None
        return puppet

    def pair(self, *options, **more):
        """A sender at A and a receiver at B, whose flow has a ring."""
        a = self.peer(self.add(A), A, **more)
        b = self.peer(self.add(B), B, *options, **more)
        take_shortcut(a, b)
        return a, b


def config_without_port(world):
    path = world.folder / "peers.ini"
    path.write_text("[dpdk]\nsame_host = peers\n")
    return path


def numbers_of(options):
    return [tuple(map(int, option)) for option in options]


def pass_some(a, b, to=(B, PORT), count=10, size=8):
    """They must come, in order. Returns how many came by the ring."""
    before = b("by_peers()")
    assert a(f"send({to}, {count}, {size})") == b(f"receive({count})")
    return b("by_peers()") - before


def take_shortcut(a, b, to=(B, PORT)):
    wait_for(lambda: pass_some(a, b, to) >= 9, "a ring")


def assert_stays_off(a, b, to=(B, PORT)):
    """For many times as long as a proof takes."""
    before = b("by_peers()")
    for _ in range(12):
        b.tell("receive(25)")
        assert a(f"send({to}, 25, gap=0.001)") == b.answer()
    assert b("by_peers()") == before
