"""Instructions for each datagram, as callgrind counts them in calls.c."""

from __future__ import annotations

import re
import socket
import struct
from pathlib import Path

from bench.lab import BUILD, Process
from bench.measure import CLIENT, SERVER, SMALLEST, UDPDK_ADDRESSES, Testbed
from bench.trials import Verdict

DATAGRAMS = 16384
MAC = "02:00:00:00:00:01"
FOR_VALGRIND = "[dpdk]\nhugepages = off"  # it cannot reserve the addresses for them

# As calls.c names them.
SENDING = ("sendto", "sendto-16-peers", "sendmmsg", "zero-copy-send")
RECEIVING = ("recvfrom", "recvmmsg", "zero-copy-receive")


def _checksum(data: bytes) -> bytes:
    return struct.pack("!H", 0xFFFF - int.from_bytes(data, "big") % 0xFFFF)


def _frame() -> bytes:
    """The smallest, from the server to the client's port 10001."""
    addresses = b"".join(socket.inet_aton(UDPDK_ADDRESSES[end]) for end in (SERVER, CLIENT))
    length = 8 + SMALLEST
    ip = struct.pack("!BBHHHBB", 0x45, 0, 20 + length, 0, 0x4000, 64, socket.IPPROTO_UDP)
    udp = struct.pack("!HHH", 10001, 10001, length)
    pseudo_header = addresses + struct.pack("!HH", socket.IPPROTO_UDP, length)
    ethernet = bytes.fromhex(MAC.replace(":", "") + "020000000002" + "0800")
    ip += _checksum(ip + addresses) + addresses
    return ethernet + ip + udp + _checksum(pseudo_header + udp) + bytes(SMALLEST)


def _endless_source(testbed: Testbed) -> Path:
    """The configuration of a device that has a full burst of that frame whenever it is asked."""
    frame, capture = _frame(), testbed.folder / "frame.pcap"
    file_header = struct.pack("=IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    capture.write_bytes(file_header + struct.pack("=IIII", 0, 0, len(frame), len(frame)) + frame)
    return testbed.config(
        CLIENT, f"net_pcap0,rx_pcap={capture},infinite_rx=1", f"mac_addr = {MAC}\n{FOR_VALGRIND}"
    )


def _total(profile: Path) -> int:
    found = re.search(r"^totals: (\d+)", profile.read_text(), re.MULTILINE)
    if not found or int(found[1]) == 0:
        raise RuntimeError(f"callgrind has counted nothing in {profile.name}")
    return int(found[1])


def _count(testbed: Testbed, config: Path, name: str) -> Verdict:
    profile = BUILD / "bench" / f"callgrind.{name}"
    valgrind = ["valgrind", "--tool=callgrind", "--fair-sched=yes", "--toggle-collect=counted"]
    valgrind += [f"--callgrind-out-file={profile}"]
    calls = [BUILD / "bench/udpdk-calls", config, name, DATAGRAMS]
    with Process([*valgrind, *map(str, calls)], testbed.hosts[CLIENT]) as process:
        process.finish(60)
    each = _total(profile) / DATAGRAMS
    print(f"{name:<18}{each:>9.2f}  {profile}", flush=True)
    return Verdict(f"instructions a datagram, {name}", each)


def instructions(testbed: Testbed, _wanted: int) -> list[Verdict]:
    print("\nInstructions a datagram, and the profile for callgrind_annotate", flush=True)
    return [
        *(_count(testbed, testbed.null_config(1, FOR_VALGRIND), name) for name in SENDING),
        *(_count(testbed, _endless_source(testbed), name) for name in RECEIVING),
    ]
