"""udpdk-ran, against udpdk-upf and against a UPF made of Scapy's layers."""

import csv
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest
from frames import OURS, PEERS
from mobile import Recording, counters, every, one, start_upf
from scapy.contrib import pfcp as p
from scapy.contrib.gtp import GTP_U_Header, GTPEchoRequest
from scapy.layers.inet import IP
from world import App

from bench.lab import BUILD, program, wait_for
from bench.user_plane import UserPlane


def start_plane(world, app=""):
    """The UPF and the mirror. Returns the first, and the generator's command."""
    plane = UserPlane(world.folder)
    for name, command in (
        ("upf", plane.upf(f"{app}\n[dpdk]\nname = upf")),
        ("mirror", plane.ran("mirror", "[dpdk]\nname = mirror")),
    ):
        world.instances.append(
            App(name, world.run([*command, "--json"]).wait_for_text("listening"))
        )
    return world.instances[0], plane.ran("load")


def lines_of(world, command, options):
    process = world.run([*command, "--json", *options.split()])
    process.finish()
    return process.json_lines()


def test_every_packet_and_request_is_accounted_for(world):
    upf, ran = start_plane(world)
    options = "-n 300 -u 1k -d 2500 --step 500 -s 64,1400 --downlink-size 100 -t 1.5 -i 0.5"
    setup, *intervals, teardown, total = lines_of(world, ran, f"{options} --churn 400 --hold 0.1")
    assert (setup["type"], teardown["type"], total["type"]) == ("setup", "teardown", "total")
    assert (setup["establishments"], setup["modifications"], teardown["sessions"]) == (300, 300, 0)
    sent = total["uplink_sent"]
    assert sum(line["uplink_sent"] for line in intervals) == sent
    assert 0 < sent <= 500 + 750 + 1000 + 3
    assert (total["downlink_received"], total["uplink_lost"], total["downlink_lost"]) == (
        sent * 5 // 2,
        0,
        0,
    )
    assert total["uplink_mbps"] / total["uplink_pps"] == pytest.approx(732 * 8e-6, rel=0.02)
    assert total["downlink_mbps"] / total["downlink_pps"] == pytest.approx(100 * 8e-6)
    assert 0 < total["establishments"] == total["modifications"] <= 601
    assert total["deletions"] + teardown["deletions"] == total["establishments"] + 300
    assert 0 < total["round_trip_median_us"] <= total["round_trip_p99_us"]
    assert total["failures"] + total["strays"] == 0
    found = counters(upf)
    assert (found["sessions"], found["pfcp_accepted"]) == (
        0,
        3 * (300 + total["establishments"]) + 2,
    )
    assert found["downlink"] - found["uplink"] == total["downlink_received"] - sent


def test_loss_on_the_uplink_is_found_without_a_downlink(world):
    upf, ran = start_plane(world)
    *_, total = lines_of(world, ran, "-n 2 --heavy 50:100 -u 1k -d 0 -s 1000 --mbr 100k -t 0.5")
    assert total["uplink_lost"] == counters(upf)["drop_rate"] > 0
    assert (total["downlink_received"], total["downlink_loss_percent"]) == (0, None)


def test_a_lost_query_is_repeated(world):
    upf, ran = start_plane(world)

    def is_found_by_a_later_query():
        """The one packet uses up the session's rate until just after its interval."""
        before = counters(upf)["drop_rate"]
        _, interval, *_ = lines_of(world, ran, "-n 1 -u 1 -d 0 -s 1400 --mbr 12k -t 0.5")
        is_found = (interval["uplink_sent"], interval["uplink_lost"]) == (1, 0)
        return is_found and counters(upf)["drop_rate"] > before

    wait_for(is_found_by_a_later_query, "a run that no pause of the machine spoils")


def test_the_mirror_owns_up_to_what_it_has_dropped(world):
    _, ran = start_plane(world)
    mirror = world.instances[1]
    flood = world.run([*ran, "--json", "-n1", "-umax", "-t0", "-i0.1"]).wait_for_text("interval")

    def has_dropped():
        mirror.popen.send_signal(signal.SIGSTOP)
        time.sleep(0.2)
        mirror.popen.send_signal(signal.SIGCONT)
        return mirror.stats()["drops"]["socket_full"]

    wait_for(has_dropped, "a full socket", 90)
    flood.interrupt()
    dropped = mirror.stats()["sockets"][0]["rx_dropped"]
    mirror.stop()
    assert f": {dropped} packets were lost here" in mirror.process.stderr


def test_rates_are_of_what_arrives_and_hold_across_intervals(world):
    _, ran = start_plane(world)
    *_, total = lines_of(world, ran, "-n 1 -u 10 -d 0 -s 64,1501 --churn 4 -t 1 -i 0.02")
    assert 0 < total["uplink_sent"] <= 10
    assert total["uplink_lost"] == total["uplink_sent"] // 2
    assert total["uplink_mbps"] / total["uplink_pps"] == pytest.approx(64 * 8e-6)
    assert total["establishments"] <= 4


def test_the_table_the_csv_and_a_refusal(world):
    _, ran = start_plane(world, "max_sessions = 10")
    table, commas, refused = (
        subprocess.run(
            [*ran, "-t0.2", *options.split()], capture_output=True, text=True, timeout=60
        )
        for options in ("-n10", "-n10 --csv", "-n11")
    )
    assert [line.split()[:2] for line in table.stdout.splitlines()[2:]][::2] == [
        ["setup", "10"],
        ["teardown", "0"],
    ]
    rows = list(csv.DictReader(commas.stdout.splitlines()))
    assert [row["type"] for row in rows] == ["setup", "interval", "teardown", "total"]
    assert (rows[0]["round_trip_p99_us"], rows[3]["uplink_sent"]) == (
        "",
        rows[3]["downlink_received"],
    )
    assert (table.returncode, commas.returncode, refused.returncode) == (0, 0, 1)
    assert "no resources available (cause 75)" in refused.stderr


@pytest.mark.tsan
def test_workers_come_and_go_with_the_queues_and_lose_nothing(world):
    upf, ran = start_plane(world, "workers = 3")
    process = world.run([*ran, "--json", "-n500", "-u2k", "--churn=max", "-t0", "-i0.2"])
    process.wait_for_text("interval")

    def has_grown():
        # Its queue fills meanwhile, and the requests between its bursts make that last.
        upf.popen.send_signal(signal.SIGSTOP)
        time.sleep(0.5)
        upf.popen.send_signal(signal.SIGCONT)
        time.sleep(0.2)
        return counters(upf)["most_workers"] > 1

    wait_for(has_grown, "a second worker", 90)
    wait_for(lambda: time.sleep(0.1) or counters(upf)["workers"] == 1, "the workers to go")
    total = process.interrupt()
    assert total["uplink_sent"] == total["downlink_received"] > 0
    assert total["failures"] == 0


def test_tshark_reads_all_of_it_and_sees_the_heavy_users(world):
    recording = Recording(world)
    world.peer.ip(f"address delete {PEERS}/24 dev eth0")
    start_upf(world, "packet:eth0", f"gateway = {PEERS}")
    options = f"-f both --upf {OURS} -n 10 --heavy 20:75 -u 2k -s 64,200 --mbr 1G --churn 20 -t 0.3"
    route = f"route = 10.60.0.0/16 via {OURS}"
    total = world.app(
        "ran", options, "packet:eth0", world.peer, address=PEERS, more=route
    ).process.finish()
    recording.stop()
    recording.assert_sound({5, 6, 9, 10, 50, 51, 52, 53, 54, 55}, {255})
    rows = recording.fields(
        f"gtp and ip.dst == {OURS}", "ip.src", "gtp.ext_hdr.pdu_ses_con.qos_flow_id"
    )
    assert {qfi for _, qfi in rows} == {"9"}
    users = Counter(sources.split(",")[1] for sources, _ in rows)
    assert len(users) == 10
    assert users["10.60.0.1"] + users["10.60.0.2"] == pytest.approx(
        0.75 * total["uplink_sent"], abs=2
    )


def test_against_a_upf_that_chooses_no_teids_and_loses_a_request(world):
    n4, n3 = world.socket(PEERS, 8805), world.socket(PEERS, 2152)
    ran = world.app("ran", f"--upf {PEERS} -n 1 -u 20 -t 0.2", "packet:eth0").process

    served = set()

    def serve(kind, response, *elements):
        while (request := p.PFCP(n4.recv(65536))).seq in served:
            pass
        served.add(request.seq)
        assert request.message_type == (p.PFCP() / kind()).message_type
        body = response(IE_list=[p.IE_Cause(cause=1), *elements])
        n4.sendto(bytes(p.PFCP(S=request.S, seid=1, seq=request.seq) / body), (OURS, 8805))
        return request

    lost = p.PFCP(n4.recv(65536))
    n4.sendto(bytes(p.PFCP(S=0, seq=5) / p.PFCPHeartbeatRequest()), (OURS, 8805))
    assert p.PFCPHeartbeatResponse in p.PFCP(n4.recv(65536))
    resources = p.IE_UserPlaneIPResourceInformation(V4=1, ipv4=PEERS, TEIDRI=2, teid_range=1)
    assert serve(p.PFCPAssociationSetupRequest, p.PFCPAssociationSetupResponse, resources) == lost
    f_seid = p.IE_FSEID(v4=1, seid=42, ipv4=PEERS)
    request = serve(p.PFCPSessionEstablishmentRequest, p.PFCPSessionEstablishmentResponse, f_seid)
    assert one(one(every(request, p.IE_CreatePDR)[0], p.IE_PDI), p.IE_FTEID).TEID == 0x40000001
    assert serve(p.PFCPSessionModificationRequest, p.PFCPSessionModificationResponse).seid == 42

    probe = GTP_U_Header(n3.recv(65536))
    assert (probe.teid, probe[IP].src, probe[IP].len) == (0x40000001, "10.60.0.1", 64)
    probe[IP].src, probe[IP].dst = probe[IP].dst, probe[IP].src
    for teid in 1, 2:  # as an echo server would; and once in a wrong tunnel
        n3.sendto(bytes(GTP_U_Header(gtp_type=255, teid=teid) / bytes(probe[IP])), (OURS, 2152))
    n3.sendto(bytes(GTP_U_Header(gtp_type=1, S=1, seq=3) / GTPEchoRequest()), (OURS, 2152))
    assert (
        wait_for(
            lambda: (reply := GTP_U_Header(n3.recv(65536))).gtp_type == 2 and reply.seq, "an echo"
        )
        == 3
    )
    serve(p.PFCPSessionDeletionRequest, p.PFCPSessionDeletionResponse)
    serve(p.PFCPAssociationReleaseRequest, p.PFCPAssociationReleaseResponse)
    total = ran.finish()
    assert ran.json_lines()[0]["repeats"] >= 1
    assert (total["downlink_received"], total["strays"], total["uplink_lost"]) == (
        1,
        1,
        total["uplink_sent"] - 1,
    )


def test_the_mirror_answers_linux(world, device):
    world.peer.ip(f"route add 198.18.0.0/15 via {OURS}")
    world.app(
        "ran", "-f mirror --dn 198.18.0.0/15", device, more=f"gateway = {PEERS}"
    ).process.wait_for_text("listening")
    assert " 0% packet loss" in world.peer.run("ping", "-c1", "-W20", "198.19.1.2")
    udp = world.socket()
    udp.sendto(b"hello", ("198.18.3.4", 7))
    assert udp.recvfrom(100) == (b"hello", ("198.18.3.4", 7))
    greedy = bytes(4) + (1400).to_bytes(2, "big") + bytes([32]) + bytes(29)  # a probe, from no UE
    udp.sendto(greedy, ("198.18.3.4", 9000))
    assert udp.recv(2000) == greedy
    assert world.instances[0].stop() == {"received": 3, "sent": 3, "unsent": 0}


@pytest.mark.parametrize(
    "options",
    [
        "",
        "-f both",
        "-f x",
        "-u 1x",
        "-u 1 -d 33",
        "-u max -d 400k",
        "-s 63",
        "-s 64,",
        "--heavy 10",
        "--ue 10.0.0.0/24",
        "--ue ::/0",
        "-i 0",
    ],
)
def test_a_wrong_command_line_is_refused(options):
    upf = ["--upf", OURS] if options not in ("", "-f both") else []
    result = subprocess.run(
        [program("ran"), *upf, *options.split()], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.splitlines()[-1]) == (2, "Try 'udpdk-ran --help'.")


def test_the_demo(world):
    demo = world.run(
        [sys.executable, "-m", "bench.upf_demo", "-u1k", "--churn=100", "-t0.2", "--json"]
    )
    assert demo.finish()["downlink_received"] > 0
    assert "packets forwarded to UEs" in demo.stderr


@pytest.mark.parametrize("setup", ["xdp", "memif", "member"])
def test_a_program_with_prefixes(world, setup):
    """Runs tests/api/raw_test.c against the mirror."""
    device = "xdp:eth0" if setup == "xdp" else world.memif
    world.peer.ip(f"address delete {PEERS}/24 dev eth0")
    mirror = world.app(
        "ran", "-f mirror", device, world.peer, address=PEERS, more=f"gateway = {OURS}"
    )
    mirror.process.wait_for_text("listening")
    more = f"gateway = {PEERS}\n[APP]\nColour = 'Dark Red' # a comment\ncolour = Dark Red\nlast ="
    if setup == "member":
        config = world.folder / f"{world.agent(device, mode='process', more=more).name}.ini"
    else:
        _, config = world.config(device, more=more)
    process = world.run(["env", f"UDPDK_CONFIG={config}", BUILD / "tests/raw_test"])
    process.finish()
    assert ".ini:8: last = : leave it out" in process.stderr
    assert ("joined" in process.stderr) == (setup == "member")
