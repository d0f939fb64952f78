"""The scenarios' surroundings: udpdk's host, a Linux peer, and the programs on them."""

import contextlib
import ctypes
import itertools
import json
import os
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from frames import OUR_MAC, OURS, PEER_MAC, PEERS, PEERS6

from bench.lab import BUILD, LAB, Host, Process, program, wait_for
from bench.usage import status_kb

ROOT = Path(__file__).parents[2]
SANITIZER = os.environ.get("UDPDK_SANITIZER")  # "address" or "thread"
SANITIZED = bool(SANITIZER)
RUN = [program("run"), "--json"]
ECHO = (OURS, 10001)
PATIENCE = 20  # seconds; only a failing test waits this long
CLONE_NEWNET = 0x40000000
SO_RCVBUFFORCE = 33


def output_of(*command, **environment):
    return subprocess.check_output(list(map(str, command)), text=True, env=os.environ | environment)


def run_quietly(command):
    """Returns its output, or None if it has failed."""
    done = subprocess.run(command, capture_output=True)
    return done.stdout if done.returncode == 0 else None


def drivers_folder():
    libdir = Path(output_of("pkg-config", "--variable=libdir", "libdpdk").strip())
    return max(libdir.glob("dpdk/pmds-*"))


def entries_of(folder):
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def files_of_instances():
    folders = ["/run/udpdk", "/run/dpdk"]
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    folders += [mount[1] for mount in mounts if mount[2] == "hugetlbfs"]
    paths = (Path(folder, name) for folder in folders for name in entries_of(folder))
    return [path for path in paths if "udpdk" in str(path)]


def is_alive(pid):
    """A process is a zombie as soon as its first thread is, while the others keep its files."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        return state != "Z" or len(os.listdir(f"/proc/{pid}/task")) > 1
    except OSError:
        return False


def stop(pid):
    """Returns once SIGSTOP has taken effect."""
    os.kill(pid, signal.SIGSTOP)
    tasks = list(Path(f"/proc/{pid}/task").iterdir())
    wait_for(lambda: all(") T " in (task / "stat").read_text() for task in tasks), "a stop")


@contextlib.contextmanager
def inside(host):
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as home, open(host.path) as there:
        assert libc.setns(there.fileno(), CLONE_NEWNET) == 0
        try:
            yield
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0


def add_address(host, address, link="eth0"):
    """Of either family, and usable at once."""
    if ":" in address:
        with inside(host):
            Path(f"/proc/sys/net/ipv6/conf/{link}/accept_dad").write_text("0")
            Path(f"/proc/sys/net/ipv6/conf/{link}/disable_ipv6").write_text("0")
    host.ip(f"address add {address} dev {link}")
    if ":" in address:
        wait_for(lambda: has_ipv6(host, link), f"IPv6 on {link}")


def connect_with_queues(host, peer, count):
    queues = f"numrxqueues {count} numtxqueues {count}"
    host.ip(f"link add eth0 up {queues} type veth peer eth0 {queues} netns {peer.name}")
    peer.ip("link set eth0 up")


def has_ipv6(host, link):
    """The kernel starts it some time after the carrier has come."""
    addresses = host.ip(f"-6 address show dev {link}")
    return "scope link" in addresses and "tentative" not in addresses


class Instance:
    """A running udpdk program, as udpdk-ctl sees it."""

    def __init__(self, name, pid):
        self.name, self.pid = name, pid

    def stats(self):
        command = [program("ctl"), "stats", "--json", "--name", self.name]
        # A daemon may be between two instances.
        return json.loads(wait_for(lambda: run_quietly(command), f"{self.name} to answer"))

    def drops(self):
        return {reason: count for reason, count in self.stats()["drops"].items() if count}

    def await_drops(self, **expected):
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: self.drops() == expected, "drops")
        assert self.drops() == expected

    def await_link(self, state):
        wait_for(lambda: self.stats()["ports"][0]["link"] == state, f"link {state}")

    def memory_kb(self):
        return status_kb(self.pid, "RssAnon") + status_kb(self.pid, "HugetlbPages")

    def descriptors(self):
        return len(entries_of(f"/proc/{self.pid}/fd"))

    def await_full_pool(self):
        def full():
            buffers = self.stats()["buffers"]
            return buffers["free"] == buffers["free_at_start"]

        wait_for(full, f"{self.name}'s pool to be full")


class App(Instance):
    """udpdk-pingpong or udpdk-pktgen."""

    def __init__(self, name, process):
        super().__init__(name, process.pid)
        self.process = process
        self.popen = process.popen

    def stop(self):
        self.await_full_pool()
        return self.process.interrupt()


class Daemon(Instance):
    """udpdk-daemon, once it is ready. `pid` is the parent's."""

    def __init__(self, name, process):
        super().__init__(name, process.pid)
        self.process = process
        self.popen = process.popen
        process.wait_for_text("the poller is")

    def child(self):
        """The process that runs the instance."""
        return self.stats()["pid"]

    def stop(self):
        self.await_full_pool()
        self.popen.terminate()
        assert self.popen.wait(PATIENCE) == 0


class Agent(Instance):
    """tests/clients/agent.c, which has the commands."""

    def __init__(self, name, command):
        self.popen = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        super().__init__(name, self.popen.pid)
        assert self.answer() == 0

    def tell(self, *words):
        self.popen.stdin.write(" ".join(map(str, words)).encode() + b"\n")
        self.popen.stdin.flush()

    def has_answered(self, seconds=0):
        return select.select([self.popen.stdout], [], [], seconds)[0]

    def answer(self):
        assert self.has_answered(3 * PATIENCE), "no answer"
        numbers = tuple(map(int, self.popen.stdout.readline().split()))
        return numbers[0] if len(numbers) == 1 else numbers

    def __call__(self, *words):
        self.tell(*words)
        return self.answer()

    def socket(self, port=0, timeout=PATIENCE, buffer=None, ipv6=False, shared=False):
        fd = self("socket6" if ipv6 else "socket", port, int(shared))
        assert fd > 0
        assert self("set", fd, socket.SO_RCVTIMEO, int(timeout * 1e6)) == 0
        assert not buffer or self("set", fd, socket.SO_RCVBUF, buffer) == 0
        return fd

    def assert_echoes(self, fd, udp, payload, address):
        self.tell("echo", fd)
        udp.sendto(payload, address)
        assert self.answer() == len(payload)
        echo, sender = udp.recvfrom(65536)
        assert (echo, sender[:2]) == (payload, address[:2])

    def stop(self):
        for entry in (each for each in self.stats()["sockets"] if each["pid"] == self.pid):
            assert self("close", entry["fd"]) == 0
        self.end()

    def end(self):
        self.await_full_pool()
        self.popen.stdin.close()
        assert self.popen.wait(PATIENCE) == 0


class World:
    def __init__(self, folder):
        if LAB != "root":
            pytest.skip("needs root, under scripts/lab")
        self.folder = folder
        self.memif = f"memif:{folder}/memif"
        self.serial = itertools.count()
        self.instances = []
        self.processes = []
        self.stack = contextlib.ExitStack()
        self.host, self.peer = self.new_host(), self.new_host()
        self.host.connect(self.peer)
        self.address_the_link()

    def address_the_link(self):
        self.host.ip(f"link set eth0 address {OUR_MAC.hex(':')}")
        self.peer.ip(f"link set eth0 address {PEER_MAC.hex(':')}")
        self.peer.ip(f"address add {PEERS}/24 dev eth0")

    def new_host(self):
        host = Host()
        self.stack.callback(host.close)
        return host

    def add_ipv6(self):
        add_address(self.peer, f"{PEERS6}/64")

    def set_mtu(self, mtu):
        for host in self.host, self.peer:
            host.ip(f"link set eth0 mtu {mtu}")

    def set_queues(self, count):
        """Makes the link anew."""
        self.host.ip("link delete eth0")
        connect_with_queues(self.host, self.peer, count)
        self.address_the_link()

    def config(self, device, address=OURS, more="", mode="auto"):
        """Returns the instance's name and the file. `more` continues [port0].

        Without an address, the interface is shared.
        """
        if mode == "process" and "memif" in device and not os.path.ismount("/run/hugepages"):
            pytest.skip("needs hugepages")
        if mode == "auto" and SANITIZER == "thread":
            mode = "thread"  # TSan cannot see the order that another process gives
        if SANITIZER == "thread" and "hugepages" not in more:
            more += "\n[dpdk]\nhugepages = off"  # its lab reserves none, and the host's may run out
        name = f"test{next(self.serial)}"
        path = self.folder / f"{name}.ini"
        own = f"ip_addr = {address}/24" if address else ""
        path.write_text(
            f"[port0]\ndevice = {device}\n{own}\n{more}\n"
            f"[dpdk]\nname = {name}\n[poller]\nmode = {mode}\n"
        )
        return name, str(path)

    def run(self, command, host=None):
        process = self.stack.enter_context(Process(list(map(str, command)), host or self.host))
        self.processes.append(process)
        return process

    def app(self, which, options, device, host=None, **settings):
        name, path = self.config(device, **settings)
        process = self.run([program(which), "-c", path, "--json", *options.split()], host)
        self.instances.append(App(name, process))
        return self.instances[-1]

    def pong(self, device, **settings):
        pong = self.app("pingpong", "-f pong", device, **settings)
        pong.process.wait_for_text("listening")
        return pong

    def ping(self, options, device, **settings):
        """From the peer's address to ours. Returns the result."""
        options = f"-f ping -p {OURS} -t {PATIENCE}000 {options}"
        return self.app("pingpong", options, device, address=PEERS, **settings).process.finish()

    def agent(self, device, **settings):
        name, path = self.config(device, **settings)
        self.instances.append(Agent(name, [*self.host.prefix, BUILD / "tests/agent", "-c", path]))
        return self.instances[-1]

    def daemon(self, device, host=None, **settings):
        """Its `path` is the file with which to join it."""
        name, path = self.config(device, **settings)
        daemon = Daemon(name, self.run([program("daemon"), "-c", path], host))
        daemon.path = path
        self.instances.append(daemon)
        return daemon

    def client(self, daemon, *words, host=None):
        """An agent that joins it, or another program of tests/clients with its arguments."""
        name, *arguments = words or ["agent"]
        command = [BUILD / "tests" / name, *arguments, "-c", daemon.path]
        agent = Agent(daemon.name, [*(host or self.host).prefix, *command])
        self.stack.callback(agent.popen.wait)
        self.stack.callback(agent.popen.kill)
        return agent

    def soak_peer(self, device, address=OURS, host=None, **settings):
        """tests/clients/soak_peer.c, which has the commands."""
        name, path = self.config(device, address, **settings)
        command = [BUILD / "tests/soak_peer", PEERS if address == OURS else OURS, "-c", path]
        self.instances.append(Agent(name, [*(host or self.host).prefix, *command]))
        return self.instances[-1]

    def socket(self, address=PEERS, port=0, host=None):
        """A kernel UDP socket on the peer."""
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with inside(host or self.peer):
            udp = self.stack.enter_context(socket.socket(family, socket.SOCK_DGRAM))
        udp.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
        udp.settimeout(PATIENCE)
        udp.bind((address, port))
        return udp

    def wire(self, frame_type=0, host=None):
        """A packet socket on the peer's end of the link."""
        with inside(host or self.peer):
            raw = self.stack.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        raw.settimeout(PATIENCE)
        raw.bind(("eth0", frame_type))
        return raw

    def running(self):
        return [instance for instance in self.instances if instance.popen.poll() is None]

    def finish(self):
        for process in self.processes:
            if process.popen.poll():
                print(process.command, process.stderr[-4000:])
        for instance in self.running():
            print(instance.stats())  # pytest shows this if the test has failed
            instance.stop()
        wait_for(lambda: not files_of_instances(), "the instances' files to go", 3)

    def close(self):
        for instance in self.running():
            instance.popen.kill()
            instance.popen.wait()
        self.stack.close()


def assert_echoes(udp, payload, address=ECHO):
    udp.sendto(payload, address)
    assert udp.recvfrom(65536) == (payload, address)
