"""What a measurement runs on."""

from __future__ import annotations

from dataclasses import dataclass, replace

FRAME_OVERHEAD = 46  # the Ethernet, IPv4 and UDP headers, and the frame's checksum
HEADERS = ("ipv4", "ipv6", "vlan", "pktinfo", "vxlan")


@dataclass(frozen=True)
class Stack:
    """What carries the packets: "kernel", "floor" or "udpdk", and how."""

    kind: str
    variant: str  # blocking or spinning for the kernel; else xdp, packet, memif, same-host or null
    epoll: int = 0  # sockets in the set that udpdk-pingpong waits on
    own_mac: bool = False  # so that the kernel drops a packet: port's frames before it routes them
    is_client: bool = False  # of a daemon that has the same file
    # These two are bench/flood.c's.
    gso: int = 0  # datagrams a send
    headers: str = ""  # one of HEADERS
    # The rest are udpdk-pktgen's.
    batch: int = 0
    zero_copy: bool = False
    idle: int = 0
    threads: int = 0  # with as many queues

    def __str__(self) -> str:
        return f"{self.kind} {self.variant}"

    @property
    def _counts(self) -> dict[str, int]:
        names = "epoll", "gso", "batch", "idle", "threads"
        return {name: getattr(self, name) for name in names if getattr(self, name)}

    @property
    def options(self) -> list[str]:
        counts = [f"--{name}={count}" for name, count in self._counts.items()]
        return [*counts, *(["--zero-copy"] if self.zero_copy else [])]

    @property
    def manner(self) -> str:
        """A column's heading."""
        counts = ", ".join(f"{name} {count}" for name, count in self._counts.items())
        if self.is_client:
            return "client"
        if self.own_mac:
            return "own MAC"
        if self.gso:
            return f"{self.variant} GSO"
        if self.batch and not self.zero_copy:
            return f"{self.variant} mmsg"
        return "zero copy" if self.zero_copy else counts or self.headers or self.variant


def udpdk(device: str) -> Stack:
    return Stack("udpdk", device)


def floor(device: str) -> Stack:
    return Stack("floor", device)


def with_mmsg(stack: Stack) -> Stack:
    return replace(stack, batch=32)


def with_gso(stack: Stack) -> Stack:
    return replace(stack, gso=32)


KERNEL = Stack("kernel", "blocking")
SPINNING = Stack("kernel", "spinning")
XDP = udpdk("xdp")
PACKET = udpdk("packet")
MEMIF = udpdk("memif")
SAME_HOST = udpdk("same-host")
ZERO_COPY = Stack("udpdk", "memif", batch=32, zero_copy=True)
