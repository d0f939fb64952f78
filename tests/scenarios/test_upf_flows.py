"""udpdk-upf's QoS flows and GTP-U signalling, and what it shows its operator."""

import itertools
import json
import os
import signal
import socket
import struct

import pytest
from frames import OURS, PEERS
from mobile import (
    DN,
    UE,
    UE6,
    Core,
    blame,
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
)
from prometheus_client.parser import text_string_to_metric_families
from scapy.contrib import pfcp as p
from scapy.contrib.gtp import GTP_U_Header, GTPPDUSessionContainer
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import ICMPv6ND_RA, ICMPv6ND_RS, IPv6
from world import PATIENCE, App, Daemon, output_of, stop

from bench.lab import program, wait_for


def sdf(text):
    return p.IE_SDF_Filter(FD=1, flow_description=text)


def qers(*numbers):
    return [p.IE_QER_Id(id=number) for number in numbers]


def test_a_router_solicitation_goes_to_the_smf_and_its_answer_comes_back(world):
    core = start_core(world)
    core.associate()
    routers = sdf("permit out 58 from ff02::2/128 to assigned")
    core.establish(
        *plain_rules(address=p.IE_UE_IP_Address(V6=1, ipv6=UE6), more=qers(1)),
        qer(1, p.IE_QFI(QFI=1)),
        pdr(3, 3, tunnel(1), routers, precedence=1),
        far(3, 33, to="CP-function"),
        pdr(4, 2, tunnel(44), source="CP-function"),
    )
    core.send_up(1, solicitation := IPv6(src="fe80::2", dst="ff02::2") / ICMPv6ND_RS(), qfi=1)
    assert core.n3.recv(999) == bytes(GTP_U_Header(gtp_type=255, teid=33) / solicitation)
    core.send_up(44, IPv6(src="fe80::1", dst="fe80::2") / ICMPv6ND_RA())
    answer = core.downlink()
    assert (answer.teid, answer[GTPPDUSessionContainer].QFI, ICMPv6ND_RA in answer) == (
        101,
        1,
        True,
    )
    core.send_up(1, IPv6(src="fe80::2", dst="2001:db8:6::2") / UDP())
    core.await_counters(drop_spoofed=1)


def test_a_flow_has_its_own_qfi_in_any_order_of_qers(world):
    core = start_core(world)
    core.associate()
    server = world.socket(DN, 5060, core.network)
    for ambr, own in itertools.permutations((1, 2)):
        rules = {ambr: qer(ambr, p.IE_QFI(QFI=1)), own: qer(own, p.IE_QFI(QFI=5), raw(123, [1]))}
        for order in (1, 2), (2, 1):
            voice = sdf("permit out 17 from any 5060 to assigned")
            flow = pdr(3, 2, voice, source="Core", precedence=1, more=qers(*order))
            seid = core.establish(*plain_rules(more=qers(ambr)), flow, *map(rules.get, order))
            assert core.assert_pings()[GTPPDUSessionContainer].QFI == 1
            server.sendto(b"", (UE, 9))
            container = core.downlink()[GTPPDUSessionContainer]
            assert (container.QFI, container.RQI) == (5, 1)
            core.ask(p.PFCPSessionDeletionRequest, seid=seid)


def with_extension(teid, kind, packet):
    return (
        struct.pack("!BBHI3xB", 0x34, 255, 8 + len(packet), teid, kind) + b"\1\x12\x34\0" + packet
    )


def test_tunnels_that_are_joined_keep_the_qfi_extensions_and_end_markers(world):
    core = start_core(world)
    core.associate()
    core.establish(pdr(1, 1, tunnel(1)), far(1, 901, to="Core"))
    core.send_up(1, ping(), qfi=7)
    container = core.downlink()[GTPPDUSessionContainer]
    assert (container.type, container.QFI) == (1, 7)

    seid = core.establish(pdr(1, 1, tunnel(2)), far(1, BUFF=1))  # a handover's
    marker = bytes(GTP_U_Header(gtp_type=254, teid=2))
    for datagram in with_extension(2, 0xC0, bytes(ping())), marker, b"all have come":
        core.n3.sendto(datagram, (OURS, 2152))
    core.await_counters(buffered=1, drop_gtpu_malformed=1)
    core.modify(seid, far(1, 902, update=True))
    assert core.n3.recv(999) == with_extension(902, 0xC0, bytes(ping()))
    core.n3.sendto(marker, (OURS, 2152))
    assert [(m.gtp_type, m.teid) for m in (core.downlink(), core.downlink())] == [(254, 902)] * 2

    core.n3.sendto(with_extension(1, 0xEE, bytes(ping())), (OURS, 2152))
    notification = core.n3.recv(999)
    assert (notification[1], notification[12], 0x85 in notification[14:]) == (31, 141, True)
    core.n3.sendto(with_extension(1, 0x2E, bytes(ping())), (OURS, 2152))  # may be skipped
    assert core.downlink().teid == 901
    core.await_counters(drop_gtpu_extension=1)


def test_a_gnbs_error_indication_is_reported_once(world):
    core = start_core(world)
    core.associate()
    core.establish(*plain_rules())
    world.peer.ip("address add 192.0.2.3/24 dev eth0")
    indication = struct.pack("!BBH8xBIBH", 0x32, 26, 16, 16, 101, 133, 4) + socket.inet_aton(PEERS)
    for sender in world.socket("192.0.2.3"), core.n3, core.n3:
        sender.sendto(indication, (OURS, 2152))
    remote = one(one(core.report(), p.IE_ErrorIndicationReport), p.IE_FTEID)
    assert (remote.TEID, remote.ipv4) == (101, PEERS)
    core.await_counters(error_indications=2, drop_gtpu_ignored=1, pfcp_notified=1)


def test_no_error_indication_while_sessions_may_yet_be_restored(world):
    core = start_core(world)
    core.send_up(1, ping())
    core.await_counters(drop_unknown_teid=1)
    core.associate()
    core.establish(*plain_rules(), raw(186, [1]))
    core.send_up(2, ping())
    core.assert_pings()  # and nothing has come before its reply
    core.establish(*plain_rules(3, ue("10.60.0.3")))
    core.send_up(2, ping())
    assert core.downlink().gtp_type == 26


def test_fars_and_qers_mark_the_dscp(world):
    core = start_core(world)
    core.associate()
    up, down = far(1, more=[raw(30, b"\x28\xfc")]), far(2, 101, more=[raw(30, b"\xb8\xfc")])
    core.establish(*plain_rules(more=qers(1))[:2], up, down, qer(1, raw(97, b"\1\x48\xfc")))
    server = world.socket(DN, 9, core.network)
    for receiver in server, core.n3:
        receiver.setsockopt(socket.SOL_IP, socket.IP_RECVTOS, 1)
    core.send_up(1, IP(src=UE, dst=DN, tos=1) / UDP(sport=9, dport=9))
    assert server.recvmsg(99, 99)[1][0][2] == b"\x29"
    server.sendto(b"", (UE, 9))
    datagram, ((_, _, outer),), *_ = core.n3.recvmsg(99, 99)
    assert (outer, GTP_U_Header(datagram)[IP].tos) == (b"\xb8", 0x48)


def slices():
    listed = json.loads(output_of(program("ctl"), "slice", "list", "--json"))["slices"]
    return {each["name"]: each["rules"] for each in listed if each["name"] != "default"}


def test_a_guaranteed_rate_is_a_slice_for_as_long_as_its_qer(world):
    core = start_core(world)
    core.associate()
    guarantee = p.IE_GBR(ul=1000, dl=2000), p.IE_QFI(QFI=2)
    seid = core.establish(*plain_rules(more=qers(1)), qer(1, *guarantee))
    assert slices() == {"gbr-c0000201-1-1": 2}
    assert "3M" in core.ctl("slice", "list").replace(".0", "")
    core.send_up(1, ping(), qfi=2)
    core.downlink()
    rules = json.loads(core.ctl("rule", "list", "--json"))["rules"]
    assert [rule["packets"] for rule in rules] == [1, 1]

    def with_many(number):
        rules = plain_rules(number, ue(f"10.60.0.{number}"), qers(*range(1, 42)))
        rules += [qer(each, *guarantee) for each in range(1, 41)]
        rules += [qer(41, p.IE_GBR(ul=4_000_000_000)), qer(42, *guarantee)]  # none, and unused
        return blame(core.exchange(core.establishment(*rules)))

    assert (with_many(2), with_many(3)) == ((1,), (75,))
    assert len(slices()) == 41
    core.modify(seid, p.IE_RemoveQER(IE_list=qers(1)))
    assert "gbr-c0000201-1-1" not in slices()
    core.associate()
    assert slices() == {}


def test_a_guaranteed_flow_passes_the_backlog_of_a_higher_priority(world):
    core = start_core(world, n3="max_rate = 1M")
    core.associate()
    core.establish(*plain_rules())
    core.establish(*plain_rules(2, ue("10.60.0.2"), qers(1)), qer(1, p.IE_GBR(ul=500, dl=500)))
    core.ctl("slice", "add", "default", "priority=15")
    core.assert_pings()  # so that the neighbours are known
    server = world.socket(DN, 9, core.network)
    for address in [UE] * 400 + ["10.60.0.2"] * 10:  # 3 s of the link's time
        server.sendto(bytes(1000), (address, 7))
    order = [core.downlink().teid for _ in range(300)]
    assert order.count(102) == 10


def guaranteed(core, number):
    rules = plain_rules(number, ue(f"10.60.0.{number}"), qers(1))
    return core.establish(*rules, qer(1, p.IE_GBR(ul=64, dl=64)))


def held(*seids):
    return {f"gbr-c0000201-{seid}-1": 2 for seid in seids}


def start_as_client(world):
    world.host.ip(f"address add {OURS}/24 dev eth0")
    world.host.ip(f"address add {DN}/32 dev lo")
    app = f"[app]\nn4_addr = {OURS}\nue_pool = 10.60.0.0/16"
    daemon = world.daemon("xdp:eth0", address=None, more=app)
    process = world.run([program("upf"), "-c", daemon.path]).wait_for_text("listening")
    core = Core(world, App(daemon.name, process))
    core.associate()
    return daemon, process, core


def start_again(world, daemon):
    again = world.run([program("daemon"), "-c", daemon.path])
    world.instances.append(Daemon(daemon.name, again))
    again.wait_for_text("the poller is")


@pytest.mark.parametrize("ending", ["crash", "stop"])
def test_sessions_and_guaranteed_rates_outlast_a_daemon_but_not_the_upf(world, ending):
    daemon, process, core = start_as_client(world)
    kept, gone = guaranteed(core, 1), guaranteed(core, 2)
    daemon.popen.send_signal(signal.SIGHUP)
    daemon.process.wait_for_text("reloaded")
    assert slices() == held(kept, gone)

    instance = daemon.child()
    if ending == "crash":
        stop(daemon.pid)  # so that no new instance starts yet
        os.kill(instance, signal.SIGKILL)
    else:
        daemon.popen.terminate()
        daemon.popen.wait(PATIENCE)
    process.wait_for_text("the instance has gone")
    core.await_heartbeat()
    core.assert_pings()
    core.ask(p.PFCPSessionDeletionRequest, seid=gone)
    new = guaranteed(core, 3)
    if ending == "crash":
        os.kill(daemon.pid, signal.SIGCONT)
    else:
        start_again(world, daemon)
    process.wait_for_text("joined the instance again")
    assert slices() == held(kept, new)
    core.assert_pings()

    process.kill()
    wait_for(lambda: slices() == {}, "the slices to go")


def test_a_daemon_with_one_free_slice_gives_it_to_the_older_guarantee(world):
    daemon, process, core = start_as_client(world)
    older = guaranteed(core, 1)
    daemon.popen.terminate()
    daemon.popen.wait(PATIENCE)
    process.wait_for_text("the instance has gone")
    core.await_heartbeat()
    newer = guaranteed(core, 2)
    core.modify(older, far(2, 201, update=True))
    guaranteed(core, 3)
    stop(process.pid)
    start_again(world, daemon)
    for number in range(62):
        core.ctl("slice", "add", f"operators{number}")
    os.kill(process.pid, signal.SIGCONT)
    process.wait_for_text(f"refuses the slice {next(iter(held(newer)))}")
    assert held(older).items() <= slices().items()
    core.await_heartbeat()
    core.modify(newer, far(1, update=True, DROP=1))  # which leaves its guarantee as it is
    core.ctl("slice", "del", "operators0")
    core.modify(newer, far(1, update=True))
    assert held(older, newer).items() <= slices().items()
    process.kill()


def test_one_command_finds_a_wrong_teid_pool_or_mtu(world):
    core = start_core(world, n6_mtu=1400)
    core.associate()
    core.establish(*plain_rules())
    path = world.folder / "drops.pcapng"
    capture = world.run(
        [program("ctl"), "capture", "--only-dropped", "--count=2", "-w", path, "dst", DN]
    )
    capture.wait_for_text("capturing")
    core.send_up(1, ping(destination="224.0.0.1"))
    core.send_up(0xBAD, ping())
    core.send_up(1, IP(src=UE, dst=DN, flags="DF") / UDP() / bytes(1400))
    core.exchange(core.establishment(*plain_rules(2, ue("10.45.0.2"))))

    refusal = f"establishment from {PEERS}: cause 73, PDR 1 of 10.45.0.2: ue_pool lacks"
    clues = refusal, f"last: 0x00000bad from {PEERS}", f"1428 bytes for {DN}, and the MTU is 1400"
    wait_for(lambda: all(clue in core.ctl("stats") for clue in clues), "the clues")
    assert core.upf.process.stderr.count(refusal) == 1
    assert f"SMF {PEERS} at {PEERS} has associated" in core.upf.process.stderr
    families = text_string_to_metric_families(core.ctl("metrics"))
    values = {(s.name, s.labels.get("counter")): s.value for f in families for s in f.samples}
    assert (
        values["udpdk_app_drops_total", "drop_too_big"]
        == values["udpdk_app_level", "sessions"]
        == 1
    )

    assert capture.popen.wait(20) == 0
    rows = output_of("tshark", "-nr", path, "-Tfields", "-eip.len", "-eframe.comment").splitlines()
    assert rows[0].startswith(f"{len(ping())}\tdropped: drop_unknown_teid: for TEID 0x00000bad")
    assert rows[1].startswith("1428\tdropped: drop_too_big")


def test_sessions_are_listed_in_order_over_many_pages(world):
    core = start_core(world)
    assert core.ctl("sessions") == "no sessions"
    core.associate()
    template = core.establishment(*plain_rules(0x7F7F7F, ue("10.60.127.127")))
    for number in range(1, 201):
        ends = template.replace(b"\x7f\x7f\x7f", bytes([0, 0, number]))
        core.n4.sendto(ends.replace(b"\x7f\x7f", bytes([0, number])), (OURS, 8805))
        core.n4.recv(999)
    assert [each["ue"] for each in core.sessions()] == [[f"10.60.0.{n}"] for n in range(1, 201)]
    assert core.ctl("sessions").splitlines()[:2] == [
        f"seid 1  ue {UE}  smf {PEERS}  uplink_bytes 0  downlink_bytes 0",
        "  pdr 1  from access  teid 0x00000001  precedence 100  far 1",
    ]
