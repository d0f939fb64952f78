"""Same-host peers as their operator meets them: starting them, and looking inside."""

import errno
import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from beside import kernels_datagrams
from peers import (
    PORT,
    WITHOUT_PRIVILEGE,
    A,
    B,
    Puppet,
    config_without_port,
    pass_some,
    take_shortcut,
)
from world import output_of

from bench.lab import BUILD, program, wait_for

TO = (B, PORT)


def test_stats_and_the_list_of_peers(net):
    a, b = net.pair(run=["--json"])
    pass_some(a, b, count=100)
    a.tell("select.select([udp], [], [], 20) and None")
    (sender,) = json.loads(output_of(program("ctl"), "peers", "--json", net.folder))["senders"]
    (flow,) = sender["flows"]
    assert (sender["address"], sender["port"], flow["address"], flow["port"]) == (A, PORT, *TO)
    assert f"{B}:{PORT}" in output_of(program("ctl"), "peers", UDPDK_SAME_HOST=str(net.folder))
    b(f"send({A, PORT})")
    a.answer()
    total = a("number")
    sent, received = (json.loads(each.end()) for each in (a, b))
    assert sent["same_host"]["sent"] == received["same_host"]["received"] == flow["sent"] > 50
    assert sent["kernel"]["sent"] == received["kernel"]["received"] == total - flow["sent"]


def test_the_variable_alone_is_enough(net):
    preload = f"LD_PRELOAD={next(BUILD.glob('**/libudpdk-preload.so'))}"
    a = Puppet(net.world, net.add(A), ["env", preload, f"UDPDK_SAME_HOST={net.folder}"])
    a(f"bind({A!r}, 0)")
    take_shortcut(a, net.peer(net.add(B), B))


def test_a_folder_that_cannot_be_used_is_refused(net):
    command = [program("run"), "--same-host", "/proc/none", "true"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 125 and "cannot make the peers' folder /proc/none" in done.stderr


def test_the_doctor_asks_nothing_of_the_host_for_peers_alone(world):
    config = config_without_port(world)
    findings = json.loads(output_of(program("ctl"), "doctor", "--json", "-c", config))["findings"]
    assert [each["check"] for each in findings] == ["configuration", "device", "start"]


@pytest.mark.parametrize("way", [[], ["--zero-copy", "--batch=8"], ["--batch=8"]])
def test_linked_programs_need_no_port(net, way):
    config = config_without_port(net.world)
    hosts = net.add(A), net.add(B)
    words = [*WITHOUT_PRIVILEGE, program("pktgen"), "-c", config, "--json", *way]
    sink = net.world.run([*words, "-f", "recv"], hosts[1]).wait_for_text("listening")
    sent = net.world.run([*words, "-f", "send", "-p", B, "-r", 500, "-t", 1], hosts[0]).finish()
    wait_for(
        lambda: "sleep" in Path(f"/proc/{sink.pid}/status").read_text(), "the sink to read all"
    )
    total = sink.interrupt()
    assert (total["packets"], total["reordered"]) == (sent["packets"], 0)
    assert kernels_datagrams(hosts[0])[1] < sent["packets"] / 2


def test_without_an_instance_no_slice_can_be_held(world):
    config = config_without_port(world)
    assert world.client(SimpleNamespace(name="", path=config))("hold") == -errno.ENETDOWN


@pytest.fixture
def on_ports(net):
    """Both have an instance on the interface that they reach each other by."""
    a, b = net.pair(before=[], run=["-i", "eth0"])
    yield a, b
    a.end(), b.end()


def stats_of(puppet):
    for each in json.loads(output_of(program("ctl"), "list", "--json"))["instances"]:
        stats = json.loads(output_of(program("ctl"), "stats", "--json", "-n", each["name"]))
        if any(entry["pid"] == puppet.popen.pid for entry in stats["sockets"]):
            return stats
    raise AssertionError("it has no instance")


def test_beside_a_port_the_instance_counts_the_flow(on_ports):
    a, b = on_ports
    for _ in range(10):
        pass_some(a, b, count=30)
    (ours,), (theirs,) = stats_of(a)["sockets"], stats_of(b)["sockets"]
    assert ours["tx_same_host"] == theirs["rx_same_host"] == b("by_peers()") > 100
    assert theirs["rx_datagrams"] >= theirs["rx_same_host"]


@pytest.mark.parametrize("side", [0, 1])
def test_a_rule_applies_to_the_flow(on_ports, side):
    a, b = on_ports
    name = stats_of(on_ports[side])["name"]
    output_of(program("ctl"), "rule", "add", "-n", name, f"dir={('out', 'in')[side]}", "drop")
    a(f"send({TO}, 20, gap=0.001)")
    b("drain(0.05)")
    a(f"send({TO}, 20, gap=0.001)")
    assert b("drain(0.05)") == []
    output_of(program("ctl"), "rule", "del", "-n", name, "all")
    take_shortcut(a, b)


def test_a_capture_sees_the_flow(net, on_ports):
    a, b = on_ports
    name, file = stats_of(a)["name"], net.world.folder / "capture"
    words = "capture", "-n", name, "--count", 20, "-w", file, "udp"
    capture = net.world.run([program("ctl"), *words])
    wait_for(lambda: pass_some(a, b) < 0 or capture.popen.poll() is not None, "twenty frames")
    capture.finish()
    take_shortcut(a, b)
