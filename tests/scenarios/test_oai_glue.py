"""The glue for OAI, under tests/clients/oai/gtp_like.c, which calls it as OAI's releases do."""

import os
import re
import socket
import struct
from pathlib import Path

import pytest
from beside import kernels_datagrams, paths_of
from frames import OURS, PEERS
from world import PATIENCE, RUN, SANITIZED, Instance, assert_echoes

from bench.lab import BUILD, program, wait_for
from bench.usage import status_kb

GTP = 2152
N3, UPF = "198.51.100.1", "198.51.100.2"
FRONTHAUL = BUILD / "tests/libfronthaul_like.so"
AS_IN_OAIS_COMPOSE_FILE = ["setpriv", "--bounding-set=-all,+sys_nice", "--inh-caps=-all"]
PATTERNS = ["epoll", "thread", "batch"]


def start(world, config, *arguments, more=()):
    return world.run(["env", f"UDPDK_CONFIG={config}", *more, BUILD / "tests/gtp_like", *arguments])


def add_n3(world):
    """A second link, which the kernel keeps."""
    world.host.ip(f"link add n3 up type veth peer name n3 netns {world.peer.path}")
    world.host.ip(f"address add {N3}/24 dev n3")
    world.peer.ip("link set n3 up")
    world.peer.ip(f"address add {UPF}/24 dev n3")


@pytest.mark.parametrize("pattern", PATTERNS)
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

    (ours,) = (
        each for each in Instance(name, oai.pid).stats()["sockets"] if each["path"] != "kernel"
    )
    assert (ours["address"], ours["rx_datagrams"], ours["tx_datagrams"]) == (OURS, 304, 304)
    assert f"GTP-U on {OURS} port {GTP} is on udpdk" in oai.stderr
    assert f"GTP-U on {N3} port {GTP} stays on the kernel" in oai.stderr
    assert f"GTP-U on 127.0.0.1 port {GTP} stays on the kernel" in oai.stderr
    assert oai.interrupt() == {"failures": 0}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_daemon_that_a_real_time_thread_starts_has_no_such_policy(world, pattern):
    name, config = world.config(world.memif, mode="process")
    oai = start(world, config, pattern, OURS).wait_for_text("listening")
    assert world.ping(f"-p {OURS}:{GTP} -n 300 -s 1516", world.memif)["received"] == 300

    stats = Instance(name, oai.pid).stats()
    parent = Path(f"/proc/{stats['pid']}/stat").read_text().split()[3]
    pids = parent, stats["pid"], stats["poller"]["pid"]
    tasks = [int(task) for pid in pids for task in os.listdir(f"/proc/{pid}/task")]
    assert {os.sched_getscheduler(task) for task in tasks} == {os.SCHED_OTHER}
    assert oai.interrupt() == {"failures": 0}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_without_a_configuration_nothing_changes(world, pattern):
    add_n3(world)
    oai = start(world, "", pattern, N3).wait_for_text("listening")
    assert_echoes(world.socket(UPF), bytes(1516), (N3, GTP))
    assert oai.interrupt() == {"failures": 0}
    assert oai.stderr == "listening\n"


def test_if_udpdk_cannot_start_the_kernel_serves_its_own_address_and_says_so(world):
    add_n3(world)
    oai = start(world, world.config("xdp:nothing")[1], "batch", N3).wait_for_text("listening")
    assert_echoes(world.socket(UPF), b"x", (N3, GTP))
    assert "no such interface" in oai.stderr
    assert "stays on the kernel: udpdk has not started" in oai.stderr


@pytest.mark.parametrize(
    ("device", "verdict"), [("xdp:nothing", "udpdk has not started"), ("packet:eth0", "neither")]
)
def test_an_address_that_nobody_has_ends_the_start(world, device, verdict):
    oai = start(world, world.config(device)[1], "thread", "192.0.2.77")
    assert oai.popen.wait() == 1 and oai.stdout == ""  # and not by gtp_like's own exit
    assert f"GTP-U on 192.0.2.77 port {GTP} fails: {verdict}" in oai.stderr


@pytest.mark.parametrize("address", ["0.0.0.0", "fe80::1%nothing"])
def test_a_start_that_would_leave_n3_dead_fails(world, address):
    oai = start(world, world.config("xdp:nothing")[1], "thread", address)
    assert oai.popen.wait(PATIENCE) == 1
    assert f"GTP-U on {address} port {GTP} fails" in oai.stderr


def test_peers_remain_if_the_port_cannot_start(world):
    add_n3(world)
    peers = ["env", f"UDPDK_SAME_HOST={world.folder}/peers"]
    oai = start(world, "xdp:nothing", "thread", N3, more=peers).wait_for_text("listening")
    assert f"{N3} port {GTP} is on udpdk" in oai.stderr
    assert_echoes(world.socket(UPF), b"x", (N3, GTP))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_wildcard_is_accelerated(world, kernels_address, pattern):
    add_n3(world)
    oai = start(world, "xdp:eth0", pattern, "0.0.0.0").wait_for_text("listening")
    du = world.socket()
    for _ in range(100):
        assert_echoes(du, b"x", (OURS, GTP))
    assert_echoes(world.socket(UPF), b"x", (N3, GTP))
    assert kernels_datagrams(world.host) == (1, 1)
    assert oai.interrupt() == {"failures": 0}


@pytest.mark.parametrize("address", [OURS, None], ids=["own", "shared"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_sidecars_restart_is_no_error_to_the_receiver(world, pattern, address):
    if not address:
        world.host.ip(f"address add {OURS}/24 dev eth0")
    daemon, du = world.daemon("xdp:eth0", address=address), world.socket()
    oai = start(world, daemon.path, pattern, OURS, more=AS_IN_OAIS_COMPOSE_FILE)
    oai.wait_for_text("listening")
    assert_echoes(du, b"before", (OURS, GTP))
    daemon.popen.terminate()
    daemon.popen.wait()
    oai.wait_for_text("the instance has gone")
    again = world.run([BUILD / "bin/udpdk-daemon", "-c", daemon.path])
    oai.wait_for_text("joined the instance again")
    assert_echoes(du, b"after", (OURS, GTP))
    assert oai.interrupt() == {"failures": 0}
    again.interrupt()


def test_the_sidecars_capabilities_are_enough(world, kernels_address):
    compose = (Path(__file__).parents[2] / "oai_patch/compose.sidecar.yaml").read_text()
    granted = re.search(r"cap_add: \[(.*)\]", compose)[1].lower().replace(" ", "+")
    sidecar = ["setpriv", f"--bounding-set=-all,+{granted}"]
    daemon = world.run([*sidecar, program("daemon"), "-i", "eth0"])
    wait_for(lambda: world.run([*sidecar, program("ctl"), "stats"]).popen.wait() == 0, "health")
    oai = start(world, "xdp:eth0", "batch", OURS, more=AS_IN_OAIS_COMPOSE_FILE)
    oai.wait_for_text("listening")
    du = world.socket()
    for _ in range(100):
        assert_echoes(du, b"x", (OURS, GTP))
    assert kernels_datagrams(world.host) == (0, 0), daemon.stderr
    assert oai.interrupt() == {"failures": 0}
    daemon.popen.terminate()
    assert daemon.popen.wait(PATIENCE) == 0 and "stays user 0" not in daemon.stderr


@pytest.mark.parametrize("pattern", PATTERNS)
def test_same_host_peers_need_no_capability(world, kernels_address, pattern):
    peers = f"UDPDK_SAME_HOST={world.folder}/peers"
    more = [peers, *AS_IN_OAIS_COMPOSE_FILE]
    oai = world.run(["env", *more, BUILD / "tests/gtp_like", pattern, OURS])
    oai.wait_for_text("listening")
    ping = [BUILD / "bin/udpdk-pingpong", "-c", "same-host:", "--json", "-f", "ping", "-n", 3000]
    done = world.run(["env", *more, *ping, "-d", 100, "-p", f"{OURS}:{GTP}"], world.peer).finish()
    assert done["received"] == 3000 and max(kernels_datagrams(world.host)) < 1500
    assert oai.interrupt() == {"failures": 0}


def test_mlockall_does_not_fill_the_instances_memory(world):
    oai = start(world, world.config("xdp:eth0")[1], "batch", OURS).wait_for_text("listening")
    assert_echoes(world.socket(), b"x", (OURS, GTP))
    assert status_kb(oai.pid, "VmLck") > 0 or SANITIZED  # the sanitizers ignore that call
    assert status_kb(oai.pid, "VmRSS") < 300_000
    assert oai.interrupt() == {"failures": 0}


def test_a_port_that_is_taken_ends_the_start(world, kernels_address):
    world.socket(OURS, GTP, world.host)
    oai = start(world, "xdp:eth0", "thread", OURS)
    assert oai.popen.wait() == 1 and oai.stdout == ""
    assert "fails: Address already in use" in oai.stderr


def remove_fronthauls_pages():
    for path in Path("/run/hugepages").glob("wls_0*"):
        path.unlink()


@pytest.mark.parametrize("order", ["BEFORE", "AFTER"])
def test_the_fronthaul_starts_its_dpdk_in_either_order(world, device, order):
    if not os.path.ismount("/run/hugepages"):
        pytest.skip("needs hugepages")
    world.stack.callback(remove_fronthauls_pages)
    more = [f"FRONTHAUL_{order}={FRONTHAUL}"]
    oai = start(world, world.config(device)[1], "batch", OURS, more=more)
    assert "the fronthaul runs" in oai.wait_for_text("listening").stderr
    assert_echoes(world.socket(), bytes(1516), (OURS, GTP))
    assert "udpdk-dpdk" not in Path(f"/proc/{oai.pid}/maps").read_text()
    assert oai.interrupt() == {"failures": 0}


def test_srsrans_gateway_runs_unchanged_beside_its_own_dpdk(world, kernels_address):
    if not os.path.ismount("/run/hugepages"):
        pytest.skip("needs hugepages")
    world.stack.callback(remove_fronthauls_pages)
    gnb = world.run([*RUN, "-i", "eth0", BUILD / "tests/gateway_like", OURS, "eth0", FRONTHAUL])
    gnb.wait_for_text("listening")
    upf = world.socket()
    upf.setsockopt(socket.IPPROTO_IP, socket.IP_RECVTOS, 1)
    for first in range(0, 1000, 50):
        payloads = [b"%100d" % number for number in range(first, first + 50)]
        for payload in payloads:
            upf.sendto(payload, (OURS, GTP))
        replies = [upf.recvmsg(999, 99)[:2] for _ in payloads]
        assert replies == [(each, [(0, socket.IP_TOS, bytes([46 << 2]))]) for each in payloads]
    gnb.popen.terminate()
    gnb.popen.wait()
    assert paths_of(gnb)[0][0] == 1000 and paths_of(gnb)[1] == (0, 0)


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
