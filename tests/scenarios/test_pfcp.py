"""udpdk-upf's N4, and its file."""

import subprocess

import pytest
from frames import OURS, PEERS
from mobile import (
    ACCEPTED,
    DN,
    UE6,
    Core,
    Recording,
    blame,
    cause,
    every,
    far,
    one,
    pdr,
    ping,
    plain_rules,
    qer,
    raw,
    start_core,
    tunnel,
    ue,
    urr,
)
from scapy.contrib import pfcp as p
from scapy.layers.inet import UDP
from scapy.packet import Raw
from scapy.utils import rdpcap
from test_tshark import CAPTURES

from bench.lab import program


def test_a_repeated_request_gets_the_same_answer_and_acts_once(world):
    core = start_core(world)
    setup = core.message(p.PFCPAssociationSetupRequest, core.node, p.IE_RecoveryTimeStamp())
    core.exchange(setup)
    establishment = core.establishment(pdr(1, 1, p.IE_FTEID(CH=1, V4=1), ue()), far(1))
    first = core.exchange(establishment)
    core.exchange(setup)
    assert core.exchange(establishment) == first
    core.await_counters(sessions=1, pfcp_repeated=2)
    seid = one(first, p.IE_FSEID).seid
    creation = core.message(p.PFCPSessionModificationRequest, far(2), seid=seid)
    for request in creation, core.message(p.PFCPSessionDeletionRequest, seid=seid):
        assert [cause(core.exchange(request)) for _ in range(2)] == [ACCEPTED] * 2
    assert blame(core.ask(p.PFCPSessionDeletionRequest, seid=seid)) == (65,)

    # An SMF that has started again counts from the start too.
    core.establish(*plain_rules())
    core.associate()
    core.await_counters(sessions=0)
    assert one(core.exchange(establishment), p.IE_FSEID).seid != seid
    core.await_counters(sessions=1)


def bad_rules():
    def access(*pdi, **settings):
        return pdr(7, 1, *pdi, **settings)

    def far_with(*elements):
        return p.IE_CreateFAR(IE_list=[p.IE_FAR_Id(id=7), *elements])

    def forwarding(*elements, interface="Access"):
        destination = p.IE_DestinationInterface(interface=interface)
        group = p.IE_ForwardingParameters(IE_list=[destination, *elements])
        return far_with(p.IE_ApplyAction(FORW=1), group)

    return [
        (p.IE_CreatePDR(IE_list=[p.IE_PDR_Id(id=7), p.IE_FAR_Id(id=1)]), (66, 2)),
        (p.IE_CreateQER(IE_list=[p.IE_QER_Id(id=7)]), (66, 25)),
        (far_with(), (66, 44)),
        (access(), (67, 21)),
        (access(raw(21, b"\1\0\0")), (68, 21)),
        (raw(3, b"\0\x6c\0\x09\0"), (68, 108)),
        (qer(7, raw(26, bytes(9))), (68, 26)),
        (far(7, FORW=1, DROP=1), (69, 44)),
        (access(tunnel(0)), (69, 21)),
        (forwarding(p.IE_ForwardingPolicy(policy_identifier="a")), (70, 41)),
        (access(p.IE_FTEID(CH=1, V6=1)), (71, 21)),
        (pdr(7, 99, tunnel(7)), (73, 7)),
        (access(tunnel(7), more=[p.IE_QER_Id(id=99)]), (73, 7)),
        (access(tunnel(2)), (73, 7)),  # another session's
        (access(tunnel(7), ue("10.60.9.9")), (73, 7)),
        (Raw(bytes(far(7)) * 2), (73, 7)),
        (far(7, 1, OURS), (73, 7)),
        *((far(7, 1, peer), (69, 84)) for peer in ("0.0.0.0", "127.0.0.1", "224.0.0.1")),
        (forwarding(interface=5), (76, 42)),
        (access(tunnel(7), p.IE_SDF_Filter(BID=1, sdf_filter_id=1)), (73, 7)),
        (far(7, FORW=1, DUPL=1), (76, 44)),
        (forwarding(p.IE_OuterHeaderCreation(UDPIPV4=1, ipv4=DN, port=9)), (76, 84)),
        (access(tunnel(7), p.IE_SDF_Filter(FD=1, flow_description="deny all")), (76, 23)),
        (access(tunnel(7), p.IE_ApplicationId(id="a")), (76, 24)),
        (access(tunnel(7), more=[raw(106, b"gold")]), (80, 106)),
        (access(tunnel(7), raw(153, b"172.16.0.0/24")), (73, 1)),  # in no pool
        (access(tunnel(7), raw(153, b"a network")), (69, 153)),
        (forwarding(raw(98, b"\0\1a\1b")), (76, 98)),
        (qer(7, raw(94, b"\1\0\0\1")), (76, 94)),
        (qer(7, raw(97, b"\2\0\1")), (76, 97)),
        (raw(6, p.IE_URR_Id(id=7), raw(62, b"\4"), raw(37, bytes(3))), (76, 62)),
        (raw(6, p.IE_URR_Id(id=7), raw(62, b"\2"), raw(37, b"\x80\0\0")), (76, 37)),
        (raw(6, *urr(7).IE_list, raw(33, b"\1\2\3\4")), (76, 33)),
        (raw(117, b"\0\0\0\x3c"), (76, 117)),
        (Raw(b"".join(bytes(far(number)) for number in range(10, 80))), (75,)),
    ]


def test_a_refused_request_names_its_fault_and_changes_nothing(world):
    recording = Recording(world)
    core = start_core(world)
    assert blame(core.exchange(core.establishment(*plain_rules()))) == (72,)
    core.associate()
    seid = core.establish(*plain_rules())
    core.establish(*plain_rules(2, ue("10.60.0.2")))
    third = plain_rules(3, ue("10.60.0.3"))
    harm = far(2, 999, update=True), p.IE_RemovePDR(IE_list=[p.IE_PDR_Id(id=2)])

    def modified(*rules):
        answer = core.ask(p.PFCPSessionModificationRequest, *rules, seid=seid)
        assert answer.seid == 77
        return blame(answer)

    for rule, fault in bad_rules():
        assert blame(core.exchange(core.establishment(*third, rule))) == fault
        assert modified(*harm, rule) == fault
    assert modified(p.IE_RemoveFAR(IE_list=[p.IE_FAR_Id(id=2)])) == (73, 2)
    assert modified(*harm, far(9, update=True)) == (73, 9)
    for address in "10.60.0.2", "10.61.0.1":  # taken, and in no pool
        rules = plain_rules(3, p.IE_UE_IP_Address(V4=1, V6=1, ipv4=address, ipv6=UE6))
        assert blame(core.exchange(core.establishment(*rules[::2]))) == (73, 1)
        assert blame(core.exchange(core.establishment(*rules[1::2]))) == (73, 2)
    assert blame(core.exchange(core.establishment(far(1)))) == (66, 1)
    assert blame(core.ask(p.PFCPSessionEstablishmentRequest, core.node, *third, seid=0)) == (66, 57)
    assert blame(core.ask(p.PFCPAssociationSetupRequest, core.node)) == (66, 96)
    assert blame(core.ask(p.PFCPPFDManagementRequest)) == (76,)
    assert blame(core.ask(p.PFCPSessionSetDeletionRequest, core.node)) == (76,)
    assert blame(core.exchange(core.message(p.PFCPSessionDeletionRequest, seid=seid) + b"\0")) == (
        68,
    )
    assert blame(core.exchange(core.establishment(*third)[:-3])) == (68,)
    assert core.exchange(b"\x40\x01\0\4\0\0\7\0").message_type == 11
    for ignored in b"", b"\x21\x32\0\x0c\0", b"\x20\x63\0\4\0\0\7\0", b"\x20\x06\0\4\0\0\7\0":
        core.n4.sendto(ignored, (OURS, 8805))

    core.await_counters(sessions=2, pfcp_accepted=3, pfcp_dropped=4, end_markers=0)
    core.assert_pings()
    core.establish(*third)
    recording.stop()
    recording.assert_sound({4, 11, 15, 51, 53, 55}, {255}, f"ip.src == {OURS}")


def test_unknown_elements_are_skipped_and_chosen_teids_can_be_shared(world):
    core = start_core(world)
    core.node = p.IE_NodeId(id_type="FQDN", id="smf.example")
    core.associate()
    unknown = raw(999, b"later"), raw(0x8001, b"\x12\x34a vendor's"), raw(998)
    rules = [
        pdr(n, 1, *unknown, p.IE_FTEID(CH=1, CHID=1, V4=1, choose_id=n // 2), ue(), more=unknown)
        for n in (4, 5, 6)
    ]
    answer = core.exchange(core.establishment(*unknown, *rules, *plain_rules()[1:], *unknown))
    first, second, third = (one(r, p.IE_FTEID).TEID for r in every(answer, p.IE_CreatedPDR))
    assert first == second != third
    core.assert_pings(first)
    core.assert_pings(third)


def test_past_the_session_limit(world):
    core = start_core(world, app="max_sessions = 2")
    core.associate()
    rules = [plain_rules(number, ue(f"10.60.0.{number}")) for number in (1, 2, 3)]
    seid, _ = (core.establish(*each) for each in rules[:2])
    assert blame(core.exchange(core.establishment(*rules[2]))) == (75,)
    core.modify(seid, far(9))
    assert cause(core.ask(p.PFCPSessionDeletionRequest, seid=seid)) == ACCEPTED
    core.establish(*rules[2])
    core.assert_pings(3, 103, "10.60.0.3")


def test_rules_as_pfcpsim_open5gs_and_oai_send_them(world):
    core = start_core(world)
    core.associate()
    placeholder = p.IE_OuterHeaderCreation(GTPUUDPIPV4=1, TEID=0, ipv4="0.0.0.0")
    parameters = raw(4, p.IE_DestinationInterface(interface="Access"), placeholder)
    dropping = raw(3, p.IE_FAR_Id(id=2), p.IE_ApplyAction(DROP=1), parameters)
    to_smf = far(3, 5, "127.0.0.4", to="CP-function")
    links = [p.IE_URR_Id(id=1)]
    seid = core.establish(*plain_rules(more=links)[:3], dropping, to_smf, urr(1))
    core.send_up(1, ping())
    core.await_counters(drop_far=1)

    answer = core.modify(seid, *plain_rules(more=links), urr(1))  # all created again
    assert not every(answer, p.IE_UsageReport_SMR)
    core.assert_pings()
    usage = one(core.ask(p.PFCPSessionDeletionRequest, seid=seid), p.IE_UsageReport_SDR)
    assert one(usage, p.IE_VolumeMeasurement).uplink == 2 * len(ping())


def chosen_by(core, instance, flags=b"\x10"):
    named = p.IE_NetworkInstance(instance=instance)
    rules = pdr(1, 1, p.IE_FTEID(CH=1, V4=1)), pdr(2, 2, named, raw(93, flags), source="Core")
    return core.exchange(core.establishment(*rules, far(1), far(2, 101)))


def test_addresses_are_chosen_from_the_network_instances_pool(world):
    core = start_core(world, pool="10.60.0.0/30@internet, 10.61.0.0/24@Ims.lab, 2001:db8:60::/48")
    core.associate()
    first = chosen_by(core, "internet", b"\x30")
    tunnel_part, address_part = every(first, p.IE_CreatedPDR)
    address = one(address_part, p.IE_UE_IP_Address)
    assert (address.ipv4, address.ipv6) == ("10.60.0.2", "2001:db8:60:1::1")
    teid = one(tunnel_part, p.IE_FTEID).TEID
    core.assert_pings(teid, source="10.60.0.2")
    assert blame(chosen_by(core, "internet")) == blame(chosen_by(core, "other")) == (79,)
    assert cause(chosen_by(core, "ims.lab")) == ACCEPTED
    assert [each["ue"][0] for each in core.sessions()] == ["10.60.0.2", "10.61.0.2"]

    core.send_up(teid, ping("10.60.0.2", destination="10.61.0.2"))
    core.await_counters(drop_forbidden=1)
    assert blame(chosen_by(core, "internet", b"\2\x0a\x3d\0\7")) == (73, 1)  # the other's pool
    core.ask(p.PFCPSessionDeletionRequest, seid=one(first, p.IE_FSEID).seid)
    assert cause(chosen_by(core, "internet")) == ACCEPTED


def test_only_its_own_peer_ends_an_association(world):
    core = start_core(world, app="heartbeat = 1")
    core.associate()
    core.establish(*plain_rules())
    world.peer.ip("address add 192.0.2.3/24 dev eth0")
    other = Core(world, core.upf, peer="192.0.2.3")
    setup = p.PFCPAssociationSetupRequest, core.node, p.IE_RecoveryTimeStamp()
    assert cause(other.ask(p.PFCPAssociationReleaseRequest, core.node)) == 72
    assert cause(other.exchange(other.establishment(*plain_rules(2, ue("10.60.0.2"))))) == 72
    assert cause(other.ask(*setup)) == 64
    core.upf.process.wait_for_text("refused association setup from 192.0.2.3: cause 64")

    core.upf.process.wait_for_text(f"SMF {PEERS} at {PEERS} does not answer; sessions: 1")
    core.assert_pings()
    assert cause(other.ask(*setup)) == ACCEPTED  # the SMF has moved
    core.await_counters(sessions=0)


def test_sessions_outlast_a_new_association_if_asked_but_not_a_restart(world):
    core = start_core(world, app="heartbeat = 1")
    core.associate()
    core.establish(*plain_rules())
    again = p.PFCPAssociationSetupRequest, core.node, p.IE_RecoveryTimeStamp()
    assert bytes(core.ask(*again, raw(183))).endswith(bytes(raw(184, b"\1")))
    for stamp, sessions in (0, 1), (5, 0):
        response = p.PFCPHeartbeatResponse, p.IE_RecoveryTimeStamp(timestamp=stamp)
        core.reply(core.request(1), *response)
        core.await_counters(pfcp_heartbeats=2 - sessions, sessions=sessions)
    core.upf.process.wait_for_text("has restarted")


def test_a_gnb_that_stops_answering_is_reported(world):
    core = start_core(world, app="echo = 1")
    core.associate()
    core.establish(*plain_rules())
    failure = core.reply(core.request(12), p.PFCPNodeReportResponse, p.IE_Cause(cause=ACCEPTED))
    assert one(one(failure, p.IE_UserPlanePathFailureReport), p.IE_RemoteGTP_U_Peer).ipv4 == PEERS
    assert [core.downlink().gtp_type for _ in range(3)] == [1] * 3
    core.n3.sendto(b"\x32\2\0\6" + bytes(8) + b"\x0e\0", (OURS, 2152))
    assert bytes(raw(101, b"\2")) in bytes(core.request(12))


def test_free5gcs_requests_are_accepted_and_its_ping_passes(world):
    path = CAPTURES / "telekom_free5gc.pcap"
    if not path.exists():
        pytest.skip(f"optional: needs {path}")
    datagrams = [frame[UDP] for frame in rdpcap(str(path)) if UDP in frame]
    requests = [bytes(d)[8:] for d in datagrams if d.dport == 8805][::2]
    gnb = "10.200.200.1"
    core = start_core(world, pool="60.60.0.0/26", route=f"{gnb}/32")
    core.network.ip("address add 60.60.0.101/32 dev lo")
    world.peer.ip(f"address add {gnb}/32 dev eth0")
    assert [cause(core.exchange(request)) for request in requests] == [ACCEPTED] * 3

    up, down = (bytes(d)[8:] for d in datagrams if d.dport == 2152)
    radio = world.socket(gnb, 2152)
    radio.sendto(up, (OURS, 2152))
    reply = radio.recv(65536)
    assert (reply[:8], reply[20:]) == (down[:8], down[20:])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("ue_pool = 10.60.0.0/16", "[app] needs n4_addr"),
        (f"n4_addr = {OURS}", "[app] needs ue_pool"),
        ("n4_addr = 192.0.2", "upf.ini:5: n4_addr = 192.0.2: write one of"),
        ("ue_pool = 10.60.0.0/33", "upf.ini:5: ue_pool = 10.60.0.0/33: write the UEs' prefix"),
        ("n4_addr = 192.0.2.255\nue_pool = 10.60.0.0/16", "n4_addr = 192.0.2.255: no interface"),
        ("ue_pool = 10.60.0.0/16@", "write the UEs' prefix"),
        ("n3_addr = 192.0.2.1, 192.0.2.3", "or one of each family"),
        ("peers = smf", "write the addresses or prefixes"),
        ("n6 = tun:", "or tun:NAME"),
        ("heartbeat = 0", "from 1 to 3600"),
        ("workers = 65", "write a number from 1 to 64"),
        ("workers = 1\nworkers = 2", "upf.ini:6: workers = 2: an earlier line sets it too"),
        ("colour = red", "unknown key; [app] takes n4_addr"),
        (
            f"n4_addr = {PEERS}\nue_pool = 10.60.0.0/16",
            "no interface of the configuration has that",
        ),
        (f"n4_addr = {OURS}\nue_pool = 10.60.0.0/16\nn6 = port3", "n6 = port3: there is no such"),
    ],
)
def test_a_wrong_file_is_explained(world, keys, message):
    path = world.folder / "upf.ini"
    path.write_text(f"[port0]\ndevice = {world.memif}\nip_addr = {OURS}/24\n[app]\n{keys}\n")
    result = subprocess.run(
        [program("upf"), "-c", path], capture_output=True, text=True, timeout=20
    )
    assert result.returncode == 1
    assert message in result.stderr
