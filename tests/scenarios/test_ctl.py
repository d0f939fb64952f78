"""What an operator sees of an instance: udpdk-ctl, DPDK's telemetry and the log."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from frames import OURS, PEER_MAC, PEERS
from prometheus_client.parser import text_string_to_metric_families
from world import assert_echoes, files_of_instances, stop

from bench.lab import program, wait_for


def ctl(options):
    return subprocess.run([program("ctl"), *options.split()], capture_output=True, text=True)


def text_of(options):
    return " ".join(ctl(options).stdout.split())


def json_of(options):
    return json.loads(ctl(f"{options} --json").stdout)


def test_stats_has_ports_sockets_and_drops(world):
    assert "no instance is running" in ctl("stats").stderr
    pong, udp = world.pong("xdp:eth0"), world.socket()
    udp.sendto(b"", (OURS, 9))
    assert_echoes(udp, bytes(100))

    stats = pong.stats()
    assert (stats["ports"][0]["rx_packets"], stats["ports"][0]["tx_packets"]) == (3, 4)
    assert stats["ports"][0]["tx_bytes"] == 60 + 60 + 70 + 142  # ARP twice, ICMP, the echo
    assert {stats["sockets"][0][key] for key in ("rx_bytes", "tx_bytes")} == {100}
    assert text_of("stats").endswith("drops no_socket 1 no socket is bound to the port")
    assert all(reason in text_of("stats --all") for reason in stats["drops"])
    assert text_of("ports").startswith("port0 xdp:eth0 192.0.2.1")
    assert text_of("sockets").endswith("0.0.0.0:10001 1 0 0 1 0 *")
    assert text_of("ports") in text_of("stats") and text_of("sockets") in text_of("stats")
    assert json_of("ports")["ports"] == stats["ports"]
    assert json_of("sockets")["sockets"] == stats["sockets"]


def test_list_and_choosing_an_instance(world):
    assert json_of("list") == {"instances": []}
    first, second = world.pong(world.memif, mode="process"), world.pong("packet:eth0")
    assert f"--name: {first.name} {second.name}" in ctl("stats").stderr
    assert f"are running: {first.name} {second.name}" in ctl("stats --name other").stderr
    assert f"{first.name} {first.pid} udpdk-pingpong running process 1 1" in text_of("list")

    stop(first.pid)
    listed = json_of("list")["instances"]
    os.kill(first.pid, signal.SIGCONT)
    assert [each["state"] for each in listed] == ["silent", "running"]


def test_a_dead_instance_is_not_listed_for_its_childs_sake(world):
    agent = world.agent("packet:eth0")
    child = agent("fork")
    world.stack.callback(os.kill, child, signal.SIGKILL)
    agent.popen.kill()
    agent.popen.wait()
    assert json_of("list") == {"instances": []}
    world.pong(world.memif)  # clears the files


def test_neighbours_and_routes(world):
    agent = world.agent("packet:eth0", more="gateway = 192.0.2.9\nqueues = 2")
    fd = agent.socket(7)
    agent.assert_echoes(fd, world.socket(), b"hello", (OURS, 7))
    assert agent("send", fd, "198.51.100.1", 7, 10, 3) == (3, 0)

    found = {each["address"]: each for each in json_of("neigh")["neighbours"]}
    assert len(json_of("neigh")["neighbours"]) == 2
    assert (found[PEERS]["mac"], found[PEERS]["state"]) == (PEER_MAC.hex(":"), "reachable")
    assert found["192.0.2.9"]["mac"] is None
    assert f"{PEERS} eth0 {PEER_MAC.hex(':')} reachable" in text_of("neigh")
    assert text_of("routes") == "192.0.2.0/24 dev eth0 0.0.0.0/0 via 192.0.2.9 dev eth0"


def test_a_shared_interface_points_to_the_kernels_tables(world):
    world.host.ip(f"address add {OURS}/24 dev eth0")
    world.pong("xdp:eth0", address=None)
    assert json_of("routes") == {"routes": [], "kernel_interfaces": ["eth0"]}
    assert '"ip neigh"' in text_of("neigh")


def test_the_rates_add_up_to_what_was_sent(world):
    world.pong("xdp:eth0")
    udp = world.socket()
    assert_echoes(udp, b"the neighbours are known")
    watch = world.run([program("ctl"), "stats", "--interval", "0.05", "--json"])
    watch.wait_for_text("rx_pps")
    for _ in range(40):
        assert_echoes(udp, bytes(58))
    world.wire().send(b"\xff" * 60)

    def total(rate_in):
        return round(sum(rate_in(line) * line["seconds"] for line in watch.json_lines()))

    wait_for(lambda: total(lambda line: line["drops_pps"].get("frame_type", 0)) == 1, "the drop")
    watch.interrupt()
    assert total(lambda line: line["ports"][0]["tx_pps"]) == 40
    assert total(lambda line: line["ports"][0]["tx_bps"]) == 40 * 100 * 8
    assert text_of("stats --count 2 --interval 0.01").count("port0 up") == 2


def test_metrics_are_prometheuss_and_keep_text_as_text(world):
    device = f'memif:{world.folder}/ü"\\n%s{{}}'
    agent = world.agent(device)
    fd = agent.socket(7)
    for port, count in (7, 3), (9, 2):
        assert agent("send", fd, OURS, port, 10, count) == (count, 0)

    families = list(text_string_to_metric_families(ctl("metrics").stdout))
    samples = [sample for family in families for sample in family.samples]

    def value_of(name, **labels):
        labels["name"] = agent.name
        (found,) = (s for s in samples if s.name == name and labels.items() <= s.labels.items())
        return found.value

    assert agent.stats()["ports"][0]["device"] == device
    assert value_of("udpdk_port_link_up", port="0", device=device) == 0
    assert value_of("udpdk_drops_total", reason="no_socket") == 2
    assert value_of("udpdk_socket_rx_queued", local="0.0.0.0:7", fd=str(fd)) == 3
    assert value_of("udpdk_up", program="agent") == 1
    assert {family.type for family in families} == {"counter", "gauge"}
    assert sum(len(each["samples"]) for each in json_of("metrics").values()) == len(samples)


def telemetry_of(instance):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        if client.connect_ex(f"/run/dpdk/udpdk-{instance.name}/dpdk_telemetry.v2"):
            return None
        client.recv(1024)
        client.send(b"/udpdk/counters")
        return json.loads(client.recv(1 << 16))["/udpdk/counters"]


def test_telemetry_has_the_counters_even_after_a_childs_exit(world, mode):
    agent = world.agent(world.memif, mode=mode)
    assert agent("send", agent.socket(), OURS, 9, 10, 2) == (2, 0)
    assert telemetry_of(agent)["drop_no_socket"] == 2
    assert agent("fork_and_exit") == 0
    assert wait_for(lambda: telemetry_of(agent), "telemetry")["drop_no_socket"] == 2


TRESPASS = """
import os, socket, sys
os.setuid(65534)
for path in sys.argv[1:]:
    if socket.socket(socket.AF_UNIX).connect_ex(path) != 13 or os.access(path, os.R_OK):
        print(path)
"""


def test_other_users_reach_nothing_whatever_the_umask(world):
    before = os.umask(0)
    try:
        world.pong(world.memif, mode="process")
    finally:
        os.umask(before)
    paths = [str(p) for top in files_of_instances() for p in (top, *top.glob("*"))]
    assert {"control", "dpdk_telemetry.v2", "mp_socket"} <= {Path(path).name for path in paths}
    assert any("hugepages" in path for path in paths)
    assert subprocess.check_output([sys.executable, "-c", TRESPASS, *paths], text=True) == ""


def test_clients_that_say_nothing_or_nonsense_harm_nobody(world):
    pong = world.pong("packet:eth0")
    for request in b"", b"stats", b"\xff\n", b'capture {"filter":[[255,0,0,0]]}\n':
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(f"/run/udpdk/{pong.name}/control")
            client.sendall(request)
            assert "error" in json.loads(client.makefile().readline())
    assert_echoes(world.socket(), b"hello")


def test_the_log_level_comes_from_the_environment(world, monkeypatch):
    monkeypatch.setenv("UDPDK_LOG", "Info")
    pong = world.pong("packet:eth0")
    world.peer.ip("link set eth0 down")
    pong.process.wait_for_text("udpdk: port0's link is down")
    for level, expected in ("warning", ""), ("loud", "UDPDK_LOG is none of"), ("debug", "EAL:"):
        monkeypatch.setenv("UDPDK_LOG", level)
        other = world.pong(world.memif)
        other.stop()
        assert expected in other.process.stderr
        assert ("the poller is" in other.process.stderr) == (level != "warning")
