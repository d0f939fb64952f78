"""udpdk-daemon: its life, its privileges, its policy files and its clients."""

import json
import os
import random
import signal
import socket
from pathlib import Path

import pytest
from beside import give_the_kernel_our_addresses
from frames import OURS
from world import PATIENCE, SANITIZED, assert_echoes, entries_of, files_of_instances, output_of

from bench.lab import BUILD, program, wait_for


def status_of(pid, task=None):
    lines = Path(f"/proc/{pid}/task/{task or pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def assert_serves(world, client, port=5000):
    fd = client.socket(port)
    client.assert_echoes(fd, world.socket(), b"hello", (OURS, port))
    assert client("close", fd) == 0


def leave(client):
    client.popen.stdin.close()
    assert client.popen.wait(PATIENCE) == 0


def test_it_serves_a_client_without_any_privilege(world, device):
    daemon = world.daemon(device)
    stats = daemon.stats()
    for pid in stats["pid"], stats["poller"]["pid"]:
        for task in os.listdir(f"/proc/{pid}/task"):
            status = status_of(pid, task)
            assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
            assert (status["CapPrm"], status["NoNewPrivs"]) == (["0" * 16], ["1"])
    assert "memfd" not in Path(f"/proc/{daemon.pid}/maps").read_text()
    assert "huge" not in Path(f"/proc/{daemon.pid}/maps").read_text()

    client = world.client(daemon)
    assert_serves(world, client)
    leave(client)
    assert daemon.popen.poll() is None


def test_it_tells_systemd_when_it_is_ready_and_when_it_stops(world):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.settimeout(PATIENCE)
        systemd.bind(path := str(world.folder / "notify"))
        name, config = world.config("packet:eth0")
        daemon = world.run(["env", f"NOTIFY_SOCKET={path}", program("daemon"), "-c", config])
        assert systemd.recv(100) == b"READY=1"
        assert json.loads(output_of(program("ctl"), "stats", "--json"))["name"] == name
        daemon.popen.terminate()
        assert systemd.recv(100) == b"STOPPING=1"
        daemon.finish()
        assert not files_of_instances()


def test_a_killed_instance_is_started_again(world):
    daemon = world.daemon("xdp:eth0")
    os.kill(first := daemon.child(), signal.SIGKILL)
    wait_for(lambda: daemon.process.stderr.count("the poller is") == 2, "a new instance")
    assert "the instance has died (Killed), and is started again" in daemon.process.stderr
    assert daemon.child() != first
    assert_serves(world, world.client(daemon))


def test_it_starts_at_once_after_its_predecessor_was_killed(world, kernels_address):
    def start():
        return world.run([program("daemon"), "-i", "eth0"]).wait_for_text("the poller is")

    for _ in range(3):
        start().kill()
    start().interrupt()


def test_a_poller_process_runs_for_memif_without_privilege(world):
    daemon = world.daemon(world.memif, mode="process")
    assert status_of(daemon.stats()["poller"]["pid"])["Uid"] == status_of(daemon.child())["Uid"]
    pong = world.run([program("pingpong"), "-c", daemon.path, "-f", "pong"])
    pong.wait_for_text("listening")
    assert world.ping("-n 3", world.memif)["lost"] == 0


def test_the_doctor_finds_no_fault_in_a_running_daemon(world):
    daemon = world.daemon("xdp:eth0")
    assert "can be joined" in world.host.run(program("ctl"), "doctor", "-c", daemon.path)


def rules_of(daemon):
    listed = json.loads(output_of(program("ctl"), "-n", daemon.name, "rule", "list", "--json"))
    return sorted(rule["rule"] for rule in listed["rules"])


def with_policy(world):
    (world.folder / "slices").write_text("urllc priority=7\n")
    (world.folder / "rules").write_text("dst_port=5001 drop\nteid=7 slice=urllc\n")
    intent = {"operation": "create", "slice": {"name": "embb"}, "flows": [{"teid": 8}]}
    (world.folder / "intent").write_text(json.dumps(intent))
    return "[policy]\nrules = rules\nintents = intent\nslices = slices"


def test_any_instance_reads_its_policy_at_the_start(world):
    agent = world.agent("packet:eth0", more=with_policy(world))
    assert len(rules_of(agent)) == 3
    agent.socket(5001)
    world.socket().sendto(b"x", (OURS, 5001))
    agent.await_drops(rule=1)


def test_sighup_replaces_the_policy_or_leaves_all_of_it(world):
    daemon = world.daemon("packet:eth0", more=with_policy(world))
    first = rules_of(daemon)
    assert len(first) == 3

    (world.folder / "rules").write_text("dst_port=5002 drop\nteid=7 slice=absent\n")
    daemon.popen.send_signal(signal.SIGHUP)
    daemon.process.wait_for_text("stay as they were")
    assert "rules:2: " in daemon.process.stderr
    assert rules_of(daemon) == first
    os.kill(crashed := daemon.child(), signal.SIGKILL)
    wait_for(lambda: daemon.child() != crashed, "a new instance")
    assert rules_of(daemon) == first

    (world.folder / "rules").write_text("dst_port=5002 drop\n")
    daemon.popen.send_signal(signal.SIGHUP)
    daemon.process.wait_for_text("reloaded: 2 rules")
    client = world.client(daemon)
    assert_serves(world, client, 5001)
    world.socket().sendto(b"x", (OURS, 5002))
    daemon.await_drops(rule=1)
    leave(client)


def test_rules_outlast_a_restart_for_a_new_interface(world):
    daemon = world.daemon("packet:eth0")
    output_of(program("ctl"), "-n", daemon.name, "slice", "add", "urllc", "priority=7")
    output_of(program("ctl"), "-n", daemon.name, "rule", "add", "teid=7", "slice=urllc")
    before, first = rules_of(daemon), daemon.child()
    world.set_queues(1)
    wait_for(lambda: daemon.child() != first, "a new instance")
    assert rules_of(daemon) == before != []


def test_a_client_changes_the_policy(world):
    daemon = world.daemon("packet:eth0")
    test = [BUILD / "tests/policy_test", "a_new_instance_*"]
    process = world.run(["env", f"UDPDK_CONFIG={daemon.path}", *test])
    process.finish()
    assert "joined the instance as a client" in process.stderr and "PASSED" in process.stderr


def test_256_clients_come_and_go_in_any_order(world):
    daemon, udp = world.daemon("xdp:eth0"), world.socket()
    count = 32 if SANITIZED else 256
    echo = [program("pingpong"), "-c", daemon.path, "-f", "pong", "--bind"]
    clients = {port: world.run([*echo, port]) for port in range(2000, 2000 + count)}
    for client in clients.values():
        client.wait_for_text("listening")
    assert len(daemon.stats()["members"]) == 1 + count

    for port in random.sample([*clients], count // 4):
        clients[port].kill()
        clients[port] = world.run([*echo, port])
    for port, client in clients.items():
        client.wait_for_text("listening")
        assert_echoes(udp, b"x", (OURS, port))
    for port in random.sample([*clients], count):
        clients[port].popen.send_signal(random.choice([signal.SIGINT, signal.SIGKILL]))
    wait_for(lambda: len(daemon.stats()["members"]) == 1, "all to have gone")


@pytest.mark.parametrize("address", [OURS, None])
def test_a_client_that_asks_for_nonsense_harms_nobody(world, address):
    """$ROGUE is the seed and the number of connections."""
    if not address:
        give_the_kernel_our_addresses(world)
    daemon = world.daemon("xdp:eth0", address=address)
    bystander, first = world.client(daemon), daemon.child()
    fd = bystander.socket(5000)
    before = len(entries_of(f"/proc/{first}/fd"))
    rogue = [BUILD / "tests/rogue", daemon.path, *os.environ.get("ROGUE", "1 200").split()]
    try:
        assert min(world.run(rogue).finish(3000).values()) > 2000
    finally:
        print(daemon.process.stderr[-3000:])
    wait_for(lambda: len(daemon.stats()["members"]) == 2, "the rogue's connections to go")
    assert daemon.child() == first
    bystander.assert_echoes(fd, world.socket(), b"hello", (OURS, 5000))
    assert [each["port"] for each in daemon.stats()["sockets"]] == [5000]
    assert len(entries_of(f"/proc/{first}/fd")) < before + 32  # sleepers' doorbells stay
    leave(bystander)
