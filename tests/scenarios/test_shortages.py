"""Too little memory, address space or room in /run: a clear error, and nothing lost."""

import contextlib
import errno
import os
import resource
import socket
import subprocess
from pathlib import Path

import pytest
from frames import OURS, PEERS
from test_doctor import ADDRESS, doctor
from test_policy import change, ctl
from test_start_errors import refusal
from world import ROOT, SANITIZED, Agent

from bench.lab import BUILD, program, wait_for
from bench.usage import status_kb

pytestmark = pytest.mark.every_driver

ETH_P_ARP = 0x806
INTENT = '{"operation": "create", "slice": {"name": "a"}, "flows": [%s]}'
unsanitized = pytest.mark.skipif(SANITIZED, reason="optional: ASan keeps memory and addresses")

SMALL_RUN = [
    *("unshare", "--mount", "sh", "-c"),
    "umount --lazy /run/hugepages && mount -t tmpfs -o size=1M x /run && mkdir /run/hugepages"
    ' && mount -t hugetlbfs x /run/hugepages && exec "$@"',
    "-",
]
SMALL_QUOTA = [
    *("unshare", "--mount", "sh", "-c"),
    'umount --lazy /run/hugepages && mount -t hugetlbfs -o size=20M x /run/hugepages && exec "$@"',
    "-",
]
SMALL_FILES = ["prlimit", f"--fsize={1 << 20}"]
NO_BPF = ["setpriv", "--bounding-set=-all,+net_admin,+net_raw,+ipc_lock"]
NO_RAW = ["setpriv", "--bounding-set=-net_raw"]
LITTLE_MEMLOCK = ["prlimit", f"--memlock={8 << 20}", "setpriv", "--bounding-set=-ipc_lock"]
FEW_ADDRESSES = ["prlimit", f"--as={8 << 30}"]


def test_the_lab_hides_the_hosts_hugetlbfs(world):
    inner = f"env -u UDPDK_LAB {ROOT}/scripts/lab grep hugetlbfs /proc/mounts"
    command = f"mount -t hugetlbfs host {world.folder} && {inner}"
    mounts = subprocess.check_output(["unshare", "--mount", "sh", "-c", command], text=True)
    assert [line.split()[1] for line in mounts.splitlines()] == ["/run/hugepages"]


@unsanitized
def test_no_text_takes_much_memory_or_leaves_any_behind(world):
    pong = world.pong(world.memif, more="[dpdk]\nhugepages = off")
    change(pong, "intent -", INTENT % '{"teid": 1}')
    before = pong.memory_kb()
    room = (status_kb(pong.pid, "VmData") << 10) + (400 << 20)
    resource.prlimit(pong.pid, resource.RLIMIT_DATA, (room, room))
    flows = ",".join(f'{{"teid": {n}}}' for n in range(262_144))
    for command, text, message in (
        ("intent", INTENT % ("{}," * 20_000_000), "no field to match"),
        ("intent", INTENT % ('{"teid": [%s]}' % ("{}," * 5_000_000)), "teid=?: write a number"),
        ("intent", INTENT % ('{"teid": "%s"}' % ("7" * 60_000_000)), "over 64 KiB"),
        ("intent", INTENT.replace('"a"', "[%s]") % ("{}," * 5_000_000, ""), "name=?: write"),
        ("intent", INTENT % (flows + ', {"vni": 1}'), "one more"),
        ("rule load", "".join(f"vni={n} drop\n" for n in range(262_144)), "one more"),
    ):
        assert message in ctl(pong, f"{command} -", text).stderr
        assert pong.memory_kb() - before < 24 << 10
    assert change(pong, "intent -", INTENT % flows)["flows"] == 262_144


@pytest.mark.parametrize(
    ("device", "more", "wrapper", "remedy"),
    [
        ("MEMIF", "[poller]\nmode = process", SMALL_RUN, "KB for its files in /var/run"),
        ("xdp:eth0", "", LITTLE_MEMLOCK, "ulimit -l (RLIMIT_MEMLOCK) allows 8;"),
        ("net_af_xdp0,iface=eth0", "", LITTLE_MEMLOCK, "ulimit -l (RLIMIT_MEMLOCK) allows 8;"),
        pytest.param(
            "xdp:eth0", "[dpdk]\nhugepages = on", FEW_ADDRESSES, "ulimit -v", marks=unsanitized
        ),
        ("MEMIF", "[dpdk]\nhugepages = on", SMALL_FILES, "ulimit -f"),
        ("xdp:eth0", "", NO_BPF, "CAP_BPF"),
        ("xdp:eth0", "", NO_RAW, "CAP_NET_RAW"),
        ("eth0", "", [], "xdp:IFACE"),
        ("MEMIF", "mtu = 1501", [], "set mtu"),
    ],
)
def test_start_doctor_and_udpdk_run_name_the_same_fault(world, device, more, wrapper, remedy):
    text = f"[port0]\ndevice = {device}\n{ADDRESS}{more}"
    assert remedy in refusal(world, text, wrapper)
    assert any(
        f["status"] == "fault" and remedy in f["message"] for f in doctor(world, text, wrapper)
    )
    run = world.run([*wrapper, program("run"), "-c", world.folder / "wrong.ini", "true"])
    assert run.popen.wait(20) == 125 and remedy in run.stderr


@pytest.mark.parametrize(
    ("wrapper", "reason"),
    [
        (SMALL_RUN, "for its files"),
        (SMALL_QUOTA, "has room"),
        (SMALL_FILES, "ulimit -f"),
        pytest.param(FEW_ADDRESSES, "address space", marks=unsanitized),
    ],
)
def test_by_default_the_poller_is_then_a_thread(world, wrapper, reason):
    _, path = world.config(world.memif)
    pong = world.run([*wrapper, program("pingpong"), "-c", path, "-f", "pong"])
    assert "the poller is a thread" in pong.wait_for_text("listening").stderr
    assert reason in pong.stderr
    pong.interrupt()
    (warning,) = doctor(world, Path(path).read_text(), wrapper)
    assert warning["status"] == "warning" and reason in warning["message"]


def catch_up(host, monitor, mtu):
    def has_seen():
        host.ip("link set lo mtu 65536")
        host.ip(f"link set lo mtu {mtu}")
        return f"mtu {mtu}" in monitor.stdout

    wait_for(has_seen, "ip monitor")


@pytest.mark.parametrize("device", ["xdp:eth0", "packet:eth0", "net_af_xdp0,iface=eth0"])
def test_a_trial_start_sends_nothing_and_takes_nothing(world, device):
    world.host.ip(f"address add {OURS}/24 dev eth0")
    ours, peer = world.socket(OURS, 9000, world.host), world.socket()
    peer.sendto(b"hello", (OURS, 9000))
    assert ours.recv(100) == b"hello"
    wire, path = world.wire(ETH_P_ARP), world.config(device, "192.0.2.77")[1]
    # A BPF link makes no event, but a program on a veth takes offloads from its peer.
    monitor = world.run(["ip", "monitor", "link"], world.peer)
    catch_up(world.peer, monitor, 60001)
    examination = world.run([program("ctl"), "doctor", "-c", path])
    while examination.popen.poll() is None:
        peer.sendto(b"hello", (OURS, 9000))
        assert ours.recv(100) == b"hello"
    assert "a trial has started" in examination.stdout
    catch_up(world.peer, monitor, 60002)
    assert "FEATURE" not in monitor.stdout
    ours.sendto(b"asks for this address last", ("192.0.2.99", 9))
    while socket.inet_aton("192.0.2.99") not in (frame := wire.recv(2000)):
        assert socket.inet_aton("192.0.2.77") not in frame


def use_up_hugepages(agent):
    """Those that its own mount has left."""
    path = f"/proc/{agent.pid}/root/run/hugepages/hog"
    with open(path, "wb") as hog, contextlib.suppress(OSError):
        for page in range(64):
            os.posix_fallocate(hog.fileno(), page << 21, 1 << 21)


def test_when_hugepages_run_out_what_is_bound_still_sends(world, capfd):
    name, path = world.config(world.memif, mode="process")
    mount = 'mount -t hugetlbfs -o size=100M own /run/hugepages && exec "$@"'
    wrapper = [*world.host.prefix, "unshare", "--mount", "sh", "-c", mount, "-"]
    agent = Agent(name, [*wrapper, BUILD / "tests/agent", "-c", path])
    world.instances.append(agent)
    use_up_hugepages(agent)
    fds = []
    while (fd := agent("socket", 0, 0)) > 0:
        fds.append(fd)
    assert fd == -errno.ENOBUFS
    assert "reserve more hugepages" in capfd.readouterr().err

    peer = world.agent(world.memif, address=PEERS, more="[dpdk]\nhugepages = off")
    receiver = peer.socket(9000, buffer=4 << 20)
    agent.await_link("up")
    assert all(agent("send", fd, PEERS, 9000, 64, 1) == (1, 0) for fd in fds)
    assert all(peer("receive", receiver) == (64, 0) for _ in fds)


def test_a_memif_handshake_that_fails_is_told_once(world):
    world.pong(world.memif, mode="thread")
    world.pong(world.memif, address=PEERS, mode="thread").await_link("up")
    third = world.pong(world.memif, address=OURS, mode="thread")
    third.process.wait_for_text("cannot connect to its peer")
    third.stop()
    assert third.process.stderr.count("cannot connect") == 1
