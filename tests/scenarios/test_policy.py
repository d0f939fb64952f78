"""Rules, slices, steering and overflow on real ports, by udpdk-ctl and the C API."""

import json
import socket
import struct

import pytest
from frames import OURS, PEERS, ipv4, udp
from rules import change, ctl, gtpu
from world import SANITIZED, assert_echoes

from bench.lab import BUILD, wait_for


def vxlan(vni, payload):
    return struct.pack("!II", 8 << 24, vni << 8) + ipv4(udp(payload, 2152, 2152))


def test_exact_drops_are_made_in_xdp_unless_another_rule_may_win(world):
    agent, peer = world.agent("xdp:eth0"), world.socket()
    fds = {port: agent.socket(port) for port in (2152, 4789, 9000)}
    agent.assert_echoes(fds[9000], peer, b"hello", (OURS, 9000))
    rules = (
        f"src_ip={PEERS} dst_port=9000 drop\nteid=7 drop\nvni=5 teid=8 drop\nteid=0x100/0xf00 drop"
    )
    assert change(agent, "rule load -", rules)["rules"] == 4
    frames = agent.stats()["ports"][0]["rx_packets"]
    for port, payload in (
        (9000, b"x"),
        (2152, gtpu(7)),
        (4789, vxlan(5, gtpu(8))),
        (2152, gtpu(0x123)),
    ):
        peer.sendto(payload, (OURS, port))
    agent.assert_echoes(fds[4789], peer, vxlan(6, gtpu(8)), (OURS, 4789))
    agent.await_drops(rule=4)
    listed = change(agent, "rule list")["rules"]
    assert [(each["packets"], each["in_xdp"]) for each in listed] == [(1, True)] * 3 + [(1, False)]
    assert [each["bytes"] for each in listed] == [29, 40, 90, 40]
    assert agent.stats()["ports"][0]["rx_packets"] == frames + 2

    saving = change(agent, "rule add teid=7 priority=1 lane=1")["id"]
    agent.assert_echoes(fds[2152], peer, gtpu(7), (OURS, 2152))
    assert change(agent, f"rule del {saving}")["removed"] == 1
    assert change(agent, "rule list")["rules"][1]["in_xdp"]

    counter = change(agent, "rule add dst_port=2152 count")["id"]
    peer.sendto(gtpu(7), (OURS, 2152))
    agent.await_drops(rule=5)
    assert [r["packets"] for r in change(agent, "rule list")["rules"] if r["id"] == counter] == [1]
    change(agent, f"rule del {counter}")
    assert change(agent, "rule list")["rules"][1]["in_xdp"]
    change(agent, "rule del all")
    agent.assert_echoes(fds[9000], peer, b"hello", (OURS, 9000))


def test_a_rule_sets_the_dscp_that_linux_receives(world, device):
    pong, peer = world.pong(device), world.socket()
    change(pong, "rule add dir=out set_dscp=46")
    peer.setsockopt(socket.IPPROTO_IP, socket.IP_RECVTOS, 1)
    peer.sendto(b"hello", (OURS, 10001))
    assert peer.recvmsg(100, 100)[1] == [(socket.IPPROTO_IP, socket.IP_TOS, bytes([46 << 2]))]


def test_files_their_faults_and_the_lists(world):
    pong = world.pong("packet:eth0")
    intent, rules = world.folder / "intent.json", world.folder / "my.rules"
    slice_ = {"name": "urllc", "priority": 7, "guaranteed": "2.5M", "max": 10_000_000}
    intent.write_text(
        json.dumps({"operation": "create", "slice": slice_, "flows": [{"dst_port": 10001}]}),
        "utf-16",
    )
    assert ctl(pong, f"intent {intent}").stdout == "flows 1\n"
    assert_echoes(world.socket(), bytes(3000))
    assert (
        "urllc priority=7 guaranteed=2.5M max=10M  # 1 rules\n  in  lane 0: 1 packets, 3028 bytes"
        in ctl(pong, "slice list").stdout
    )

    rules.write_text("".join(f"teid={n} slice=urllc\n" for n in range(2500)) + "\nvni=x drop\n")
    refused = ctl(pong, f"rule load {rules}")
    assert refused.returncode == 1 and f"{rules}:2502: vni=x: write a number" in refused.stderr
    assert json.loads(ctl(pong, f"rule load --json {rules}").stdout)["line"] == 2502
    change(pong, "rule load -", rules.read_text().replace("vni=x", "vni=1"))
    listed = ctl(pong, "rule list").stdout
    assert change(pong, "rule load --replace -", listed)["rules"] == 2502
    assert ctl(pong, "rule list").stdout == listed
    assert "2501 rules name urllc" in ctl(pong, "slice del urllc").stderr


def test_the_c_api(world):
    process = world.run(["env", "UDPDK_CONFIG=loopback:", BUILD / "tests/policy_test"])
    process.finish()
    assert "PASSED" in process.stderr


def send_users(world, options, **settings):
    options = f"-f send -p {OURS} {options}"
    return world.app("pktgen", options, world.memif, address=PEERS, mode="thread", **settings)


@pytest.mark.tsan
def test_rules_change_under_load_and_slices_sort_an_overload(world, mode):
    receiver = world.app("pktgen", "-f recv --tunnel vxlan --work 100000", world.memif, mode=mode)
    receiver.process.wait_for_text("listening")
    change(receiver, "slice add urgent priority=1")
    change(receiver, "rule add vni=1000 slice=urgent")
    sender = send_users(world, "--tunnel vxlan --slices 16 --users 4 --services 2 -r 20000")
    while not receiver.drops().get("slice_full"):
        change(receiver, "rule load -", "".join(f"teid={n} count\n" for n in range(1, 200)))
        change(receiver, "rule load --replace -", "vni=1000 slice=urgent")
    sender.process.interrupt()
    wait_for(
        lambda: not any(
            lane["waiting"] for s in change(receiver, "slice list")["slices"] for lane in s["in"]
        ),
        "the backlog to go",
    )
    receiver.stop()
    lanes = [line for line in receiver.process.json_lines() if line["type"] == "lane"]
    assert [(line["slice"], line["lane"]) for line in lanes[:3]] == [(0, 7), (0, 6), (1, 7)]
    assert lanes[0]["lost"] == lanes[1]["lost"] == 0 < sum(line["lost"] for line in lanes)
    assert lanes[0]["median_us"] <= lanes[0]["p99_us"] and lanes[0]["jitter_us"] > 0


def test_max_rate_holds_a_sender_back_and_loses_nothing(world):
    sender, peer = world.agent("packet:eth0", more="max_rate = 8.528M"), world.socket(port=7)
    peer.setsockopt(socket.SOL_SOCKET, 35, 1)  # SO_TIMESTAMPNS
    assert sender("send", sender.socket(), PEERS, 7, 1000, 500) == (500, 0)
    times = [struct.unpack("qq", peer.recvmsg(1, 100)[1][0][2]) for _ in range(500)]
    assert times[-1][0] - times[0][0] + (times[-1][1] - times[0][1]) / 1e9 > 0.45


@pytest.mark.parametrize("queues", [1, 2])
@pytest.mark.tsan
def test_sockets_join_and_leave_a_group_under_load(world, queues):
    more = f"queues = {queues}\n[poller]\nspin_us = 10"
    _, config = world.config(world.memif, more=more)
    group = world.run([BUILD / "bench/udpdk-steering", 2, 8, "leave", "-c", config])
    group.wait_for_text("listening")
    rate = 10000 if SANITIZED else 40000
    sender = send_users(world, f"--tunnel gtpu --users 1024 -r {rate} --batch 16", more=more)
    group.wait_for_text("done", 60)
    sent, seen = sender.process.interrupt()["packets"], group.finish()
    assert (seen["received"], seen["reordered"], seen["under_load"]) == (sent, 0, True)
    assert min(seen["shares"]) > 0.5 * max(seen["shares"])


def test_overflow_reaches_linux_from_the_first_sender(world, device):
    world.peer.ip("address add 192.0.2.3/24 dev eth0")
    world.peer.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/conf/eth0/accept_local")
    agent, peer, node = world.agent(device), world.socket(), world.socket("192.0.2.3", 7)
    fd = agent.socket(7, timeout=0.1)
    agent.assert_echoes(fd, peer, b"hello", (OURS, 7))
    assert change(agent, "overflow 192.0.2.3")["nodes"] == 1
    for number in range(1500):
        peer.sendto(struct.pack("I", number) + bytes(2000 * (number % 50 == 0)), (OURS, 7))
        if number % 100 == 0:
            agent.stats()  # so that the device is never behind
    data, sender = node.recvfrom(3000)
    kept = struct.unpack_from("I", data)[0]
    assert sender == peer.getsockname() and 200 < kept < 1400
    assert [struct.unpack_from("I", node.recv(3000))[0] for _ in range(kept + 1, 1500)] == [
        *range(kept + 1, 1500)
    ]
    assert agent("count", fd) == kept and agent.drops() == {}
