"""The glue for OAI, under tests/clients/gtp_like.c, which calls it as OAI's releases do."""

import os
import struct
from pathlib import Path

import pytest
from frames import OURS, PEERS
from world import Instance, assert_echoes

from bench.lab import BUILD

GTP = 2152
N3, UPF = "198.51.100.1", "198.51.100.2"
PATTERNS = ["epoll", "thread", "batch"]


def start(world, config, *arguments):
    return world.run(["env", f"UDPDK_CONFIG={config}", BUILD / "tests/gtp_like", *arguments])


def add_n3(world):
    """A second link, which the kernel keeps."""
    world.host.ip(f"link add n3 up type veth peer name n3 netns {world.peer.path}")
    world.host.ip(f"address add {N3}/24 dev n3")
    world.peer.ip("link set n3 up")
    world.peer.ip(f"address add {UPF}/24 dev n3")


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.tsan
def test_the_address_decides_between_udpdk_and_the_kernel(world, pattern, device):
    add_n3(world)
    name, config = world.config(device)
    oai = start(world, config, pattern, OURS, N3, "127.0.0.1").wait_for_text("listening")
    du, upf = world.socket(), world.socket(UPF)
    for size in 0, 100, 1500 + 16, 9000:
        assert_echoes(du, bytes(size), (OURS, GTP))
        assert_echoes(upf, bytes(size), (N3, GTP))
    for number in range(300):
        du.sendto(b"%d" % number, (OURS, GTP))
    assert [du.recv(9) for _ in range(300)] == [b"%d" % number for number in range(300)]

    (ours,) = Instance(name, oai.pid).stats()["sockets"]
    assert (ours["address"], ours["rx_datagrams"], ours["tx_datagrams"]) == (OURS, 304, 304)
    assert f"GTP-U on {OURS} port {GTP} is on udpdk" in oai.stderr
    assert f"GTP-U on {N3} port {GTP} stays on the kernel" in oai.stderr
    assert f"GTP-U on 127.0.0.1 port {GTP} stays on the kernel" in oai.stderr
    assert oai.interrupt() == {"failures": 0}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_poller_process_has_no_real_time_policy(world, pattern):
    name, config = world.config(world.memif, mode="process")
    oai = start(world, config, pattern, OURS).wait_for_text("listening")
    assert world.ping(f"-p {OURS}:{GTP} -n 300 -s 1516", world.memif)["received"] == 300

    poller = Instance(name, oai.pid).stats()["poller"]["pid"]
    tasks = [*Path(f"/proc/{poller}/task").iterdir(), *Path(f"/proc/{oai.pid}/task").iterdir()]
    real_time = [task for task in tasks if os.sched_getscheduler(int(task.name)) == os.SCHED_RR]
    assert len(real_time) == 1 and real_time[0].parents[1].name == str(oai.pid)  # the receiver
    assert oai.interrupt() == {"failures": 0}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_without_a_configuration_nothing_changes(world, pattern):
    add_n3(world)
    oai = start(world, "", pattern, N3).wait_for_text("listening")
    assert_echoes(world.socket(UPF), bytes(1516), (N3, GTP))
    assert oai.interrupt() == {"failures": 0}
    assert oai.stderr == "listening\n"


def test_a_fault_is_not_hidden_by_the_kernel(world):
    add_n3(world)
    oai = start(world, world.config("xdp:nothing")[1], "thread", N3)
    assert oai.popen.wait() == 1
    assert "no such interface" in oai.stderr and "udpdk has not started" in oai.stderr

    oai = start(world, world.config("packet:eth0")[1], "thread", "192.0.2.77")
    assert oai.popen.wait() == 1
    assert "neither the kernel nor $UDPDK_CONFIG has the address" in oai.stderr


def test_senders_of_mixed_priority_on_one_core_lose_nothing(world, device):
    du = world.socket(port=GTP)
    core = str(max(os.sched_getaffinity(0)))
    config = f"UDPDK_CONFIG={world.config(device)[1]}"
    command = ["taskset", "-c", core, "env", config, BUILD / "tests/gtp_like"]
    oai = world.run([*command, "senders", OURS, PEERS])
    received = [struct.unpack_from("ii", du.recv(2000)) for _ in range(4 * 2000)]
    assert oai.finish() == {"failures": 0}
    for sender in range(4):
        assert [number for who, number in received if who == sender] == list(range(2000))
