"""The flow key of every packet in some public captures, against tshark's reading of it."""

import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from world import ROOT, output_of

from bench.lab import BUILD

CAPTURES = Path(os.environ.get("UDPDK_CAPTURES", ROOT.parent / "shared/captures"))


def level_of(protocol, fields):
    if protocol == "ip":
        names = "ip.src", "ip.dst", "ip.proto", "ip.dsfield.dscp"
    else:
        names = "ipv6.src", "ipv6.dst", "ipv6.fraghdr.nxt", "ipv6.tclass.dscp"
        fields.setdefault(names[2], fields.get("ipv6.hopopts.nxt", fields["ipv6.nxt"]))
    source, destination, *numbers = (fields[name] for name in names)
    return [source, destination, *map(int, numbers), None, None]


def key_of(packet):
    key = dict.fromkeys(("outer", "inner", "vni", "teid", "gtp_type", "qfi")) | {"vlan": 0}
    level = None
    for layer in packet.findall("proto"):
        name = layer.get("name")
        fields = {
            field.get("name"): field.get("show") for field in reversed([*layer.iter("field")])
        }
        if name in ("ip", "ipv6"):
            which = "inner" if level else "outer"
            level = key[which] = level_of(name, fields)
        elif name in ("udp", "tcp", "sctp") and f"{name}.srcport" in fields:
            level[4:] = int(fields[f"{name}.srcport"]), int(fields[f"{name}.dstport"])
        elif name in ("vxlan", "geneve") and key["vni"] is None:
            key["vni"] = int(fields[f"{name}.vni"], 0)
        elif name == "vlan" and not level:
            key["vlan"] = int(fields["vlan.id"])
        elif name == "gtp" and 2152 in level[4:] and "gtp.teid" in fields:  # not GTP-C
            qfi = fields.get("gtp.ext_hdr.pdu_ses_con.qos_flow_id")
            key |= {"teid": int(fields["gtp.teid"], 0), "gtp_type": int(fields["gtp.message"], 0)}
            key["qfi"] = qfi and int(qfi)
    return key


def test_every_packet_is_read_as_tshark_reads_it(tmp_path):
    paths = sorted(CAPTURES.glob("*.pcap"))
    if not paths or not shutil.which("tshark"):
        pytest.skip(f"optional: needs tshark, and captures in {CAPTURES}")
    tunnels = 0
    for path in paths:
        whole = "-o", "ip.defragment:false", "-o", "ipv6.defragment:false"
        theirs = ElementTree.fromstring(output_of("tshark", "-n", "-r", path, "-Tpdml", *whole))
        plain = tmp_path / path.name  # libpcap stops at a pcapng file's second, unlike interface
        output_of("editcap", "-F", "pcap", path, plain)
        ours = output_of(BUILD / "tests/flow_keys", plain).splitlines()
        for number, (packet, line) in enumerate(zip(theirs.iter("packet"), ours, strict=True), 1):
            assert json.loads(line) == key_of(packet), f"{path.name}, packet {number}"
            tunnels += json.loads(line)["inner"] is not None
    assert tunnels > 0
