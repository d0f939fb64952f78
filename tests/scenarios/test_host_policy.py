"""On an address that the kernel has too, a program gets what the host's policy gives it there."""

import ctypes
import errno
import json
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import firewalls
import frames
import pytest
from beside import add_second_link, give_the_kernel_our_addresses, kernels_datagrams
from firewalls import chain, counted, iptables, nft
from frames import IPV4, OURS, OURS6, PEERS, PEERS6
from world import PATIENCE, RUN, Instance, add_address, assert_echoes, is_alive

from bench.lab import program, wait_for
from bench.usage import family, status_kb

SHARED = {"device": "xdp:eth0", "address": None}
OPEN = (OURS, 9000)
DROP_9000 = chain("input", "udp dport 9000 counter drop")

ECHO = """
import os, select, socket, sys
sockets = [socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) for _ in range(2)]
for udp, port in zip(sockets, (9000, 9001)):
    udp.bind(("::", port))
if "nobody" in sys.argv:
    os.setuid(65534)
print("listening", flush=True)
while True:
    for udp in select.select(sockets, [], [])[0]:
        data, peer = udp.recvfrom(65536)
        if data == b"end":
            sys.exit()
        udp.sendto(data, peer)
"""


@pytest.fixture
def world(world):
    give_the_kernel_our_addresses(world)
    world.peer.run("ping", "-n", "-c1", "-W20", OURS)
    return world


class Echo(Instance):
    """Under udpdk-run, on ports 9000 and 9001."""

    def __init__(self, world, *options, argument="", config=("-i", "eth0")):
        command = [program("run"), *config, *options, sys.executable, "-c", ECHO, argument]
        self.process = world.run(command).wait_for_text("listening")
        self.world = world
        super().__init__(self.process.stderr.split(": ")[1], self.process.pid)

    def paths(self):
        return {each["port"]: each["path"] for each in self.stats()["sockets"]}

    def await_path(self, port, path):
        wait_for(lambda: self.paths()[port] == path, f"port {port} to take the path {path}")

    def assert_accelerated(self, port, peers=PEERS, ours=OURS):
        udp = self.world.socket(peers)
        before = kernels_datagrams(self.world.host)
        for size in 1, 3000:
            assert_echoes(udp, bytes(size), (ours, port, 0, 0) if ":" in ours else (ours, port))
        assert kernels_datagrams(self.world.host) == before

    def end(self):
        self.world.socket("127.0.0.1", host=self.world.host).sendto(b"end", ("127.0.0.1", 9001))
        self.process.finish()
        return self.process.stderr


def assert_dropped(world, count=counted):
    """The firewall has seen it, and the next answer is to another."""
    udp, before = world.socket(), count(world.host)
    udp.sendto(b"forbidden", OPEN)
    wait_for(lambda: count(world.host) > before, "the firewall to count it")
    assert_echoes(udp, b"allowed", (OURS, 9001))


def test_a_drop_rule_applies_from_the_start_and_says_so_once(world):
    nft(world.host, DROP_9000)
    echo = Echo(world)
    assert_dropped(world)
    echo.assert_accelerated(9001)
    assert echo.paths() == {9000: "kernel", 9001: "udpdk"}
    reason = "a rule in chain input of the firewall's table inet t may drop it"
    assert reason in world.host.run(program("ctl"), "sockets")
    for options in ["-c", "xdp:eth0"], []:
        command = [*world.host.prefix, program("ctl"), "doctor", *options]
        text = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
        assert f"on eth0, UDP on port 9000 goes through the kernel: {reason}" in text
        assert f"in {echo.name}, all UDP on port 9000 goes through the kernel" in text
    nft(world.host, chain("input", "udp dport 1 drop"))
    assert echo.end().count(f"udpdk: UDP port 9000 goes through the kernel: {reason}\n") == 1


def test_changes_are_followed_after_the_program_has_given_up_root(world):
    echo = Echo(world, argument="nobody")
    echo.assert_accelerated(9000)
    nft(world.host, DROP_9000)
    echo.await_path(9000, "kernel")
    assert_dropped(world)
    nft(world.host, "flush ruleset")
    echo.await_path(9000, "udpdk")
    echo.assert_accelerated(9000)

    def count(host):
        return int(host.run("iptables-legacy", "-xvnL", "INPUT", "1").split()[0])

    for port, other in (9001, 9000), (9000, 9001):  # the table's size stays the same
        iptables(world.host, "legacy", f"*filter\n-A INPUT -p udp --dport {port} -j DROP")
        wait_for(lambda p=port, o=other: echo.paths() == {p: "kernel", o: "udpdk"}, "the change")
    assert_dropped(world, count)
    echo.process.kill()
    Echo(world).end()  # clears the files that nobody could not


def await_refusal(agent, fd, *to):
    wait_for(lambda: agent("send", fd, *to, 4, 1) == (0, errno.EPERM), "EPERM")


@pytest.mark.parametrize("settings", [SHARED, {"device": "xdp:eth0"}, {"device": "packet:eth0"}])
def test_a_linked_program_obeys_in_both_directions(world, settings):
    agent, udp = world.agent(**settings), world.socket(port=7)
    fd, connected = agent.socket(9000), agent.socket(9001)
    assert agent("connect", connected, PEERS, 7) == 0
    agent.assert_echoes(fd, udp, b"before", OPEN)
    assert (kernels_datagrams(world.host) == (0, 0)) == settings["device"].startswith("xdp")
    nft(world.host, chain("input", "udp length 17 counter drop"))
    nft(world.host, chain("output", "udp dport 9 drop"))
    await_refusal(agent, fd, PEERS, 9)
    for each, port in (fd, 9000), (connected, 9001):
        udp.sendto(b"forbidden", (OURS, port))
        agent.assert_echoes(each, udp, b"allowed", (OURS, port))
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    for payload in b"forbidden", b"to all":
        udp.sendto(payload, ("192.0.2.255", 9000))
    assert agent("receive", fd)[0] == 6
    agent.assert_echoes(fd, udp, b"once", OPEN)
    assert counted(world.host) == 3


@pytest.mark.parametrize("settings", [SHARED, {"device": "xdp:eth0"}, {"device": "packet:eth0"}])
def test_the_links_broadcast_address_is_no_way_round_the_firewall(world, settings):
    nft(world.host, chain("input", "udp sport 9 counter drop"))
    agent, wire = world.agent(**settings), world.wire()
    fd = agent.socket(9000)
    for payload, port in (b"forbidden", 9), (b"once", 7):
        wire.send(b"\xff" * 6 + frames.ipv4(frames.udp(payload, port, 9000))[6:])
    assert agent("receive", fd)[0] == 4
    agent.assert_echoes(fd, world.socket(), b"the next", OPEN)
    assert counted(world.host) == 1


@pytest.mark.parametrize("settings", [SHARED, {"device": "xdp:eth0"}, {"device": "packet:eth0"}])
def test_what_is_sent_to_many_passes_the_firewall(world, settings):
    world.host.ip("route add 224.0.0.0/4 dev eth0")
    nft(world.host, chain("output", "udp dport 9 drop"))
    agent, wire = world.agent(**settings), world.wire(IPV4)
    fd = agent.socket()
    assert agent("set", fd, socket.SO_BROADCAST, 1) == 0
    for many in "192.0.2.255", "239.1.1.1":
        assert agent("send", fd, many, 9, 4, 1) == (0, errno.EPERM)
        assert agent("send", fd, many, 8, 4, 1) == (1, 0)
        assert udp_on(wire) == [8]


def test_a_new_rule_outdates_the_routes_that_senders_remember(world):
    agent = world.agent(**SHARED)
    fd = agent.socket(9000)
    for _ in range(3):  # they are also outdated once a second
        nft(world.host, "flush ruleset")
        wait_for(lambda: agent.stats()["sockets"][0]["path"] != "kernel", "the rule to go")
        assert agent("send", fd, PEERS, 7, 4, 1) == (1, 0)
        nft(world.host, chain("output", "udp sport 9000 drop"))
        wait_for(lambda: agent.stats()["sockets"][0]["path"] == "kernel", "the rule to be seen")
        assert agent("send", fd, PEERS, 7, 4, 1) == (0, errno.EPERM)


def test_an_address_of_udpdks_own_is_not_the_firewalls(world):
    nft(world.host, chain("input", "meta l4proto udp drop") + chain("output", "drop"))
    agent = world.agent("xdp:eth0", address="192.0.2.7")
    agent.assert_echoes(agent.socket(9000), world.socket(), b"mine", ("192.0.2.7", 9000))


def test_dnat_answers_from_the_port_that_was_asked_also_once_the_rule_is_gone(world):
    nft(world.host, chain("prerouting", f"udp dport 7053 dnat ip to {OURS}:9000", kind="nat"))
    echo, udp = Echo(world), world.socket()
    assert_echoes(udp, b"translated", (OURS, 7053))
    echo.assert_accelerated(9001)
    nft(world.host, "flush chain inet t prerouting\n" + chain("input", "ct state invalid drop"))
    wait_for(lambda: echo.paths()[9000] != "kernel", "the rule to go")
    assert_echoes(udp, b"still", (OURS, 7053))
    echo.assert_accelerated(9000)
    assert "conntrack applies NAT to it" in echo.end()
    echo = Echo(world)  # has heard of neither the rule nor the connection
    assert_echoes(udp, b"after a restart", (OURS, 7053))
    echo.end()


def test_masquerade_hides_a_private_source(world):
    world.host.ip("address add 10.0.0.1/24 dev eth0")
    world.host.ip(f"route add {PEERS} dev eth0 src 10.0.0.1")
    nft(world.host, chain("postrouting", "ip saddr 10.0.0.1 masquerade", kind="nat"))
    agent, udp = world.agent(**SHARED), world.socket(port=7)
    fd = agent.socket(9000)
    assert agent("send", fd, PEERS, 7, 4, 1) == (1, 0)
    assert udp.recvfrom(9)[1] == OPEN
    udp.sendto(b"answer", OPEN)
    assert agent("receive", fd)[0] == 6


def add_container(world):
    container = world.new_host()
    world.host.connect(container, "eth1")
    world.host.ip("address add 172.17.0.1/16 dev eth1")
    container.ip("address add 172.17.0.2/16 dev eth0")
    container.ip("route add default via 172.17.0.1")
    world.host.run("sysctl", "-q", "net.ipv4.ip_forward=1")
    nft(world.host, chain("postrouting", "ip saddr 172.17.0.0/16 masquerade", kind="nat"))
    return world.socket("0.0.0.0", 9000, container)


def await_conntrack(world, port):
    command = "conntrack -L -p udp 2>/dev/null"
    wait_for(lambda: f"dport={port} " in world.host.run("sh", "-c", command), "conntrack's entry")


def test_the_answer_to_a_masqueraded_container_is_not_taken(world):
    inner, echo, udp = add_container(world), Echo(world), world.socket(port=7)
    monitor = monitor_of(echo.pid)
    os.kill(monitor, signal.SIGSTOP)  # the answer may be quicker than it is
    inner.sendto(b"question", (PEERS, 7))
    udp.sendto(b"answer", udp.recvfrom(9)[1])
    assert inner.recv(9) == b"answer"
    os.kill(monitor, signal.SIGCONT)

    other = world.socket(port=8)
    assert_echoes(other, b"the first", OPEN)
    before = kernels_datagrams(world.host)
    assert_echoes(other, b"the second", OPEN)
    assert kernels_datagrams(world.host) == before
    echo.end()


def test_a_masqueraded_container_does_not_take_a_flow_of_ours(world):
    inner, agent, udp = add_container(world), world.agent(**SHARED), world.socket(port=7)
    fd = agent.socket(9000)
    assert agent("send", fd, PEERS, 7, 4, 1) == (1, 0)
    assert udp.recvfrom(9)[1] == OPEN
    await_conntrack(world, 7)
    inner.sendto(b"question", (PEERS, 7))
    assert udp.recvfrom(9)[1] != OPEN
    agent.assert_echoes(fd, udp, b"still ours", OPEN)
    assert kernels_datagrams(world.host) == (0, 0)


def test_a_flow_that_only_receives_is_taken_too_where_the_host_masquerades(world):
    add_container(world)
    agent, udp = world.agent(**SHARED), world.socket()
    fd = agent.socket(9000)
    for _ in range(3):
        udp.sendto(b"four", OPEN)
        assert agent("receive", fd)[0] == 4
    assert kernels_datagrams(world.host) == (1, 0)


def test_an_established_flow_outlives_the_closing_of_its_port(world):
    firewalls.like_ufw(world.host, "nft")
    echo, udp = Echo(world), world.socket(port=7)
    assert_echoes(udp, b"open", OPEN)
    await_conntrack(world, 7)
    world.host.run("iptables-nft", "-F", "opened")
    echo.await_path(9000, "kernel")
    assert_echoes(udp, b"established", OPEN)
    echo.end()


def udp_on(wire):
    """The destination ports of what has come, up to the first for port 8."""
    ports = []
    while 8 not in ports:
        if (frame := wire.recv(2000))[23] == socket.IPPROTO_UDP:
            ports.append(int.from_bytes(frame[36:38], "big"))
    return ports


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


def test_a_link_local_address_that_both_make_is_no_fallback(world):
    add_address(world.host, f"{OURS6}/64")
    _, path = world.config("packet:eth0", "192.0.2.7", "ip6_addr = 2001:db8::7")
    echo = Echo(world, config=("-c", path))
    assert echo.paths() == {9000: "udpdk", 9001: "udpdk"}
    echo.end()


def test_a_daemons_parent_says_that_the_kernel_takes_over(world):
    script = "import os, socket, time; s = socket.socket(type=2); s.bind(('', 9)); s.detach()\n"
    script += "if os.fork() == 0: os.close(2); time.sleep(1); os._exit(0)"
    process = world.run([program("run"), "-i", "eth0", sys.executable, "-c", script])
    process.finish()
    assert process.stderr.count("the child's UDP sockets go through the kernel") == 1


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


def test_a_cgroups_program_applies(world):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup2" and os.access(mount[1], os.W_OK)]
    if not roots:
        pytest.skip("optional: needs a writable cgroup2")
    cgroup = Path(roots[0], f"udpdk-test-{os.getpid()}")
    cgroup.mkdir()
    try:
        agent = world.agent(**SHARED)
        (cgroup / "cgroup.procs").write_text(str(agent.pid))
        fd = agent.socket()
        assert agent("send", fd, PEERS, 9, 4, 1) == (1, 0)
        deny_sends(cgroup)
        await_refusal(agent, fd, PEERS, 9)
        agent.stop()
    finally:
        (cgroup / "cgroup.kill").write_text("1")
        wait_for(lambda: not (cgroup / "cgroup.procs").read_text(), "the cgroup to empty")
        cgroup.rmdir()


@pytest.mark.parametrize("firewall", ["ufw", "firewalld"])
def test_an_open_port_stays_accelerated_behind_a_firewall(world, firewall):
    add_address(world.host, f"{OURS6}/64")
    world.add_ipv6()
    world.peer.run("ping", "-n", "-c1", "-W20", OURS6)
    firewalls.like_docker(world.host, "legacy")
    if firewall == "ufw":
        firewalls.like_ufw(world.host, "nft")
    else:
        firewalls.like_firewalld(world.host)
    echo = Echo(world)
    echo.assert_accelerated(9000)
    echo.assert_accelerated(9000, PEERS6, OURS6)
    assert echo.paths() == {9000: "udpdk", 9001: "kernel"}
    echo.end()


def test_a_client_behind_a_firewall_gets_its_answer_and_its_icmp_errors(world):
    firewalls.like_ufw(world.host, "nft")
    agent, udp = world.agent(**SHARED), world.socket(port=7)
    client, opened = agent.socket(), agent.socket(9000)
    assert agent("send", client, PEERS, 7, 4, 1) == (1, 0)
    udp.sendto(b"answer", udp.recvfrom(9)[1])
    assert agent("receive", client)[0] == 6
    assert agent("connect", opened, PEERS, 9) == 0
    assert agent("send", opened, PEERS, 9, 4, 1) == (1, 0)
    assert agent("receive", opened)[0] == -errno.ECONNREFUSED

    world.host.run("sh", "-c", "conntrack -F 2>/dev/null")  # as when the entry has expired
    world.peer.run("sysctl", "-q", "net.ipv4.icmp_ratemask=0")
    refused = (0, errno.ECONNREFUSED)
    wait_for(lambda: agent("send", opened, PEERS, 9, 4, 1) == refused, "an error to be heard")


def test_bypass_by_the_flag_and_by_the_key(world):
    nft(world.host, DROP_9000)
    echo = Echo(world, "--bypass-host-policy")
    echo.assert_accelerated(9000)
    echo.end()
    agent = world.agent(**SHARED, more="host_policy = Bypass")
    agent.assert_echoes(agent.socket(9000), world.socket(), b"past", OPEN)
    assert counted(world.host) == 0


def monitor_of(pid):
    (monitor,) = (
        each for each in family(pid) if "monitor" in Path(f"/proc/{each}/comm").read_text()
    )
    return monitor


def test_without_its_monitor_the_kernel_carries_all(world):
    echo = Echo(world)
    assert status_kb(monitor_of(echo.pid), "PPid") != echo.pid  # or wait() would never end
    os.kill(monitor_of(echo.pid), signal.SIGKILL)
    echo.await_path(9001, "kernel")
    nft(world.host, DROP_9000)
    assert_dropped(world)
    assert "udpdk-monitor has ended" in echo.end()


def test_the_monitor_ends_with_the_program(world):
    agent = world.agent(**SHARED)
    monitor, child = monitor_of(agent.pid), agent("fork")
    agent.popen.kill()
    wait_for(lambda: not is_alive(monitor), "the monitor to end")
    os.kill(child, signal.SIGKILL)
    agent.popen.wait(PATIENCE)  # its hold on eth0 may outlast its socket to the monitor
    world.agent(**SHARED)  # clears its files


def test_a_second_start_has_a_new_monitor_and_obeys_it(world):
    agent = world.agent(**SHARED)
    first = monitor_of(agent.pid)
    assert agent("restart") == 0
    wait_for(lambda: not is_alive(first), "the first monitor to end")
    fd = agent.socket(9000)
    agent.assert_echoes(fd, world.socket(), b"again", OPEN)
    assert kernels_datagrams(world.host) == (0, 0)
    nft(world.host, chain("output", "udp dport 9 drop"))
    await_refusal(agent, fd, PEERS, 9)


ON_LOOPBACK = """
import socket
sender, receiver = (socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in range(2))
receiver.bind(("127.0.0.1", 9000))
for port in 9000, 9001:
    sender.sendto(b"%d" % port, ("127.0.0.1", port))
    if port == 9000:
        receiver.close()
        receiver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        receiver.bind(("127.0.0.1", 9001))
assert receiver.recv(9) == b"9001"
"""


def test_loopback_obeys_too(world):
    nft(world.host, DROP_9000)
    process = world.run([*RUN, "--loopback", sys.executable, "-c", ON_LOOPBACK])
    process.finish()
    assert counted(world.host) == 1
    assert json.loads(process.stderr.splitlines()[-1])["udpdk"] == {"sent": 1, "received": 1}
