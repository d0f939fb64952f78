"""Frames made and read by hand, with none of udpdk's code."""

import socket
import struct

IPV4, ARP, VLAN = 0x0800, 0x0806, 0x8100
OURS, PEERS = "192.0.2.1", "192.0.2.2"
OURS6, PEERS6 = "2001:db8::1", "2001:db8::2"
OUR_MAC, PEER_MAC = bytes.fromhex("020000000001"), bytes.fromhex("020000000002")


def checksum(data):
    total = int.from_bytes(data + b"\0" * (len(data) % 2), "big") % 0xFFFF
    return 0xFFFF - total


def udp(payload, source_port, port, source=PEERS):
    length = 8 + len(payload)
    pseudo = socket.inet_aton(source) + socket.inet_aton(OURS) + struct.pack("!HH", 17, length)
    header = struct.pack("!HHH", source_port, port, length)
    return header + struct.pack("!H", checksum(pseudo + header + payload)) + payload


def ipv4(payload, ident=1, offset=0, more=False, options=b"", source=PEERS, protocol=17):
    size = 20 + len(options)
    fields = (
        0x40 | size // 4,
        0,
        size + len(payload),
        ident,
        more << 13 | offset // 8,
        64,
        protocol,
    )
    start = struct.pack("!BBHHHBB", *fields)
    end = socket.inet_aton(source) + socket.inet_aton(OURS) + options
    header = start + struct.pack("!H", checksum(start + end)) + end
    return OUR_MAC + PEER_MAC + struct.pack("!H", IPV4) + header + payload


def echo_request(number, source):
    rest = struct.pack("!I", number) + bytes(32)
    message = b"\x08\0" + struct.pack("!H", checksum(b"\x08\0" + rest)) + rest
    return ipv4(message, source=source, protocol=1)


def fragments(datagram, ident, mtu):
    step = (mtu - 20) // 8 * 8
    return [
        ipv4(datagram[at : at + step], ident, at, at + step < len(datagram))
        for at in range(0, len(datagram), step)
    ]


def arp_reply():
    addresses = PEER_MAC + socket.inet_aton(PEERS) + OUR_MAC + socket.inet_aton(OURS)
    return OUR_MAC + PEER_MAC + struct.pack("!HHHBBH", ARP, 1, IPV4, 6, 4, 2) + addresses


def tagged(frame, vlan):
    return frame[:12] + struct.pack("!HH", VLAN, vlan) + frame[12:]


def arp_request(sender, target):
    addresses = PEER_MAC + socket.inet_aton(sender) + bytes(6) + socket.inet_aton(target)
    return b"\xff" * 6 + PEER_MAC + struct.pack("!HHHBBH", ARP, 1, IPV4, 6, 4, 1) + addresses
