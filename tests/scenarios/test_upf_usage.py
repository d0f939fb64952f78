"""udpdk-upf's usage reports and quotas, with URRs shaped as free5GC's and Open5GS's are."""

import struct
import time

import pytest
from mobile import DN, UE, Recording, every, one, ping, plain_rules, qer, raw, start_core
from scapy.contrib import pfcp as p
from scapy.layers.inet import IP, UDP

PERIOD, VOLUME_THRESHOLD, TIME_THRESHOLD, HOLDING, START = (1 << 16 + bit for bit in range(5))
VOLUME_QUOTA, TIME_QUOTA, ASKS_VALIDITY, VALIDITY = 0x100, 0x200, 0x8000, 0x8
DURATION, VOLUME = 1, 2
BEFORE_QOS, INACTIVE, AT_ONCE, PACKETS = 1, 2, 8, 16
SIZE = len(ping())


def urr(number, triggers, *more, method=VOLUME, information=0, kind=6):
    asked = raw(37, triggers.to_bytes(3, "big")), raw(100, [information])
    return raw(kind, p.IE_URR_Id(id=number), raw(62, [method]), *asked, *more)


def volume(kind, total=None, up=None, down=None):
    given = [(bit, n) for bit, n in enumerate((total, up, down)) if n is not None]
    return raw(kind, [sum(1 << bit for bit, _ in given)], *(n.to_bytes(8, "big") for _, n in given))


def seconds(kind, count):
    return raw(kind, struct.pack("!I", count))


def elements(value):
    while value:
        kind, length = struct.unpack("!HH", value[:4])
        yield kind, value[4 : 4 + length]
        value = value[4 + length :]


def usages(message):
    """By URR: the trigger, and what is measured. Scapy does not know Release 16's fields."""
    found = {}
    for kind, group in elements(message.original[16:]):
        if kind in (78, 79, 80):
            parts = dict(elements(group))
            counts = [n for (n,) in struct.iter_unpack("!Q", parts.get(66, b"0")[1:])]
            assert counts[0::3] == [
                up + down for up, down in zip(counts[1::3], counts[2::3], strict=True)
            ]
            del counts[0::3]
            counts += [int.from_bytes(parts[67], "big")] if 67 in parts else []
            found[int.from_bytes(parts[81], "big")] = (int.from_bytes(parts[63], "big"), *counts)
    return found


def start(world, *rules, links=(1,), more=(), **settings):
    core = start_core(world, **settings)
    core.associate()
    named = [*(p.IE_URR_Id(id=number) for number in links), *more]
    return core, core.establish(*plain_rules(more=named), *rules)


def final(core, seid):
    return usages(core.ask(p.PFCPSessionDeletionRequest, seid=seid))


@pytest.mark.parametrize("workers", [1, 2])
def test_thresholds_are_reported_until_answered_and_add_up(world, workers):
    recording = Recording(world)
    rule = urr(1, VOLUME_THRESHOLD, volume(31, down=3 * SIZE), information=PACKETS)
    core, seid = start(world, rule, app=f"workers = {workers}")
    for _ in range(3):
        core.assert_pings()
    first = core.request(56)
    assert usages(first) == {1: (VOLUME_THRESHOLD, 3 * SIZE, 3 * SIZE, 3, 3)}
    assert core.report() == first

    core.assert_pings()
    query = p.IE_QueryURR(IE_list=[p.IE_URR_Id(id=1)])
    assert usages(core.modify(seid, query))[1][3:] == (1, 1)  # which does not move the threshold
    for _ in range(2):
        core.assert_pings()
    assert usages(core.report())[1] == (VOLUME_THRESHOLD, 2 * SIZE, 2 * SIZE, 2, 2)
    assert final(core, seid)[1][1:] == (0, 0, 0, 0)
    recording.stop()
    recording.assert_sound({56}, {255}, "ip.src == 192.0.2.1")


def test_online_charging_starts_stops_and_resumes(world):
    core, seid = start(world, urr(1, START))
    core.send_up(1, ping(destination="10.60.0.1"))  # to itself, so that one burst has both ways
    assert usages(core.report()) == {1: (START, SIZE, SIZE)}
    core.downlink()

    def grant(total):
        core.modify(seid, urr(1, START | VOLUME_QUOTA, volume(73, total, total, total), kind=13))

    grant(4 * SIZE)
    for _ in range(2):
        core.assert_pings()
    assert usages(core.report()) == {1: (VOLUME_QUOTA, 2 * SIZE, 2 * SIZE)}
    core.send_up(1, ping())
    world.socket(DN, 9, core.network).sendto(b"", (UE, 9))
    core.await_counters(drop_quota=2)
    grant(0)
    core.send_up(1, ping())
    core.await_counters(drop_quota=3, pfcp_notified=2)
    assert core.sessions()[0]["rules"][-1]["exhausted"]
    grant(9 * SIZE)
    core.assert_pings()
    assert core.sessions()[0]["rules"][-1]["quota_left"] == 7 * SIZE
    assert final(core, seid)[1][1:] == (SIZE, SIZE)


def test_free5gcs_subscriber_without_credit_is_stopped(world):
    core, seid = start(world, urr(1, 0))
    core.assert_pings()
    core.modify(seid, urr(1, VOLUME_QUOTA, kind=13))
    core.send_up(1, ping())
    core.await_counters(drop_quota=1)


def test_a_burst_does_not_overrun_a_quota(world):
    core, _ = start(world, urr(1, VOLUME_QUOTA, volume(73, up=5 * SIZE)))
    core.network.run("sysctl", "-q", "net.ipv4.icmp_echo_ignore_all=1")
    for _ in range(100):
        core.send_up(1, ping())
    core.await_counters(uplink=5, drop_quota=95)
    assert usages(core.report()) == {1: (VOLUME_QUOTA, 5 * SIZE, 0)}


def test_only_what_was_sent_counts_unless_it_is_measured_before_qos(world):
    kinds = {1: 0, 2: BEFORE_QOS, 3: INACTIVE}
    rules = [urr(n, 0, information=PACKETS | flag) for n, flag in kinds.items()]
    core, seid = start(
        world, *rules, qer(1, dl="CLOSED"), links=kinds, more=[p.IE_QER_Id(id=1)], n6_mtu=1400
    )
    core.send_up(1, ping())
    core.send_up(1, IP(src=UE, dst=DN, flags="DF") / UDP() / bytes(1400))
    core.await_counters(uplink=1, drop_gate=2, drop_too_big=1)
    (session,) = core.sessions()
    assert (session["uplink_bytes"], session["downlink_bytes"]) == (SIZE, 0)
    packets = {number: report[3:] for number, report in final(core, seid).items()}
    assert packets == {1: (1, 0), 2: (2, 2), 3: (0, 0)}


def test_periods_and_a_time_quota(world):
    timed = TIME_THRESHOLD | TIME_QUOTA, seconds(32, 2), seconds(74, 3)
    rules = urr(1, PERIOD, seconds(64, 1)), urr(2, *timed, method=DURATION, information=AT_ONCE)
    began = time.monotonic()
    core, _ = start(world, *rules, links=(1, 2))
    periods, times = [], []
    while not any(trigger & TIME_QUOTA for trigger, _ in times):
        report = usages(core.report())
        periods += [report[1]] if 1 in report else []
        times += [report[2]] if 2 in report else []
    assert time.monotonic() - began >= 3
    assert times[0][0] & TIME_THRESHOLD and sum(duration for _, duration in times) == 3
    assert {*periods} == {(PERIOD, 0, 0)}
    core.send_up(1, ping())
    core.await_counters(drop_quota=1)


@pytest.mark.parametrize(
    ("asked", "element", "trigger"), [(ASKS_VALIDITY, 181, VALIDITY), (HOLDING, 71, HOLDING)]
)
def test_a_quota_that_is_old_or_unused_is_void(world, asked, element, trigger):
    core, seid = start(world, urr(1, asked | START, volume(73, 1 << 30), seconds(element, 1)))
    assert usages(core.report()) == {1: (trigger, 0, 0)}
    core.send_up(1, ping())
    assert usages(core.report()) == {1: (START, 0, 0)}
    core.await_counters(drop_quota=1)
    core.modify(seid, urr(1, 0, volume(73, 1 << 30), kind=13))
    core.assert_pings()


def test_a_bar_delays_the_report_and_bounds_the_buffer(world):
    core, seid = start(world, urr(1, 0))
    asleep = raw(10, p.IE_FAR_Id(id=2), p.IE_ApplyAction(BUFF=1, NOCP=1), raw(88, [1]))
    core.modify(seid, asleep, raw(85, raw(88, [1]), raw(46, [10]), raw(140, [2])))
    began = time.monotonic()
    for _ in range(5):
        core.send_up(1, ping())
    report = core.report()
    assert time.monotonic() - began >= 0.49
    assert one(report, p.IE_DownlinkDataReport) and not every(report, p.IE_UsageReport_SRR)
    core.await_counters(buffered=2, drop_buffer=3)
