"""Faults that the scenarios and the soak inflict."""

import contextlib
import ctypes
import os
import signal
import socket
import struct
import time
from pathlib import Path

from frames import OURS, PEERS, arp_request, echo_request, ipv4, udp

from bench.lab import wait_for

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, ANY_CHILD_KIND = 17, 0x4206, 0x4207, 0x40000000


def forged(number):
    return socket.inet_ntoa(struct.pack("!I", 0xC000_1000 + number % 0xE000))  # in 192.0.0.0/16


FLOODS = {
    "fragments": lambda n, source: ipv4(
        bytes(1400), n % 200, n // 200 % 40 * 1408, True, source=source
    ),
    "arp": lambda n, source: arp_request(source, OURS),
    "icmp": lambda n, source: echo_request(n, source),
    "closed ports": lambda n, source: ipv4(
        udp(bytes(18), 9, 20000 + n % 999, source), source=source
    ),
}


def flood(kind, count, is_forged=False):
    return [FLOODS[kind](n, forged(n) if is_forged else PEERS) for n in range(count)]


def threads_of(pid):
    return [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()]


def is_stopped(pid):
    states = (Path(f"/proc/{tid}/stat").read_text().rpartition(")")[2] for tid in threads_of(pid))
    return all(state.split()[0] in "Tt" for state in states)


def holds_the_engine(poller):
    """Reads the first engine's lock: protocol.h, shared.h and lock.c have the layout."""
    shared = int(Path(f"/proc/{poller}/cmdline").read_bytes().split(b"\0")[3], 16)
    with open(f"/proc/{poller}/mem", "rb", buffering=0) as memory:
        (engine,) = struct.unpack("Q", os.pread(memory.fileno(), 8, shared + 72))
        return bool(os.pread(memory.fileno(), 1, engine)[0] & 2)


def ptrace(request, tid):
    ctypes.CDLL(None).ptrace(ctypes.c_long(request), ctypes.c_long(tid), None, None)


@contextlib.contextmanager
def held(poller, in_the_lock, threads=None):
    """Stopped as by a debugger, which no signal but SIGKILL undoes."""
    threads = threads or threads_of(poller)
    for attempt in range(10_000):
        for tid in threads:
            ptrace(PTRACE_SEIZE, tid)
            ptrace(PTRACE_INTERRUPT, tid)
            os.waitpid(tid, ANY_CHILD_KIND)
        if holds_the_engine(poller) == in_the_lock:
            break
        for tid in threads:
            ptrace(PTRACE_DETACH, tid)
        time.sleep(0.0001 * (1 + attempt % 50))
    else:
        raise TimeoutError("the poller was never there")
    try:
        yield
    finally:
        for tid in reversed(threads):
            ptrace(PTRACE_DETACH, tid)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(tid, ANY_CHILD_KIND)  # returns once a dead one has been let go


def stop(poller, in_the_lock):
    """By a signal."""

    def is_there():
        os.kill(poller, signal.SIGCONT)
        time.sleep(0.001)
        os.kill(poller, signal.SIGSTOP)
        wait_for(lambda: is_stopped(poller), "the poller to stop")
        return holds_the_engine(poller) == in_the_lock

    wait_for(is_there, "the poller to be there")


def await_next_poller(instance, lost):
    def next_poller():
        poller = instance.stats()["poller"]
        assert poller["mode"] == "process"
        return poller["pid"] != lost and poller["pid"]

    return wait_for(next_poller, "another poller")


def mapping_poller(owner, but):
    """A child that has begun to map the hugepages, for which it holds a lock of DPDK's."""
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(OSError):
            parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]
            if int(parent) == owner and pid != but:
                maps = Path(f"/proc/{pid}/maps").read_text()
                if "udpdk-poller" in maps and "map_" in maps:
                    return pid
    return None
