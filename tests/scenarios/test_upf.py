"""udpdk-upf's packets, between Scapy and Linux."""

import socket
import time

import pytest
from frames import OURS, PEERS
from mobile import (
    ACCEPTED,
    DN,
    DN6,
    UE,
    UE6,
    Core,
    Recording,
    add_data_network,
    cause,
    counters,
    every,
    far,
    one,
    pdr,
    ping,
    plain_rules,
    qer,
    raw,
    start_core,
    start_upf,
    tunnel,
    ue,
    urr,
)
from scapy.contrib import pfcp as p
from scapy.contrib.gtp import GTP_U_Header, GTPEchoRequest, GTPPDUSessionContainer
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest, IPv6
from scapy.layers.l2 import Ether
from scapy.layers.vxlan import VXLAN
from world import inside

from bench.lab import wait_for


def test_a_sessions_whole_life(world, device):
    recording = Recording(world)
    core = start_core(world, device, app="n6 = port1")
    heartbeat = core.ask(p.PFCPHeartbeatRequest, p.IE_RecoveryTimeStamp())
    association = core.associate()
    assert one(association, p.IE_UPFunctionFeatures).FTUP
    assert one(association, p.IE_RecoveryTimeStamp) == one(heartbeat, p.IE_RecoveryTimeStamp)

    links = p.IE_QER_Id(id=1), p.IE_URR_Id(id=5)
    answer = core.exchange(
        core.establishment(
            pdr(1, 1, p.IE_FTEID(CH=1, V4=1), ue(), more=links),
            pdr(2, 2, ue(), source="Core", more=links),
            far(1),
            far(2, BUFF=1, NOCP=1),
            qer(1, p.IE_QFI(QFI=9)),
            urr(5),
        )
    )
    seid, chosen = one(answer, p.IE_FSEID).seid, one(one(answer, p.IE_CreatedPDR), p.IE_FTEID)
    assert chosen.ipv4 == OURS

    for sequence in 1, 2, 3:
        core.send_up(chosen.TEID, ping(sequence=sequence), qfi=9)
    report = core.request(56)
    assert (report.seid, one(one(report, p.IE_DownlinkDataReport), p.IE_PDR_Id).id) == (77, 2)
    assert core.request(56) == report  # since it had no answer
    response = p.PFCPSessionReportResponse(IE_list=[p.IE_Cause(cause=ACCEPTED)])
    core.n4.sendto(bytes(p.PFCP(seid=seid, seq=report.seq) / response), (OURS, 8805))
    core.await_counters(buffered=3, pfcp_notified=1)

    core.modify(seid, far(2, 101, update=True))
    replies = [core.downlink() for _ in range(3)]
    assert [(r.teid, r[GTPPDUSessionContainer].QFI, r[ICMP].seq) for r in replies] == [
        (101, 9, n) for n in (1, 2, 3)
    ]

    core.modify(seid, far(2, 202, update=True))
    marker = core.downlink()
    assert (marker.gtp_type, marker.teid) == (254, 101)
    core.assert_pings(chosen.TEID, 202)

    usage = one(core.ask(p.PFCPSessionDeletionRequest, seid=seid), p.IE_UsageReport_SDR)
    volume = one(usage, p.IE_VolumeMeasurement)
    assert (one(usage, p.IE_URR_Id).id, one(usage, p.IE_UsageReportTrigger).TERMR) == (5, 1)
    assert (volume.uplink, volume.downlink, volume.total) == (
        4 * len(ping()),
        4 * len(ping()),
        8 * len(ping()),
    )

    core.send_up(chosen.TEID, ping())
    error = core.downlink()
    assert (error.gtp_type, error.IE_list[0].TEIDI, error.IE_list[1].ipv4_address) == (
        26,
        chosen.TEID,
        OURS,
    )
    core.n3.sendto(bytes(GTP_U_Header(gtp_type=1, S=1, seq=513) / GTPEchoRequest()), (OURS, 2152))
    echo = core.downlink()
    assert (echo.gtp_type, echo.seq, echo.IE_list[0].restart_counter) == (2, 513, 0)
    assert cause(core.ask(p.PFCPAssociationReleaseRequest, core.node)) == ACCEPTED
    recording.stop()
    recording.assert_sound({2, 6, 10, 51, 53, 55, 56}, {2, 26, 254, 255})


def has_right_checksum(packet, layer):
    afresh = IP(bytes(packet))
    del afresh[layer].chksum
    return IP(bytes(afresh))[layer].chksum == packet[layer].chksum


def test_linuxs_udp_tcp_and_fragments_pass_unharmed(world, device):
    core = start_core(world, device)
    core.associate()
    core.establish(*plain_rules())
    server = world.socket(DN, 53, core.network)
    for piece in fragment(IP(src=UE, dst=DN, id=0) / UDP(sport=9, dport=53) / bytes(3000), 1400):
        core.send_up(1, piece)
    assert server.recvfrom(65536) == (bytes(3000), (UE, 9))
    for size in 33, 1472:  # the second does not fit N3's MTU in its tunnel
        server.sendto(b"x" * size, (UE, 9))
        packet = core.downlink()[IP]
        assert len(packet) == 28 + size
        assert has_right_checksum(packet, UDP)
    with inside(core.network), socket.create_server((DN, 80)):
        core.send_up(1, IP(src=UE, dst=DN) / TCP(dport=80, flags="S"))
        packet = core.downlink()[IP]
    assert packet[TCP].flags == "SA"
    assert has_right_checksum(packet, TCP)


def test_a_ue_with_both_families(world, device):
    core = start_core(world, device)
    core.associate()
    core.establish(
        *plain_rules(address=p.IE_UE_IP_Address(V4=1, V6=1, ipv4=UE, ipv6="2001:db8:60:1::1"))
    )
    core.send_up(1, IPv6(src="2001:db8:60:2::7", dst=DN6) / ICMPv6EchoRequest(seq=4))
    core.send_up(1, IPv6(src=UE6, dst=DN6) / ICMPv6EchoRequest(seq=5))
    reply = core.downlink()
    assert (reply.teid, reply[IPv6].dst, reply[ICMPv6EchoReply].seq) == (101, UE6, 5)
    core.assert_pings()
    core.await_counters(drop_spoofed=1)


def test_n3_over_vxlan_and_n6_on_the_same_port(world, device):
    world.peer.ip(f"link add vx0 up type vxlan id 42 remote {OURS} dstport 4789")
    world.peer.ip("address add 172.16.0.2/24 dev vx0")
    world.peer.ip(f"address add {DN}/32 dev lo")
    world.peer.ip(f"route add 10.60.0.0/16 via {OURS}")
    overlay = f"gateway = {PEERS}\n[vxlan0]\nvni = 42\nremote = {PEERS}\nip_addr = 172.16.0.1/24"
    core = Core(
        world, start_upf(world, device, overlay, n4="172.16.0.1"), "172.16.0.1", "172.16.0.2"
    )
    core.associate()
    core.establish(*plain_rules()[:3], far(2, 101, core.peer))
    core.assert_pings()
    assert core.upf.stats()["interfaces"][1]["vxlan"]["tx_packets"] >= 3
    core.send_up(1, IP(src=UE, dst=PEERS) / UDP(dport=4789))
    core.await_counters(drop_forbidden=1)


def sdf(text):
    return p.IE_SDF_Filter(FD=1, flow_description=text)


def test_the_matching_pdr_with_the_lowest_precedence_wins(world):
    core = start_core(world)
    core.associate()
    dns = sdf("permit out 17 from 198.51.100.0/24 50-53 to assigned")
    seid = core.establish(
        pdr(1, 1, tunnel(1), ue(), precedence=30),
        pdr(2, 2, tunnel(1), ue(), p.IE_QFI(QFI=5), precedence=10),
        pdr(3, 3, tunnel(1), ue(), sdf("permit out 6 from any to any"), dns, precedence=20),
        pdr(4, 4, ue(), source="Core", precedence=2),
        pdr(5, 5, ue(), dns, source="Core", precedence=1),
        *(far(number, 100 + number) for number in range(1, 6)),
    )

    def tunnel_of(port, qfi=None, to=DN):
        core.send_up(1, IP(src=UE, dst=to) / UDP(sport=53, dport=port), qfi)
        return core.downlink().teid

    tunnels = [
        tunnel_of(54),
        tunnel_of(53),
        tunnel_of(53, to="198.51.101.2"),
        tunnel_of(53, 5),
        tunnel_of(50, 6),
    ]
    assert tunnels == [101, 103, 101, 102, 103]
    for port, teid in (53, 105), (54, 104):
        world.socket(DN, port, core.network).sendto(b"", (UE, 53))
        assert core.downlink().teid == teid
    core.modify(seid, p.IE_UpdatePDR(IE_list=[p.IE_PDR_Id(id=1), p.IE_Precedence(precedence=15)]))
    assert [tunnel_of(53), tunnel_of(53, 5)] == [101, 102]
    core.modify(seid, p.IE_RemovePDR(IE_list=[p.IE_PDR_Id(id=1)]))
    core.send_up(1, ping())
    core.await_counters(drop_no_rule=1, end_markers=0)


def test_gates_actions_and_the_maximum_rate(world):
    core = start_core(world)
    core.associate()
    seid = core.establish(*plain_rules(more=[p.IE_QER_Id(id=1)]), qer(1, ul="CLOSED"))
    core.send_up(1, ping())
    core.await_counters(drop_gate=1, uplink=0)
    core.modify(seid, qer(1, kind=p.IE_UpdateQER, dl="CLOSED"))
    core.send_up(1, ping())
    core.await_counters(drop_gate=2, uplink=1)
    core.modify(seid, qer(1, kind=p.IE_UpdateQER), far(2, update=True, DROP=1))
    core.send_up(1, ping())
    core.await_counters(drop_far=1, uplink=2)

    core.modify(
        seid, qer(1, p.IE_MBR(ul=400, dl=0), raw(157, b"\0\0\1\xf4"), kind=p.IE_UpdateQER)
    )  # 50 of these a second
    world.socket(DN, 9, core.network)
    packet, began = bytes(IP(src=UE, dst=DN) / UDP(dport=9) / bytes(972)), time.monotonic()
    for _ in range(100):
        core.send_up(1, packet)
    core.send_up(1, b"no IP")
    core.await_counters(drop_ip_malformed=1)
    found = counters(core.upf)
    assert 5 <= found["uplink"] - 2 <= 6 + 50 * (time.monotonic() - began)
    assert found["uplink"] - 2 + found["drop_rate"] == 100


def test_a_buffer_is_bounded_and_can_be_emptied(world):
    core = start_core(world)
    core.associate()
    seid = core.establish(*plain_rules()[:3], far(2, BUFF=1))
    server = world.socket(DN, 9, core.network)
    core.send_up(1, IP(src=UE, dst=DN) / UDP(dport=9))
    server.recv(1)
    for sent in range(100, 400, 100):
        for _ in range(100):
            server.sendto(b"early", (UE, 9))
        core.await_counters(buffered=min(sent, 256), drop_buffer=max(sent - 256, 0))
    core.modify(seid, far(2, 101, update=True), p.IE_PFCPSMReqFlags(DROBU=1))
    core.assert_pings()
    core.await_counters(drop_buffer=300, downlink=1)


@pytest.mark.parametrize("workers", [1, 2])
def test_what_must_not_pass_is_counted(world, workers):
    core = start_core(world, app=f"workers = {workers}")
    core.associate()
    core.establish(*plain_rules())
    core.establish(*plain_rules(2, ue("10.60.0.2")))
    core.send_up(1, ping("10.60.0.2"))
    heartbeat = core.message(p.PFCPHeartbeatRequest, p.IE_RecoveryTimeStamp())
    for destination in OURS, "127.0.0.1", "224.0.0.1", "255.255.255.255":
        core.send_up(1, IP(src=UE, dst=destination) / UDP(dport=8805) / heartbeat)
    for broken in bytes(ping())[:-1], IP(src=UE, dst=DN, chksum=1), b"":
        core.send_up(1, broken)
    core.n3.sendto(b"\x30\xff\0\x09\0\0\0\1", (OURS, 2152))
    core.n3.sendto(bytes(GTP_U_Header(gtp_type=254, teid=1)), (OURS, 2152))
    world.socket(DN, 9, core.network).sendto(b"", ("10.60.0.3", 9))
    core.assert_pings(2, 102, "10.60.0.2")
    core.await_counters(
        drop_spoofed=1,
        drop_forbidden=4,
        drop_ip_malformed=3,
        drop_gtpu_malformed=1,
        drop_gtpu_ignored=1,
        drop_unknown_ue=1,
        pfcp_accepted=3,
        downlink=1,
    )


def test_usage_is_reported_when_it_is_asked_for_or_its_rule_goes(world):
    core = start_core(world)
    core.associate()
    seid = core.establish(*plain_rules(more=[p.IE_URR_Id(id=1), p.IE_URR_Id(id=2)]), urr(1), urr(2))

    def usage(*elements):
        reports = every(core.modify(seid, *elements), p.IE_UsageReport_SMR)
        return [
            (
                one(r, p.IE_URR_Id).id,
                one(r, p.IE_UR_SEQN).number,
                one(r, p.IE_VolumeMeasurement).uplink // len(ping()),
            )
            for r in reports
        ]

    core.assert_pings()
    assert usage(p.IE_QueryURR(IE_list=[p.IE_URR_Id(id=1)])) == [(1, 0, 1)]
    core.assert_pings()
    assert usage(p.IE_RemoveURR(IE_list=[p.IE_URR_Id(id=2)])) == [(2, 0, 2)]
    core.assert_pings()
    assert usage(p.IE_PFCPSMReqFlags(QUARR=1)) == [(1, 1, 2)]


def test_a_dedicated_flow_and_a_handover_as_open5gs_asks_for_them(world):
    core = start_core(world)
    core.associate()
    shared = p.IE_FTEID(CH=1, CHID=1, V4=1, choose_id=5)
    answer = core.exchange(core.establishment(pdr(1, 1, shared), *plain_rules()[1:]))
    seid, teid = one(answer, p.IE_FSEID).seid, one(one(answer, p.IE_CreatedPDR), p.IE_FTEID).TEID

    def both_ways(port, kind, *more):
        text = f"permit out 17 from any {port} to assigned"
        down = p.IE_SDF_Filter(FD=1, flow_description=text, BID=1, sdf_filter_id=8)
        up = p.IE_SDF_Filter(BID=1, sdf_filter_id=8)
        return pdr(3, 3, *more, up, precedence=1, kind=kind), pdr(
            4, 2, down, source="Core", precedence=1, kind=kind
        )

    def tunnel_of(packet, teid=teid):
        core.send_up(teid, packet)
        return core.downlink().teid

    core.modify(seid, *both_ways(5060, p.IE_CreatePDR, shared), far(3, 103))
    calls = [IP(src=UE, dst=DN) / UDP(dport=port) for port in (5060, 5061)]
    assert [tunnel_of(call) for call in calls] == [103, 101]  # the second is Linux's refusal
    core.modify(seid, *both_ways(5061, p.IE_UpdatePDR))
    assert [tunnel_of(call) for call in calls] == [101, 103]

    core.modify(seid, pdr(5, 5, tunnel(55)), far(5, 105))
    core.send_up(55, ping(DN, destination="10.60.0.2"))
    assert tunnel_of(ping(DN, destination=UE), 55) == 105
    nowhere = p.IE_UpdateForwardingParameters(
        IE_list=[p.IE_DestinationInterface(interface="Access")]
    )
    core.modify(seid, p.IE_UpdateFAR(IE_list=[p.IE_FAR_Id(id=1), nowhere]))
    core.send_up(teid, ping())
    core.await_counters(drop_spoofed=1, drop_far=1, end_markers=0)


@pytest.mark.parametrize("key", ["", "n6 = port1"])
def test_only_its_smf_and_its_gnbs_side_reach_a_session(world, key):
    core = start_core(world, app=key)
    core.associate()
    deletion = core.message(p.PFCPSessionDeletionRequest, seid=core.establish(*plain_rules()))
    outsider = world.socket(DN, 8805, core.network)
    outsider.sendto(deletion, (OURS, 8805))
    outsider.sendto(bytes(GTP_U_Header(gtp_type=255, teid=1) / ping()), (OURS, 2152))
    world.peer.ip("address add 192.0.2.3/24 dev eth0")
    other_smf = world.socket("192.0.2.3", 8805)
    other_smf.sendto(deletion, (OURS, 8805))
    assert cause(p.PFCP(other_smf.recv(65536))) == 65
    core.await_counters(drop_from_n6=2, uplink=0, sessions=1)


def test_the_data_network_has_no_way_to_n4_through_the_kernel(world):
    network, keys = add_data_network(world)
    world.host.ip(f"address add {OURS}/24 dev eth0")
    n6 = f"[port1]\ndevice = packet:eth1\n{keys}"
    core = Core(world, start_upf(world, "xdp:eth0", n6, "n6 = port1", address=None))
    core.associate()
    core.establish(*plain_rules())
    outsider = world.socket(DN, 8805, network)
    outsider.sendto(core.message(p.PFCPAssociationReleaseRequest, core.node), (OURS, 8805))
    outsider.sendto(bytes(GTP_U_Header(gtp_type=255, teid=1) / ping()), (OURS, 2152))
    core.await_counters(drop_from_n6=2, uplink=0, sessions=1)


def test_the_data_network_has_no_way_to_n4_through_vxlan(world):
    network, keys = add_data_network(world)
    mac = "02:00:00:00:00:42"
    more = f"[port1]\ndevice = packet:eth1\n{keys}"
    more += f"[vxlan0]\nvni = 42\nremote = {PEERS}\nip_addr = 172.16.0.1/24\nmac_addr = {mac}"
    core = Core(world, start_upf(world, "packet:eth0", more, "n6 = port1"))
    core.associate()
    core.establish(*plain_rules())
    frame = VXLAN(flags=8, vni=42) / Ether(src="02:00:00:00:00:07", dst=mac)
    frame /= IP(src="172.16.0.9", dst=OURS) / UDP(dport=8805)
    frame /= core.message(p.PFCPAssociationReleaseRequest, core.node)
    for address in OURS, "198.51.100.1":
        world.socket(DN, 0, network).sendto(bytes(frame), (address, 4789))
    wait_for(lambda: core.upf.stats()["drops"]["vxlan_vni"] == 2, "both to be dropped")
    core.await_counters(sessions=1)
    world.socket().sendto(bytes(frame), (OURS, 4789))
    core.await_counters(pfcp_refused=1)  # it has arrived, though not from the SMF


def test_a_tunnel_that_is_not_known_yet(world):
    core = start_core(world)
    core.associate()
    core.establish(*plain_rules())
    core.establish(pdr(1, 1, tunnel(6), ue("172.16.0.1")), far(1, DROP=1))  # in no pool
    seid = core.establish(pdr(1, 1, tunnel(7), ue()), far(1, BUFF=1))  # for a handover
    core.send_up(7, ping(DN, destination=UE))
    core.send_up(7, ping(DN, destination="10.60.0.2"))
    core.await_counters(buffered=1, drop_spoofed=1)
    onto_n6 = core.ask(p.PFCPSessionModificationRequest, far(1, update=True), seid=seid)
    assert cause(onto_n6) == 73
    core.modify(seid, far(1, 707, update=True))
    assert core.downlink().teid == 707


def test_an_end_marker_when_two_tunnels_become_one(world):
    core = start_core(world)
    core.associate()
    second = pdr(3, 3, sdf("permit out 17 from any to assigned"), source="Core"), far(3, 303)
    core.modify(core.establish(*plain_rules(), *second), far(3, 101, update=True))
    marker = core.downlink()
    assert (marker.gtp_type, marker.teid) == (254, 303)


def test_a_filters_id_means_the_same_while_any_pdr_has_it(world):
    def named(number, protocol=None, **more):
        text = {"FD": 1, "flow_description": f"permit out {protocol} from any to assigned"}
        by_id = p.IE_SDF_Filter(BID=1, sdf_filter_id=5, **(text if protocol else {}))
        if number == 1:
            return pdr(1, 1, tunnel(1), ue(), by_id, **more)
        return pdr(number, 2, by_id, source="Core", **more)

    core = start_core(world)
    core.associate()
    seid = core.establish(named(1), named(2, 17), far(1), far(2, 101))
    core.modify(seid, named(1, 1, kind=p.IE_UpdatePDR))
    core.assert_pings()
    core.modify(seid, p.IE_RemovePDR(IE_list=[p.IE_PDR_Id(id=2)]))
    core.modify(seid, named(1, kind=p.IE_UpdatePDR))
    core.modify(seid, named(3))
    core.assert_pings()
    core.send_up(1, IP(src=UE, dst=DN) / UDP(dport=9))
    core.await_counters(drop_no_rule=1)
