"""The path of users with real NICs: PCI drivers, vfio-pci, an IOMMU and the secondary poller."""

import contextlib
import json
import os
import shlex
import shutil
import socket
import time

import pytest
from frames import OURS, PEERS
from guest import KERNEL, Guest
from sandboxes import Pod, Sandbox, unit_settings
from world import ECHO, assert_echoes, inside, output_of

from bench.lab import LAB, Host, wait_for

pytestmark = pytest.mark.every_driver


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    image = next(KERNEL.glob("boot/vmlinuz-*"), None)
    if not image or not shutil.which("qemu-system-x86_64") or LAB != "root":
        pytest.skip("needs root, QEMU and a kernel, which scripts/test provides on x86-64")
    with (
        contextlib.closing(Host()) as host,
        contextlib.closing(Guest(host, image, tmp_path_factory.mktemp("guest"))) as guest,
    ):
        guest.answer()
        yield guest, host


def follow_the_doctor(guest, address):
    """Returns the checks that had failed."""
    guest(f"printf '[port0]\\ndevice = {address}\\nip_addr = {OURS}/24\\n' >/nic.ini")
    findings = json.loads(guest("udpdk-ctl doctor -c /nic.ini --json", status=1))["findings"]
    assert f"--bind=vfio-pci {address}" in guest("udpdk-pingpong -c /nic.ini -f pong", status=1)
    for finding in findings:
        if finding["status"] != "ok":
            guest(finding["command"])
    after = json.loads(guest("udpdk-ctl doctor -c /nic.ini --json"))["findings"]
    assert {each["status"] for each in after} == {"ok"}
    assert {each["check"] for each in after} >= {"iommu", "driver", "hugepages", "permissions"}
    return {each["check"] for each in findings if each["status"] != "ok"}


def configure(guest, device, more=f"ip_addr = {OURS}/24"):
    guest(f"printf '[port0]\\ndevice = {device}\\n{more}\\n' >/link.ini")


def start_pong(guest, command="udpdk-pingpong -c /link.ini"):
    guest(f": >/log; {command} -f pong >/dev/null 2>/log & true")
    guest("until grep -q listening /log || ! kill -0 $!; do sleep 0.2; done; cat /log; kill -0 $!")


def stats_of(guest):
    return json.loads(guest("udpdk-ctl stats --json"))


def checksum_errors(host):
    names, values = (
        line.split() for line in host.run("grep", "^Udp:", "/proc/net/snmp").splitlines()
    )
    return int(values[names.index("InCsumErrors")])


def play_with_the_kernel(guest, host, tap, config):
    """Returns the instance's last statistics."""
    host.ip(f"address add {PEERS}/24 dev {tap}")
    host.ip(f"link set {tap} up")
    guest(f": >/log; UDPDK_CONFIG={config} udpdk-pingpong -f pong --json >/result 2>/log & true")
    assert "a secondary process" in guest(
        "until grep -q listening /log || ! kill -0 $!; do sleep 0.2; done; cat /log"
    )
    wait_for(lambda: stats_of(guest)["ports"][0]["link"] == "up", "the link")
    with inside(host), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.settimeout(60)
        for size in [*range(64), 1471, 1472, 1473, 65507, 65507]:
            assert_echoes(udp, os.urandom(size), ECHO)
        for _ in range(3):
            time.sleep(0.15)  # by now both the caller and the poller are asleep
            assert_echoes(udp, b"wake up")

    stats = stats_of(guest)
    assert stats["ports"][0]["mac"].lower() in host.ip(f"neighbour show {OURS}")
    assert PEERS in guest("udpdk-ctl neigh")
    assert stats["ports"][0]["checksum_offload"] and checksum_errors(host) == 0
    assert not any(stats["drops"].values())
    assert json.loads(guest("kill -INT $!; wait $!; cat /result")) == {"echoed": 72}
    assert guest('find /dev/hugepages /run -name "*dpdk*"') == ""
    host.ip(f"address flush dev {tap}")
    return stats


FOUR_CAPABILITIES = "/sbin/setpriv --bounding-set=-all,+net_raw,+net_admin,+bpf,+ipc_lock"


@pytest.mark.parametrize(("mtu", "prefix"), [(1500, FOUR_CAPABILITIES), (9000, "")])
def test_xdp_on_the_kernels_virtio_driver(machine, mtu, prefix):
    guest, host = machine
    host.ip(f"link set tap6 up mtu {mtu}")
    host.ip(f"address add {PEERS}/24 dev tap6")
    guest(f"ip link set eth0 up mtu {mtu}")
    configure(guest, "xdp:eth0")
    start_pong(guest, f"{prefix} udpdk-pingpong -c /link.ini")
    with inside(host), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.settimeout(60)
        for size in 0, 1472, mtu - 28, 20000:
            assert_echoes(udp, os.urandom(size), ECHO)
    port = stats_of(guest)["ports"][0]
    assert port["mtu"] == mtu and (mtu > 1500 or {"native-xdp", "busy-poll"} <= {*port["modes"]})
    guest("kill -INT $!; wait $!; ip link set eth0 down mtu 1500")
    host.ip("address flush dev tap6")
    host.ip("link set tap6 mtu 1500")


def test_an_e1000_with_the_published_format(machine):
    guest, host = machine
    assert "no NIC is bound for DPDK" in guest("udpdk-ctl doctor")
    assert follow_the_doctor(guest, "0000:00:05.0") == {"hugepages", "hugetlbfs", "driver"}

    # It names no device. Each node gets enough pages, and the NIC's must be chosen.
    guest(
        "echo 160 >/proc/sys/vm/nr_hugepages; echo 1 >/sys/bus/pci/devices/0000:00:05.0/numa_node"
    )
    lines = f"[dpdk] lcores_primary=0 n_mem_channels=2 [port0] ip_addr={OURS}"
    lines += " mac_addr=02:00:00:00:00:01"
    guest(f"set -f; printf '%s\\n' {lines} >/published.ini; set +f")
    assert "not on the NIC's NUMA node 1" in guest("udpdk-ctl doctor -c /published.ini")
    stats = play_with_the_kernel(guest, host, "tap5", "/published.ini")
    assert (stats["buffers"]["numa_node"], stats["ports"][0]["mac"]) == (1, "02:00:00:00:00:01")


def test_a_nic_whose_node_has_no_hugepages_is_refused_with_the_remedy(machine):
    guest, _ = machine
    guest("echo 0 >/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages")
    configure(guest, "00:05.0")
    assert "node1/hugepages" in guest("udpdk-pingpong -c /link.ini -f pong", status=1)
    findings = json.loads(guest("udpdk-ctl doctor -c /link.ini --json", status=1))["findings"]
    guest(*(each["command"] for each in findings if each["status"] == "fault"))


def test_a_reset_nic_runs_again_with_a_new_secondary_process(machine):
    guest, host = machine
    configure(guest, "00:05.0")
    host.ip(f"address add {PEERS}/24 dev tap5")
    start_pong(guest, "LD_PRELOAD=/tests/libmock_reset.so udpdk-pingpong -c /link.ini")
    before = stats_of(guest)["poller"]["pid"]
    guest("kill -USR2 $!; until grep -q 'runs again' /log || ! kill -0 $!; do sleep 0.2; done")
    wait_for(lambda: stats_of(guest)["ports"][0]["link"] == "up", "the link")
    poller = stats_of(guest)["poller"]
    assert poller["mode"] == "process" and poller["pid"] != before
    host.run("ping", "-c1", "-W30", OURS)
    guest("kill -INT $!; wait $!")
    host.ip("address flush dev tap5")


def test_virtio_taken_from_the_kernels_driver(machine):
    guest, host = machine
    guest(f"printf '[port0]\\ndevice = 00:06.0\\nip_addr = {OURS}\\n' >/short.ini")
    guest("ip link set eth0 up")
    assert "is up as eth0" in guest("udpdk-ctl doctor -c /short.ini", status=1)
    assert "driver" in follow_the_doctor(guest, "0000:00:06.0")
    stats = play_with_the_kernel(guest, host, "tap6", "/short.ini")
    assert stats["ports"][0]["wakes_by"] == "interrupt"


def test_dpdks_bond_of_a_nic(machine):
    guest, host = machine
    member = "member" if output_of("pkg-config", "--modversion", "libdpdk") > "23.1" else "slave"
    configure(guest, f"net_bonding0,mode=1,{member}=0000:00:06.0")
    host.ip(f"address add {PEERS}/24 dev tap6")
    start_pong(guest)
    wait_for(lambda: stats_of(guest)["ports"][0]["link"] == "up", "the link")
    with inside(host), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.settimeout(60)
        assert_echoes(udp, os.urandom(5000), ECHO)
    guest("kill -INT $!; wait $!")
    host.ip("address flush dev tap6")


def test_virtio_survives_a_start_that_fails_after_asking_for_interrupts(machine):
    guest, _ = machine
    guest("echo 160 >/proc/sys/vm/nr_hugepages; cd /sys/bus/pci; nic=0000:00:07.0")
    guest("echo $nic >devices/$nic/driver/unbind; echo vfio-pci >devices/$nic/driver_override")
    guest("echo $nic >drivers_probe; cd /")
    guest(f"printf '[port0]\\ndevice = 00:07.0\\nip_addr = {OURS}/24\\n' >/few.ini")
    assert '"failures": 1' in guest("/tests/failing_start /few.ini rte_eth_dev_start")


@pytest.mark.parametrize("source", ["unit", "pod"])
def test_a_daemon_drives_a_nic_with_the_capabilities_in_deploy(machine, source):
    guest, host = machine
    guest("echo 160 >/proc/sys/vm/nr_hugepages; nic=0000:00:05.0; mkdir -p /dev/hugepages")
    guest("grep -q hugetlbfs /proc/mounts || mount -t hugetlbfs none /dev/hugepages")
    guest("cd /sys/bus/pci; echo vfio-pci >devices/$nic/driver_override; echo $nic >drivers_probe")
    lines = f"[port0] device=$PCIDEVICE_VF[1] ip_addr={OURS}/24 [dpdk] group=10000"
    guest(f"cd /; printf '%s\\n' {' '.join(map(shlex.quote, lines.split()))} >/vf.ini; : >/log")
    granted = {
        "unit": unit_settings()["CapabilityBoundingSet"],
        "pod": Pod("pod-sriov.yaml").daemon["securityContext"]["capabilities"]["add"],
    }
    limit = "ulimit -l unlimited" if source == "unit" else "ulimit -l 64"
    confined = " ".join(Sandbox([], granted[source], no_new_privileges=True).setpriv())
    daemon = f"PCIDEVICE_VF=0000:00:1f.7,$nic exec /sbin/{confined} udpdk-daemon -c /vf.ini"
    guest(f"({limit}; {daemon}) 2>/log & daemon=$!")

    def await_start(count):
        started = f"[ $(grep -c 'a secondary process' /log) = {count} ]"
        guest(f"until {started} || ! kill -0 $daemon; do sleep 0.2; done; cat /log; {started}")

    await_start(1)
    guest(f"kill -KILL {stats_of(guest)['pid']}")
    await_start(2)
    program = " ".join(Sandbox([], [], user=(10000, 10000)).setpriv())
    guest(f": >/pong; /sbin/{program} udpdk-pingpong -c /vf.ini -f pong >/pong 2>&1 & true")
    guest("until grep -q listening /pong || ! kill -0 $!; do sleep 0.2; done; grep joined /pong")
    host.ip(f"address add {PEERS}/24 dev tap5")
    host.ip("link set tap5 up")
    wait_for(lambda: stats_of(guest)["ports"][0]["link"] == "up", "the link")
    with inside(host), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.settimeout(60)
        assert_echoes(udp, b"hello", ECHO)
    host.ip("address flush dev tap5")
    guest("kill -INT $!; wait $!; kill $daemon; wait $daemon")
    assert guest('find /dev/hugepages /run -name "*dpdk*"') == ""


@pytest.fixture(scope="module")
def bonded(machine):
    """Ours is bond1. The peer's, in a namespace, sends on its two members by turns."""
    guest, _ = machine
    ours, peers = "/sbin/ip", "/sbin/ip -n peer"
    lines = [f"{ours} netns add peer"]
    lines += [f"{ip} link add bond1 up type bond mode balance-rr" for ip in (ours, peers)]
    for member in "m0", "m1":
        lines += [f"{ours} link add {member} type veth peer name {member} netns peer"]
        lines += [f"{ip} link set {member} master bond1" for ip in (ours, peers)]
    for line in [*lines, f"{peers} address add {PEERS}/24 dev bond1"]:
        guest(line)
    return guest


def test_a_bonds_member_is_refused(bonded):
    for device in "xdp:m0", "packet:m0":
        configure(bonded, device)
        refusal = bonded(f"udpdk-pingpong -c /link.ini -f ping -p {PEERS} -n 1 -w 0", status=1)
        assert "name bond1 in its place" in refusal


def assert_answers(guest, address):
    ping = f"udpdk-pingpong --kernel -f ping -p {address} -n 4 -w 0 -t 20000 --json"
    assert json.loads(guest(f"/sbin/ip netns exec peer {ping}"))["received"] == 4
    assert stats_of(guest)["ports"][0]["rx_packets"] >= 3
    guest("kill -INT $!; wait $!")


def test_a_bond_carries_what_comes_on_any_member(bonded):
    configure(bonded, "xdp:bond1")
    start_pong(bonded)
    assert_answers(bonded, OURS)


@pytest.mark.parametrize(("device", "more"), [("xdp:bond1.5", ""), ("xdp:bond1", "vlan = 5")])
def test_a_vlan_as_a_device_or_with_its_tag_stripped(bonded, device, more):
    for ip in ["/sbin/ip -n peer"] + ["/sbin/ip"] * (not more):
        bonded(f"{ip} link add bond1.5 up link bond1 type vlan id 5")
    bonded("/sbin/ip -n peer address add 10.5.0.2/24 dev bond1.5")
    configure(bonded, device, f"ip_addr = 10.5.0.1/24\\n{more}")
    start_pong(bonded)
    assert_answers(bonded, "10.5.0.1")
    bonded("/sbin/ip link delete bond1.5; /sbin/ip -n peer link delete bond1.5")
