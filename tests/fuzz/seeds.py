"""Writes each fuzz target's first inputs into a folder of its name, under the one given."""

import json
import re
import socket
import struct
import sys
from pathlib import Path

from frames import (
    OUR_MAC,
    OURS,
    OURS6,
    PEER_MAC,
    PEERS,
    PEERS6,
    arp_reply,
    arp_request,
    fragments,
    ipv4,
    tagged,
    udp,
)

ROOT = Path(__file__).parents[2]


def records(flags, *runs):
    return b"".join(struct.pack("!BH", flags, len(run)) + run for run in runs)


def in6(address):
    return socket.inet_pton(socket.AF_INET6, address)


def ipv6(next_header, payload, source=PEERS6, destination=OURS6):
    header = struct.pack("!IHBB", 6 << 28, len(payload), next_header, 64)
    return OUR_MAC + PEER_MAC + b"\x86\xdd" + header + in6(source) + in6(destination) + payload


def frames():
    datagram = udp(bytes(40), 7, 9)
    inner = bytearray(ipv4(datagram))
    inner[26:34], inner[40:42] = bytes([10, 0, 0, 2, 10, 0, 0, 1]), bytes(2)
    yield records(0, arp_request(PEERS, OURS), arp_reply(), ipv4(udp(b"", 7, 99)))
    yield records(0, ipv4(datagram, options=b"\x01\x07\x03\x04"), tagged(ipv4(datagram), 5))
    yield records(0, *fragments(datagram, 1, 44))
    yield records(34, arp_request("10.0.0.2", "10.0.0.1"), inner)
    yield records(1, ipv6(17, datagram), ipv6(60, b"\x11\0\1\4\0\0\0\0" + datagram))
    yield records(
        1,
        *(
            ipv6(44, struct.pack("!BxHI", 17, at | (at == 0), 1) + datagram[at : at + 24])
            for at in (0, 24)
        ),
    )
    for port in range(9, 13):
        yield records(4, *[ipv4(udp(bytes(20), 7, port))] * 3)


def icmp():
    quote = bytearray(ipv4(udp(bytes(8), 9, 7))[14:])
    quote[12:20] = quote[16:20] + quote[12:16]
    quote6 = ipv6(17, udp(bytes(8), 9, 7), OURS6, PEERS6)[14:]
    yield records(
        0, b"\x08" + bytes(15), b"\x03\x03" + bytes(6) + quote, b"\x03\x04\0\0\0\0\x04\0" + quote
    )
    yield records(
        1, b"\x80" + bytes(15), b"\x01\x04" + bytes(6) + quote6, b"\x02\0\0\0\0\0\x05\0" + quote6
    )
    yield records(
        1,
        b"\x87" + bytes(7) + in6(OURS6) + b"\1\1" + PEER_MAC,
        b"\x88\0\0\0\x60\0\0\0" + in6(PEERS6) + b"\2\1" + PEER_MAC,
    )
    yield records(2, b"\x11\x0a" + bytes(6), b"\x11\x0a\0\0\xef\1\1\1\0\0\0\1" + bytes(4))
    yield records(
        3, b"\x82" + bytes(23), b"\x82" + bytes(7) + in6("ff05::1") + b"\0\0\0\1" + bytes(16)
    )


def reassembly():
    fragment = struct.Struct("!BBHH").pack
    yield fragment(0xF0, 1, 0, 1480) + fragment(0xF4, 1, 0, 1480) + fragment(5, 1, 0, 100)
    yield fragment(1, 2, 16, 3) + fragment(0, 2, 0, 8) * 2 + fragment(2, 2, 8, 8)
    yield b"".join(fragment(0xF0, ident, 8, 8) for ident in range(200))


def config():
    for page in sorted(ROOT.glob("docs/*.md")):
        for block in re.findall(r"\n\n(    \[(?:.+\n|\n(?=    ))+)", page.read_text()):
            yield block.encode()
    text = '[port0]\r\nip_addr="192.0.2.1" # x\r\nmtu=576\r\n[port0_dst]\r\nmac_addr=2:0:0:0:0:1'
    yield text.encode("utf-16")
    yield b"[port0]\ndevice=xdp:a\n[dpdk]\neal_args=-v\nhugepages=off\n[poller]\nmode=thread"


def control():
    program = [
        [40, 0, 0, 12],
        [21, 0, 3, 2048],
        [177, 0, 0, 14],
        [72, 0, 0, 16],
        [52, 0, 0, 2],
        [2, 0, 0, 1],
        [6, 0, 0, 1],
    ]
    wish = {
        "port": 0,
        "count": 1,
        "snap_length": 9,
        "traffic": True,
        "drops": True,
        "filter": program,
    }
    yield from (
        b"stats\n",
        b"neigh\n",
        b'rules {"from": 1}\n',
        b'change {"command": "intent", "size": 1}\n',
        f"capture {json.dumps(wish)}\n".encode(),
    )


def tunnels():
    user = ipv6(0, b"\x11\0\1\4\0\0\0\0" + udp(b"data", 7, 9))[14:]
    extensions = bytes([0, 1, 0, 0xC0, 1, 0, 0, 0x85, 1, 0x10, 9, 0])
    gtpu = struct.pack("!BBHI", 0x36, 0xFF, len(extensions + user), 7) + extensions + user
    frame = ipv4(udp(gtpu, 2152, 2152))
    yield from (gtpu, tagged(frame, 5), ipv4(udp(b"\x08\0\0\0\0\0\5\0" + frame, 7, 4789)))
    yield ipv4(udp(b"\1\0\x65\x58\0\0\5\0" + bytes(4) + frame, 7, 6081))
    yield ipv4(b"\x20\0\x08\0\0\0\0\1" + frame[14:], protocol=47)


def policy():
    rule = b"vni=1 teid=0x10/0xf0 inner_src_ip=fd00::/8 dst_port=1-9 inner_proto=tcp dir=in slice=a"
    flows = b'[{"teid": 0x7, "lane": 1}, /* x */ {"src_ip": "10.0.0.0/8", "qfi": null},]'
    yield from (b"\0" + rule, b"\1teid=7", b"\2" + rule + b"\r\n# x\npriority=1 drop", b"\3count")
    yield from (b"\4b priority=1 guaranteed=1.5M max=1gbit", b"\5a", b"\x07192.0.2.3, 2001:db8::3")
    yield b'\6{"operation": "create", "slice": {"name": "a", "max": 1e6}, "flows": ' + flows + b"}"
    yield b'\6{"version": 1, "operation": "remove", "slice": {"name": "a"}}'


def pfcp():
    def ie(kind, *parts):
        return struct.pack("!HH", kind, len(b"".join(parts))) + b"".join(parts)

    def message(kind, seid, *elements):
        header = (b"" if seid is None else seid.to_bytes(8, "big")) + bytes([0, 0, 1, 0])
        return records(0, ie((0x20 | (seid is not None)) << 8 | kind, header, *elements))

    one, two = (number.to_bytes(4, "big") for number in (1, 2))
    node, address = ie(60, b"\0\xc0\0\2\2"), ie(93, b"\3\x0a\0\0\1\x20" + bytes(15))
    text = b"permit out 17 from 192.0.2.0/24 1-9 to assigned"
    sdf = ie(23, b"\1\0", struct.pack("!H", len(text)), text)
    links = ie(109, one), ie(81, one)
    up = ie(2, ie(20, b"\0"), ie(21, b"\1", one, one), address, sdf, ie(124, b"\x09"))
    chosen = ie(2, ie(20, b"\0"), ie(21, b"\x0d\1"))
    tunnel = ie(42, b"\0"), ie(84, b"\1\0", two, two)
    limits = [ie(kind, b"\1", bytes(7), b"\x20") for kind in (31, 73)]
    limits += [ie(kind, two) for kind in (32, 64, 71, 74, 181)]
    routed = ie(22, b"\3ims"), ie(93, b"\x30"), ie(153, b"10.9.0.0/16")
    rules = (
        ie(1, ie(56, b"\0\1"), ie(29, one), up, ie(95, b"\0"), ie(108, one), *links),
        ie(1, ie(56, b"\0\2"), ie(2, ie(20, b"\1")), ie(108, two), *links),
        ie(3, ie(108, one), ie(44, b"\2"), ie(4, *tunnel)),
        ie(3, ie(108, two), ie(44, b"\x0c")),
        ie(7, ie(109, one), ie(25, b"\0"), ie(26, b"\0", one, b"\0", two), ie(124, b"\x09")),
        ie(6, ie(81, one), ie(62, b"\3"), ie(37, b"\x1f\x83"), *limits),
        ie(1, ie(56, b"\0\3"), ie(2, ie(20, b"\1"), *routed), ie(108, two)),
        ie(85, ie(88, b"\1"), ie(46, b"\1"), ie(140, b"\2")),
    )
    start = message(5, None, node, ie(96, one)) + message(
        50, 0, node, ie(57, b"\2", bytes(8), one), *rules
    )
    start += records(1, ipv4(udp(b"data", 7, 9), source="10.0.0.1")[14:])
    yield (
        start
        + message(52, 1, ie(10, ie(108, two), ie(44, b"\2"), ie(11, *tunnel)), ie(77, ie(81, one)))
        + message(54, 1)
    )
    yield start + message(
        52,
        1,
        ie(9, ie(56, b"\0\1"), chosen),
        ie(17, ie(81, one)),
        ie(18, ie(109, one)),
        ie(49, b"\5"),
    )
    yield (
        start
        + message(52, 1, ie(15, ie(56, b"\0\1")), ie(16, ie(108, one)), rules[2])
        + message(57, 1)
        + message(9, None, node)
    )
    yield message(1, None, ie(96, one)) + message(5, None, ie(60, b"\2\3smf"), ie(96, one))


def peer_ring():
    writes, read = (b"\0\x05\x78\0", b"\0\0\x16\1", b"\0\xff\xff\0"), b"\1"
    yield b"\xff\xff" + b"".join(write + read for write in writes) * 9
    yield b"\x10\0" + b"".join(writes) + b"\2" + writes[0] + read
    yield b"\x10\0" + writes[0] + b"\3\1\0\x60\0\2\0" + b"\4\0\2\xff\xff" + read


def peer_handshake():
    word = 0x9E3779B97F4A7C15  # for inode 0
    marks = bytes(128 | (n & 1) << 5 | word >> 5 * (n % 8) & 31 for n in range(16))
    for kind in b"ca":
        yield b"\0\x28\1" + bytes([kind]) + b"\0\0\1\1\0\0" + b"\1" * 32 + b"\0\0" + marks


TARGETS = pfcp, frames, icmp, reassembly, config, control, tunnels, policy
for target in *TARGETS, peer_ring, peer_handshake:
    folder = Path(sys.argv[1], target.__name__)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target()):
        (folder / f"seed{number}").write_bytes(seed)
