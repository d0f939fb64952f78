"""The rest of the host's policy applies too: IPsec, tc, rp_filter and cgroup programs."""

import ctypes
import errno
import os
import struct
from pathlib import Path

import pytest
from beside import add_second_link, kernels_datagrams
from firewalls import chain, nft
from frames import IPV4, PEERS
from policed import OPEN, SHARED, await_refusal, udp_on

from bench.lab import wait_for

pytestmark = pytest.mark.usefixtures("kernels_address")


def test_ipsec_leaves_nothing_in_clear(world):
    world.host.ip(f"xfrm policy add dir out dst {PEERS} proto udp dport 7 tmpl proto esp")
    agent, wire = world.agent(**SHARED), world.wire(IPV4)
    fd = agent.socket()
    agent("send", fd, PEERS, 7, 4, 5)
    assert agent("send", fd, PEERS, 8, 4, 1) == (1, 0)
    assert udp_on(wire) == [8]


def test_a_tunnel_and_a_raw_socket_send_nothing_in_clear_either(world):
    world.host.ip(f"xfrm policy add dir out dst {PEERS} tmpl proto esp")
    tunnel = f"[vxlan0]\nvni = 1\nremote = {PEERS}\nip_addr = 10.0.0.1/24"
    agent = world.agent("xdp:eth0", more=tunnel)
    assert agent("send", agent.socket(), "10.0.0.2", 7, 4, 1) == (1, 0)
    wait_for(lambda: agent.drops().get("host_policy"), "the drop")
    assert agent.stats()["interfaces"][1]["vxlan"]["tx_packets"] == 0
    assert agent("send", agent("raw", 253), PEERS, 0, 4, 1) == (0, errno.EPERM)


@pytest.mark.parametrize("by", ["ipsec", "firewall"])
def test_a_raw_socket_obeys_rules_about_its_own_protocol(world, by):
    agent = world.agent("xdp:eth0")
    fd = agent("raw", 253)
    assert agent("send", fd, PEERS, 0, 4, 1) == (1, 0)
    if by == "ipsec":
        world.host.ip(f"xfrm policy add dir out dst {PEERS} proto 253 tmpl proto esp")
    else:
        nft(world.host, chain("output", "meta l4proto udp accept", "drop"))
    await_refusal(agent, fd, PEERS, 0)
    assert agent("send", agent.socket(), PEERS, 9, 4, 1) == (1, 0)


def test_shaping_applies(world):
    agent, udp = world.agent(**SHARED), world.socket(port=7)
    fd = agent.socket(9000)
    world.host.run("tc", *"qdisc add dev eth0 root tbf rate 1mbit burst 500 limit 9999".split())
    wait_for(lambda: agent.stats()["sockets"][0]["path"] == "kernel", "the qdisc to be seen")
    for size in 1000, 100:  # the first is more than the bucket holds
        assert agent("send", fd, PEERS, 7, size, 1) == (1, 0)
    assert len(udp.recv(2000)) == 100


def test_rp_filter_applies(world):
    add_second_link(world)
    world.host.run("sysctl", "-q", "net.ipv4.conf.all.rp_filter=1")
    world.peer.run("sysctl", "-q", "net.ipv4.conf.all.rp_filter=0")
    agent, forger = world.agent(**SHARED), world.socket("198.51.100.2")
    fd = agent.socket(9000)
    forger.sendto(b"by the wrong link", OPEN)
    agent.assert_echoes(fd, world.socket(), b"honest", OPEN)
    assert kernels_datagrams(world.host) == (0, 0)


def bpf(command, attributes):
    libc = ctypes.CDLL(None, use_errno=True)
    number = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
    result = libc.syscall(number, command, attributes.ljust(144, b"\0"), 144)
    assert result >= 0, os.strerror(ctypes.get_errno())
    return result


def deny_sends(cgroup):
    """Attaches `return 0` to the cgroup's hook for IPv4's sendmsg."""
    load, attach, sock_addr, sendmsg4 = 5, 8, 18, 14
    code = ctypes.create_string_buffer(struct.pack("=QQ", 0xB7, 0x95), 17)
    start = ctypes.addressof(code)
    fd = bpf(load, struct.pack("=IIQQ44xI", sock_addr, 2, start, start + 16, sendmsg4))
    folder = os.open(cgroup, os.O_DIRECTORY)
    bpf(attach, struct.pack("=III", folder, fd, sendmsg4))
    os.close(folder)
    os.close(fd)


@pytest.fixture
def cgroup():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup2" and os.access(mount[1], os.W_OK)]
    if not roots:
        pytest.skip("optional: needs a writable cgroup2")
    cgroup = Path(roots[0], f"udpdk-test-{os.getpid()}")
    cgroup.mkdir()
    yield cgroup
    (cgroup / "cgroup.kill").write_text("1")
    wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "an empty cgroup")
    cgroup.rmdir()


def test_a_cgroups_program_applies(cgroup, world):
    agent = world.agent(**SHARED)
    (cgroup / "cgroup.procs").write_text(str(agent.pid))
    fd = agent.socket()
    assert agent("send", fd, PEERS, 9, 4, 1) == (1, 0)
    deny_sends(cgroup)
    await_refusal(agent, fd, PEERS, 9)
    agent.stop()
