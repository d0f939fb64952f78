"""Single measurements: two ends on one link, each pinned to a core of its own."""

from __future__ import annotations

import json
import os
import re
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.lab import BUILD, LAB, Host, Process, program, wait_for
from bench.stack import FRAME_OVERHEAD, Stack
from bench.usage import cpu_seconds, family, idle_seconds, megabytes

# The kernel and udpdk have different subnets on the same veth pair.
KERNEL_ADDRESSES = ("192.0.2.1", "192.0.2.2")
UDPDK_ADDRESSES = ("198.51.100.1", "198.51.100.2")
IPV6_ADDRESSES = ("2001:db8::1", "2001:db8::2")
OVERLAY_ADDRESSES = ("203.0.113.1", "203.0.113.2")
CLIENT, SERVER = 0, 1
SMALLEST = 64 - FRAME_OVERHEAD
# Without no-rx the device makes up frames for ever, and the poller would be busy with them.
NULL_DEVICE = "net_null0,no-rx=1"
# An idle instance wakes less often as the silence grows.
SETTLING_SECONDS = 3


@dataclass(frozen=True)
class Footprint:
    start_seconds: float
    idle_percent: float
    megabytes: float


@dataclass(frozen=True)
class Flood:
    mpps: float  # delivered
    busy_cores: float  # by anything, the kernel's threads too

    @property
    def cpu_ns(self) -> float:
        """Of both ends together, for each datagram delivered."""
        return 1000 * self.busy_cores / self.mpps


def address_of(stack: Stack, end: int) -> str:
    """udpdk's."""
    others = {"ipv6": IPV6_ADDRESSES, "vxlan": OVERLAY_ADDRESSES}
    return others.get(stack.headers, UDPDK_ADDRESSES)[end]


def poller_mode(process: Process) -> str:
    found = re.search(r"the poller is a ([a-z ]+):", process.stderr)
    return found[1] if found else "-"


def stop(server: Process, is_left_to_kernel: bool = False) -> dict[str, Any]:
    """Refuses a figure that udpdk, without being meant to, has left to the kernel."""
    if ("through the kernel" in server.stderr) != is_left_to_kernel:
        raise RuntimeError(f"{' '.join(server.command)} took the wrong path:\n{server.stderr}")
    return server.interrupt()


class Testbed:
    """Two hosts and a veth pair; or, without namespaces, this host's loopback."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="udpdk-bench-")
        self.folder = Path(self._folder.name)
        self.cores = sorted(os.sched_getaffinity(0))[-2:]
        self.hosts = [] if LAB == "none" else [Host(), Host()]
        if self.hosts:
            self.hosts[CLIENT].connect(self.hosts[SERVER])
        for host, address in zip(self.hosts, KERNEL_ADDRESSES, strict=False):
            host.ip(f"address add {address}/24 dev eth0")

    def __enter__(self) -> Testbed:
        return self

    def __exit__(self, *_: object) -> None:
        for host in self.hosts:
            host.close()
        self._folder.cleanup()

    def start(self, end: int, command: list[str]) -> Process:
        pin = ["taskset", "-c", str(self.cores[end % len(self.cores)])]
        return Process([*pin, *command], self.hosts[end] if self.hosts else None)

    def config(self, end: int, device: str, more: str = "") -> Path:
        """`more` continues [port0]."""
        config = self.folder / f"end{end}.ini"
        config.write_text(
            f"[port0]\ndevice = {device}\nip_addr = {UDPDK_ADDRESSES[end]}/24\n{more}\n"
        )
        return config

    def null_config(self, queues: int, more: str = "") -> Path:
        next_hop = "[port0_dst]\nmac_addr = 02:00:00:00:00:02"
        return self.config(CLIENT, NULL_DEVICE, f"queues = {queues}\n{next_hop}\n{more}")

    def config_for(self, stack: Stack, end: int, more: str = "") -> Path:
        if stack.variant == "null":
            return self.null_config(stack.threads)
        if stack.variant == "shared":
            config = self.folder / f"end{end}.ini"
            config.write_text(f"[port0]\ndevice = xdp:eth0\n{more}\n")
            return config
        target = self.folder / "memif" if stack.variant == "memif" else "eth0"
        headers = {
            "ipv6": f"ip6_addr = {IPV6_ADDRESSES[end]}",
            "vlan": "vlan = 100",
            "vxlan": f"[vxlan0]\nvni = 42\nremote = {UDPDK_ADDRESSES[1 - end]}\n"
            f"ip_addr = {OVERLAY_ADDRESSES[end]}/24",
        }.get(stack.headers, "")
        mac = f"mac_addr = 02:00:00:00:00:0{end + 1}" if stack.own_mac else ""
        name = f"[dpdk]\nname = end{end}" if stack.is_client else ""
        return self.config(end, f"{stack.variant}:{target}", f"{mac}\n{headers}\n{more}\n{name}")

    def _stack_options(self, stack: Stack, end: int) -> list[str]:
        if stack.kind == "kernel":
            peer = KERNEL_ADDRESSES[SERVER] if self.hosts else "127.0.0.1"
            where = ["--peer" if end == CLIENT else "--bind", peer]
            spin = ["--spin"] if stack.variant == "spinning" else []
            return ["--kernel", *where, *spin, *stack.options]
        peer = KERNEL_ADDRESSES[SERVER] if stack.variant == "shared" else address_of(stack, SERVER)
        where = {
            "ipv6": ["--peer", UDPDK_ADDRESSES[SERVER], "--ipv6", peer],
            "pktinfo": ["--peer", peer, "--pktinfo", address_of(stack, end)],
        }.get(stack.headers, ["--peer", peer])
        return ["-c", str(self.config_for(stack, end)), *where, *stack.options]

    def _app(self, stack: Stack, end: int, name: str, *options: object) -> Process:
        words = [*self._stack_options(stack, end), "--json", *map(str, options)]
        path = str(BUILD / "bench/udpdk-flood") if stack.gso or stack.headers else program(name)
        return self.start(end, [path, *words])

    @contextmanager
    def _pair(
        self, stack: Stack, name: str, server_options: str, *client_options: object
    ) -> Iterator[tuple[Process, Process]]:
        with self._app(stack, SERVER, name, "-f", *server_options.split()) as server:
            server.wait_for_text("listening")
            with self._app(stack, CLIENT, name, *client_options) as client:
                yield client, server

    def _floor_end(self, stack: Stack, end: int, *words: object) -> Process:
        role = "client" if end == CLIENT else "server"
        device = {
            "xdp": "net_af_xdp0,iface=eth0,busy_budget=0",
            "packet": "net_af_packet0,iface=eth0",
            "memif": f"net_memif0,role={role},socket={self.folder}/floor,socket-abstract=no",
        }[stack.variant]
        core = self.cores[end % len(self.cores)]
        eal = f"--lcores=0@{core} --in-memory --no-pci --no-telemetry --vdev={device}".split()
        return self.start(end, [str(BUILD / "bench/udpdk-floor"), *eal, "--", *map(str, words)])

    def _floor(
        self, stack: Stack, server_side: str, seconds: float, *client_words: object
    ) -> dict[str, Any]:
        with self._floor_end(stack, SERVER, server_side) as server:
            server.wait_for_text("listening")
            with self._floor_end(stack, CLIENT, *client_words) as client:
                client.wait_for_text("listening")
                time.sleep(seconds + 0.2)  # rather than disturb it by looking
                client.wait_for_text("done")
                server.popen.send_signal(signal.SIGINT)
                server.wait_for_text("done")
                client.interrupt()
                server.interrupt()
                return client.json_lines()[0] | server.json_lines()[0]

    def round_trips(
        self, stack: Stack, count: int, delay_us: int = 0, log: Path | None = None
    ) -> dict[str, Any]:
        """udpdk-pingpong's result, and the poller's mode."""
        if stack.kind == "floor":
            return self._floor(stack, "pong", 0.3, "ping", count, *([log] if log else []))
        options = ["-f", "ping", "-n", count, "-d", delay_us, "-w", 2 if delay_us else 1000]
        options += ["-l", log] if log else []
        with self._pair(stack, "pingpong", "pong", *options) as (client, server):
            client.popen.wait()  # with a timeout, Python would poll
            server.interrupt()
            return client.finish() | {"poller": poller_mode(client)}

    def _sockperf(self, stack: Stack, end: int, core: int, *words: str) -> Process:
        run = [program("run"), "-i", "eth0", "--"] if stack.kind == "udpdk" else []
        command = [*run, "sockperf", *words, "-i", KERNEL_ADDRESSES[SERVER]]
        return Process(["taskset", "-c", str(core), *command], self.hosts[end])

    def sockperf_round_trip_us(self, stack: Stack, on_one_core: bool = False) -> float:
        """Debian's sockperf at both ends, on the kernel's own addresses."""
        cores = self.cores[:1] if on_one_core else self.cores[:2]
        with self._sockperf(stack, SERVER, cores[-1], "server") as server:
            wait_for(lambda: self.hosts[SERVER].run("ss", "-Hlnu"), "sockperf to listen")
            options = ["--full-rtt", "--msg-size=22", "--pre-warmup-wait=1", "--time=1"]
            with self._sockperf(stack, CLIENT, cores[0], "ping-pong", *options) as client:
                client.popen.wait()
                client.finish()
                found = re.search(r"percentile 50.000 =\s*([\d.]+)", client.stdout)
                if not found:
                    raise RuntimeError(f"sockperf has no result:\n{client.stdout}")
            stop(server)
        return float(found[1])

    def passed_on_ns(self) -> dict[str, Any]:
        """What the preload adds to each of several calls."""
        command = [program("run"), "-i", "eth0", "--", str(BUILD / "bench/udpdk-passed-on")]
        with self.start(CLIENT, command) as process:
            process.popen.wait()
            return process.finish()

    def sent_mpps(self, stack: Stack, seconds: float) -> float:
        """By a sender that has both cores, and no peer."""
        cores = ["taskset", "-c", ",".join(map(str, self.cores))]
        options = [*self._stack_options(stack, CLIENT), "--json", "-f", "send", "-t", str(seconds)]
        with Process([*cores, program("pktgen"), *options], self.hosts[CLIENT]) as sender:
            sender.popen.wait()
            return float(sender.finish()["mpps"])

    def _busy_cores(self, seconds: float) -> float:
        """During the middle of a flood that has just begun."""
        time.sleep(0.2 * seconds)
        started, idle = time.monotonic(), idle_seconds(self.cores)
        time.sleep(0.7 * seconds)
        return len(self.cores) - (idle_seconds(self.cores) - idle) / (time.monotonic() - started)

    def flood(self, stack: Stack, seconds: float, size: int = SMALLEST) -> Flood:
        """What the receiver gets from a sender that goes as fast as it can. `size`: the payload."""
        if stack.kind == "floor":
            words = ["send", seconds, size + FRAME_OVERHEAD]
            return Flood(self._floor(stack, "recv", seconds, *words)["mpps"], len(self.cores))
        options = ["-f", "send", "-t", seconds, "-s", size]
        with self._pair(stack, "pktgen", f"recv -s {size}", *options) as (client, server):
            if stack.kind == "udpdk":
                client.wait_for_text("joined" if stack.is_client else "the poller is")
            busy_cores = self._busy_cores(seconds)
            client.popen.wait()
            client.finish()
            return Flood(server.interrupt()["mpps"], busy_cores)

    def delivered_mpps(self, stack: Stack, seconds: float, size: int = SMALLEST) -> float:
        return self.flood(stack, seconds, size).mpps

    def tcp_gbps(self, beside: Stack, is_inward: bool) -> float:
        """One stream of the kernel's. Unless `beside` is the kernel, the server has it running."""
        with ExitStack() as running:
            if beside.kind == "udpdk":
                pong = running.enter_context(self._app(beside, SERVER, "pingpong", "-f", "pong"))
                running.callback(pong.wait_for_text("listening").interrupt)
            server = self.start(SERVER, ["iperf3", "--server", "--one-off", "--forceflush"])
            running.enter_context(server).wait_for_text("listening")
            options = ["--json", "--time=1", *([] if is_inward else ["--reverse"])]
            with self.start(CLIENT, ["iperf3", "-c", KERNEL_ADDRESSES[SERVER], *options]) as client:
                client.popen.wait()
                received = json.loads(client.stdout)["end"]["sum_received"]
        return float(received["bits_per_second"]) / 1e9

    def footprint(self, stack: Stack, seconds: float) -> Footprint:
        """Of a pong that has served a peer and now waits: all its processes and threads."""
        started = time.monotonic()
        with self._app(stack, SERVER, "pingpong", "-f", "pong") as server:
            server.wait_for_text("listening")
            start_seconds = time.monotonic() - started
            options = ["-f", "ping", "-w", 1, "-d", 60_000_000]
            with self._app(stack, CLIENT, "pingpong", *options) as client:
                client.wait_for_text("joined" if stack.is_client else "the poller is")
                time.sleep(SETTLING_SECONDS)
                pids = family(server.pid)
                before = cpu_seconds(pids)
                time.sleep(seconds)
                idle = 100 * (cpu_seconds(pids) - before) / seconds
                memory = megabytes(server.pid)
                client.popen.send_signal(signal.SIGINT)
                client.popen.wait()
            server.interrupt()
        return Footprint(start_seconds, idle, memory)
