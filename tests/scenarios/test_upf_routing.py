"""udpdk-upf as the UEs' router: where packets may go, N6's kinds, MTUs and IPv6."""

import json
import os
import random
import signal
import socket

import pytest
from frames import OURS, OURS6, PEERS, PEERS6
from mobile import (
    DN,
    DN6,
    POOLS,
    UE,
    UE6,
    Core,
    Recording,
    add_data_network,
    blame,
    far,
    one,
    pdr,
    ping,
    plain_rules,
    qer,
    raw,
    start_core,
    start_upf,
    ue,
)
from scapy.contrib import pfcp as p
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import (
    ICMPv6EchoReply,
    ICMPv6EchoRequest,
    ICMPv6PacketTooBig,
    IPv6,
    IPv6ExtHdrDestOpt,
)
from scapy.packet import Raw
from world import PATIENCE, add_address, inside, stop

from bench.lab import wait_for

BOTH = p.IE_UE_IP_Address(V4=1, V6=1, ipv4=UE, ipv6=UE6)
IPV6_ON = "net.ipv6.conf.all.disable_ipv6=0"


def is_sound(packet, layer):
    """Whether Scapy would make the same checksum."""
    field, afresh = "chksum" if layer in (ICMP, TCP) else "cksum", type(packet)(bytes(packet))
    delattr(afresh[layer], field)
    return bytes(afresh) == bytes(packet)


def test_ues_reach_each_other_and_ping_the_upf(world):
    core = start_core(world)
    core.associate()
    core.establish(*plain_rules(2, ue("10.60.0.2")))
    core.assert_pings(2, 102, "10.60.0.2")
    for address in "10.60.0.1", "198.51.100.1", OURS:
        core.send_up(2, ping("10.60.0.2", destination=address))
        reply = core.downlink()[IP]
        assert (reply.src, reply[ICMP].type, is_sound(reply, ICMP)) == (address, 0, True)

    core.establish(*plain_rules(address=BOTH))  # free5GC gives the first address to a UE
    core.send_up(2, request := ping("10.60.0.2", destination=UE))
    passed = core.downlink()
    assert (passed.teid, bytes(passed[IP])) == (101, bytes(request))
    core.send_up(1, IPv6(src=UE6, dst="2001:db8:60::1") / ICMPv6EchoRequest(data=b"odd"))
    assert is_sound(core.downlink()[IPv6], ICMPv6EchoReply)
    core.send_up(1, ping(destination="10.60.7.7"))
    core.send_up(1, ping(destination=PEERS))
    core.await_counters(drop_unknown_ue=1, drop_forbidden=1)


def test_framed_routes(world):
    core = start_core(world)
    core.associate()
    address = bytes(ue()) + bytes(raw(153, b"10.60.8.0/21 0.0.0.0 1"))
    seid = core.establish(*plain_rules(address=Raw(address)))
    inner = Raw(bytes(ue("10.60.0.2")) + bytes(raw(153, b"10.60.9.0/24")))
    core.establish(*plain_rules(2, inner))
    core.assert_pings(1, 101, "10.60.15.7")
    core.assert_pings(2, 102, "10.60.9.7")
    core.send_up(1, ping("10.60.16.7"))
    again = plain_rules(3, Raw(bytes(ue("10.60.0.3")) + bytes(raw(153, b"10.60.9.0/24"))))
    assert blame(core.exchange(core.establishment(*again))) == (73, 1)
    core.ask(p.PFCPSessionDeletionRequest, seid=seid)
    world.socket(DN, 9, core.network).sendto(b"", ("10.60.15.7", 9))
    core.await_counters(drop_spoofed=1, drop_unknown_ue=1)


def test_what_is_over_n6s_mtu_is_cut_or_answered(world, device):
    core = start_core(world, device, n6_mtu=1400)
    core.associate()
    core.establish(*plain_rules(address=BOTH))
    server = world.socket(DN, 9, core.network)
    payload = bytes(range(256)) * 5 + bytes(170)
    core.send_up(1, IP(src=UE, dst=DN) / UDP(dport=9) / payload)
    assert server.recv(65536) == payload

    core.send_up(1, large := IP(src=UE, dst=DN, flags="DF") / UDP(dport=9) / payload)
    error = core.downlink()[IP]
    assert (error.src, error[ICMP].type, error[ICMP].code) == ("198.51.100.1", 3, 4)
    assert (error[ICMP].nexthopmtu, bytes(error)[28:]) == (1400, bytes(large)[:548])
    assert is_sound(error, ICMP)
    core.send_up(1, IPv6(src=UE6, dst=DN6) / UDP(dport=9) / payload)
    error = core.downlink()[IPv6]
    assert (error[ICMPv6PacketTooBig].mtu, len(error)) == (1400, 1280)
    assert is_sound(error, ICMPv6PacketTooBig)
    core.await_counters(fragmented=1, drop_too_big=2, uplink=1)


def behind_the_peer(world):
    """The data network is beyond the link, whose gateway is the peer."""
    world.peer.ip(f"address add {DN}/32 dev lo")
    world.peer.ip(f"route add 10.60.0.0/16 via {OURS}")


def assert_closed(world, core):
    core.associate()
    core.establish(*plain_rules(address=BOTH))
    core.assert_pings()
    release = core.message(p.PFCPAssociationReleaseRequest, core.node)
    for address, port in (OURS, 8805), (PEERS, 27017), (DN, 8805), (DN, 2152):
        core.send_up(1, IP(src=UE, dst=address) / UDP(dport=port) / release)
    core.send_up(1, IPv6(src=UE6, dst=DN6) / IPv6ExtHdrDestOpt() / UDP(dport=8805))
    for port in 8805, 2152:
        world.socket(DN).sendto(release, (OURS, port))
    core.await_counters(drop_forbidden=5, drop_from_n6=2, sessions=1)
    core.upf.process.wait_for_text(f"dropped PFCP from {DN}: if that is an SMF, add it to `peers`")


def test_one_interface_for_everything_is_closed(world, device):
    behind_the_peer(world)
    assert_closed(world, Core(world, start_upf(world, device, f"gateway = {PEERS}")))


def test_peers_admits_a_distant_smf_and_frees_the_link(world):
    behind_the_peer(world)
    upf = start_upf(world, "packet:eth0", f"gateway = {PEERS}", f"peers = {DN}")
    core = Core(world, upf, peer=DN)
    core.associate()
    core.establish(*plain_rules()[:3], far(2, 101, DN))
    core.send_up(1, ping(destination=PEERS))
    assert core.downlink()[IP].src == PEERS


def test_what_has_no_route_is_not_counted_as_sent(world):
    core = Core(world, start_upf(world, "packet:eth0"))
    core.associate()
    core.establish(*plain_rules())
    core.send_up(1, ping())
    core.await_counters(drop_no_route=1, uplink=0)


def test_a_shared_interface_gets_a_tun_device_and_the_hosts_masquerade(world):
    world.peer.ip(f"address add {DN}/32 dev lo")
    world.host.ip(f"address add {OURS}/24 dev eth0")
    world.host.ip(f"route add default via {PEERS}")
    world.host.run("sysctl", "-q", "net.ipv4.ip_forward=1", IPV6_ON)
    chain = (
        "chain out { type nat hook postrouting priority 100; ip saddr 10.60.0.0/16 masquerade; }"
    )
    world.host.run("nft", f"table ip nat {{ {chain}; }}")
    core = Core(world, start_upf(world, "xdp:eth0", address=None))
    assert "10.60.0.0/16" in world.host.ip("route show dev upf0")
    core.upf.popen.send_signal(signal.SIGHUP)
    assert_closed(world, core)

    server = world.socket(DN, 9)
    core.send_up(1, IP(src=UE, dst=DN) / UDP(sport=7, dport=9) / b"out")
    assert server.recvfrom(99) == (b"out", (OURS, 7))
    world.host.ip("link set upf0 mtu 9000")
    world.socket(OURS, 9, world.host).sendto(payload := bytes(range(250)) * 20, (UE, 7))
    assert bytes(core.downlink()[UDP].payload) == payload
    assert core.sessions()[0]["ue"] == [UE, "2001:db8:60:1::/64"]  # by way of the daemon
    core.modify(1, qer(7, p.IE_GBR(ul=64, dl=64)), raw(9, p.IE_PDR_Id(id=1), p.IE_QER_Id(id=7)))
    assert "gbr-c0000201-1-7" in core.ctl("slice", "list")
    core.assert_pings()


def test_n3_and_n4_over_ipv6_behind_nat(world, device):
    recording = Recording(world)
    add_address(world.peer, f"{PEERS6}/64")
    _, keys = add_data_network(world)
    more = f"ip6_addr = {OURS6}/64\n[port1]\ndevice = {device.replace('eth0', 'eth1')}\n{keys}"
    outside = "203.0.113.9", "2001:db8:99::9"
    app = f"n3_addr = {OURS6}, {OURS}\nadvertise = {', '.join(outside)}"
    core = Core(world, start_upf(world, device, more, app, n4=OURS6), OURS6, PEERS6)
    assert one(core.associate(), p.IE_NodeId).ipv6 == outside[1]
    rules = pdr(1, 1, p.IE_FTEID(CH=1, V4=1, V6=1), ue()), *plain_rules()[1:3], far(2, 101, PEERS6)
    answer = core.exchange(core.establishment(*rules))
    chosen, f_seid = one(one(answer, p.IE_CreatedPDR), p.IE_FTEID), one(answer, p.IE_FSEID)
    assert (chosen.ipv4, chosen.ipv6, f_seid.ipv6) == (*outside, outside[1])
    core.assert_pings(chosen.TEID)

    old_gnb = world.socket(PEERS, 2152)
    core.modify(f_seid.seid, far(2, 202, PEERS, update=True))
    assert core.downlink().gtp_type == 254
    core.send_up(chosen.TEID, ping())
    assert old_gnb.recv(99)[4:8] == (202).to_bytes(4, "big")
    core.send_up(7, ping())
    assert core.downlink().IE_list[1].ipv6_address == outside[1]
    recording.stop()
    recording.assert_sound({6, 51}, {26, 254, 255}, "ipv6")


def test_a_tun_device_that_exists_keeps_its_address(world):
    world.host.run("sysctl", "-q", IPV6_ON)
    world.host.ip("tuntap add Ogstun mode tun")
    world.host.ip("address add 10.60.0.1/16 dev Ogstun")
    core = Core(world, start_upf(world, "packet:eth0", app="n6 = tun:Ogstun"))
    core.associate()
    core.establish(*plain_rules(address=ue("10.60.0.2")))
    server = world.socket("10.60.0.1", 53, world.host)
    core.send_up(1, IP(src="10.60.0.2", dst="10.60.0.1") / UDP(sport=9, dport=53) / b"query")
    server.sendto(b"answer", server.recvfrom(99)[1])
    assert bytes(core.downlink()[UDP].payload) == b"answer"
    assert "tx-checksumming: off" in world.host.run("ethtool", "-k", "Ogstun")  # for its next user


def test_the_pools_routes_return_when_the_tun_device_does(world):
    def routes():
        return [
            world.host.ip(f"{family} route show dev {device} proto boot") for family in ("-4", "-6")
        ]

    world.host.run("sysctl", "-q", IPV6_ON)
    start_upf(world, "packet:eth0", app="n6 = tun")
    device = "upf0"
    before = routes()
    assert [each.split()[0] for each in before] == POOLS.split(", ")
    world.host.ip("link set upf0 down")
    world.host.ip("link set upf0 up")
    wait_for(lambda: routes() == before, "the routes")
    world.host.ip("link set upf0 down")
    world.host.ip("link set upf0 name n6 up")
    device = "n6"
    wait_for(lambda: routes() == before, "the routes of the renamed device")
    world.host.ip("address add 10.61.0.1/16 dev n6")
    world.host.ip("-4 address flush dev n6")
    wait_for(lambda: routes() == before, "the routes after a flush")
    for value in 1, 0:
        world.host.run("sysctl", "-q", f"net.ipv6.conf.n6.disable_ipv6={value}")
    wait_for(lambda: routes() == before, "the routes after IPv6 was off")


def test_a_pool_that_the_tun_device_cannot_carry_stops_the_start(world):
    app = f"[app]\nn4_addr = {OURS}\nue_pool = {POOLS}\nn6 = tun"
    upf = world.app("upf", "", "packet:eth0", more=app)
    assert upf.popen.wait(PATIENCE) == 1
    upf.process.wait_for_text("cannot route 2001:db8:60::/48 to upf0, which has IPv6 off")


@pytest.mark.parametrize("server", [DN, DN6])
def test_tcp_crosses_the_tun_device_in_long_packets(world, server):
    def crossings():
        return json.loads(world.host.ip("-s -j link show upf0"))[0]["stats64"]["rx"]["packets"]

    def send_up(payload=b"", offset=1, **fields):
        ip = IPv6(src=UE6, dst=DN6) if server == DN6 else IP(src=UE, dst=DN, flags="DF")
        ip.id = offset // size
        core.send_up(1, ip / TCP(sport=7, dport=80, seq=offset, window=60000, **fields) / payload)

    size, count = 1001, 8
    data = random.Random(1).randbytes(size * count - 2)
    world.host.run("sysctl", "-q", IPV6_ON)
    world.host.ip(f"address add {server} dev lo")
    core = Core(world, start_upf(world, "packet:eth0", app="n6 = tun"))
    core.associate()
    core.establish(*plain_rules(address=BOTH))
    with inside(world.host):
        family = socket.AF_INET6 if server == DN6 else socket.AF_INET
        listener = world.stack.enter_context(socket.create_server((server, 80), family=family))
    listener.settimeout(PATIENCE)
    send_up(offset=0, flags="S", options=[("MSS", size)])
    first = (core.downlink()[TCP].seq + 1) % 2**32
    send_up(flags="A", ack=first)
    connection = world.stack.enter_context(listener.accept()[0])

    received = {}
    connection.sendall(data)
    while len(received) < count:
        packet = core.downlink()[IPv6 if server == DN6 else IP]
        assert is_sound(packet, TCP)
        if payload := bytes(packet[TCP].payload):
            received[(packet[TCP].seq - first) % 2**32] = payload
    assert received == {at: data[at : at + size] for at in range(0, len(data), size)}
    assert "tcp-segmentation-offload: on" in world.host.run("ethtool", "-k", "upf0")

    before = crossings()
    stop(core.upf.pid)  # so that they come as one burst
    for at, payload in sorted(received.items()):
        send_up(payload, 1 + at, flags="A", ack=(first + len(data)) % 2**32)
    os.kill(core.upf.pid, signal.SIGCONT)
    connection.settimeout(PATIENCE)
    assert connection.makefile("rb").read(len(data)) == data
    assert crossings() - before < count
