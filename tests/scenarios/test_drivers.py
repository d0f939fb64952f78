"""What DPDK's drivers need. tests/clients/mock_vf.c stands for those that have no device here."""

import shutil
import socket
import struct

import frames
import pytest
from frames import OUR_MAC, OURS, OURS6, PEERS, PEERS6
from rules import change, gtpu
from world import assert_echoes

from bench.lab import BUILD, wait_for

PORT = "net_pcap0,rx_iface=eth0,tx_iface=eth0"
GTP = 2152
MCAST_JOIN_GROUP = 42
NEW_MAC = bytes.fromhex("020000000077")


@pytest.fixture
def vf(world, monkeypatch):
    """Returns a function that starts an agent on it."""
    world.peer.run("ethtool", "-K", "eth0", "tx", "off")

    def start(driver="net_ixgbe_vf", flows=False, device=PORT, **settings):
        with monkeypatch.context() as patch:
            patch.setenv("LD_PRELOAD", str(BUILD / "tests/libmock_vf.so"))
            patch.setenv("MOCK_VF", driver)
            if flows:
                patch.setenv("MOCK_FLOWS", "1")
            return world.agent(device, **settings)

    return start


def test_a_lone_packet_is_seen_on_iavf(world, vf):
    agent = vf("net_iavf")
    fd, wire = agent.socket(7), world.wire()
    wire.send(frames.ipv4(frames.udp(b"lone", 7, 7)))
    assert agent("receive", fd)[0] == 4


def test_the_device_is_told_of_a_jumbo_mtu(world, vf):
    world.set_mtu(9000)
    agent = vf("net_ena", more="mtu = 9000")
    agent.assert_echoes(agent.socket(7), world.socket(), bytes(8972), (OURS, 7))


def assert_filters_let_in(world, agent, fd, mac=OUR_MAC):
    """Neighbour discovery, a group and a VLAN."""
    world.peer.ip("neighbour flush all")
    agent.assert_echoes(fd, world.socket(PEERS6), b"solicited", (OURS6, 7))
    udp = world.socket()
    udp.setsockopt(socket.SOL_IP, socket.IP_MULTICAST_IF, socket.inet_aton(PEERS))
    udp.sendto(bytes(5), ("239.1.1.1", 7))
    assert agent("receive", fd)[0] == 5
    world.wire().send(frames.tagged(mac + frames.ipv4(frames.udp(bytes(6), 7, 7))[6:], 5))
    assert agent("receive", fd)[0] == 6


def start_with_filters(world, vf, **options):
    world.add_ipv6()
    more = f"ip6_addr = {OURS6}\n[port1]\ndevice = {PORT}\nvlan = 5\nip_addr = 10.5.0.1/24"
    agent = vf(more=more, **options)
    fd = agent.socket(7, ipv6=True)
    assert agent("group", fd, MCAST_JOIN_GROUP, "239.1.1.1") == 0
    agent.stats()  # the thread that answers this has told the device
    return agent, fd


def test_an_untrusted_vf_gets_what_its_filters_list(world, vf):
    assert_filters_let_in(world, *start_with_filters(world, vf))


def test_neighbour_discovery_comes_first_in_a_full_filter(world, vf, capfd):
    agent, fd = start_with_filters(world, vf)
    for number in range(2, 12):
        assert agent("group", fd, MCAST_JOIN_GROUP, f"239.1.1.{number}") == 0
    agent.stats()
    assert_filters_let_in(world, agent, fd)
    assert "trust on" in capfd.readouterr().err


def test_a_vf_comes_back_after_a_reset(world, vf):
    agent, fd = start_with_filters(world, vf, flows=True)
    change(agent, "rule add dst_port=9 drop")
    world.wire().send(OUR_MAC + NEW_MAC + b"\x88\xb5" + bytes(50))
    agent.await_link("down")
    assert agent.stats()["ports"][0]["link_reason"] == "the device is being reset"
    agent.await_link("up")
    assert agent.stats()["ports"][0]["mac"].lower() == NEW_MAC.hex(":")
    assert_filters_let_in(world, agent, fd, NEW_MAC)
    assert change(agent, "rule list")["rules"][0]["in_nic"]


def test_drop_rules_go_into_the_nic_unless_another_rule_may_win(world, vf):
    agent = vf(flows=True)
    fd, udp = agent.socket(GTP), world.socket()
    agent.assert_echoes(fd, udp, gtpu(1), (OURS, GTP))
    change(agent, "rule add teid=7 drop priority=5")
    change(agent, f"rule add src_ip={PEERS} dst_port=9 drop priority=5")

    def send_and_list():
        before = agent.stats()["ports"][0]["rx_packets"]
        udp.sendto(gtpu(7), (OURS, GTP))
        udp.sendto(gtpu(8), (OURS, 9))
        agent.assert_echoes(fd, udp, gtpu(8), (OURS, GTP))
        rules = change(agent, "rule list")["rules"][:2]
        received = agent.stats()["ports"][0]["rx_packets"] - before
        return received, {(each["packets"], each["bytes"], each["in_nic"]) for each in rules}

    assert send_and_list() == (1, {(1, 40, True)})
    change(agent, "rule add dst_port=1 count")
    assert send_and_list() == (3, {(2, 80, False)})
    change(agent, "rule del 3")
    assert send_and_list() == (1, {(3, 120, True)})
    change(agent, "rule del 1")
    agent.assert_echoes(fd, udp, gtpu(7), (OURS, GTP))
    assert agent.drops() == {"rule": 6}


def test_a_nic_gets_no_rule_that_would_match_the_outside_of_our_tunnel(vf):
    agent = vf(flows=True, more=f"[vxlan0]\nvni = 1\nremote = {PEERS}\nip_addr = 10.0.0.1/24")
    change(agent, f"rule add src_ip={PEERS} drop")
    change(agent, f"rule add src_ip={PEERS} dst_port=9 drop")
    assert [each["in_nic"] for each in change(agent, "rule list")["rules"]] == [False, True]


@pytest.mark.parametrize(("flows", "mode"), [(True, "teid-rss"), (False, "teid-in-software")])
def test_one_gnbs_traffic_is_spread_by_teid(world, vf, flows, mode):
    """All comes on the first queue. Each engine gives a socket only so much, so two give more."""
    world.host.ip("link add idle up type veth peer name idler")
    agent = vf(flows=flows, device=f"{PORT},rx_iface=idle,tx_iface=eth0", more="queues = 2")
    assert agent.stats()["ports"][0]["modes"] == [mode]
    fd, udp = agent.socket(GTP), world.socket()
    agent.assert_echoes(fd, udp, gtpu(1), (OURS, GTP))
    for number in range(60):
        udp.sendto(gtpu(1 + number % 6, bytes([number] * 4)), (OURS, GTP))
    assert [agent("echo", fd) for _ in range(60)] == [12] * 60
    echoes = [struct.unpack("!4xII", udp.recv(99)) for _ in range(60)]
    assert sorted(echoes, key=lambda each: each[0]) == sorted(echoes)  # each tunnel keeps its order

    def held(teids):
        small = agent.socket(GTP, buffer=1)
        before = sum(agent.drops().values())
        for teid in teids:
            udp.sendto(gtpu(teid) + bytes(1400), (OURS, GTP))

        def queued():
            count = agent.stats()["sockets"][0]["rx_queued"]
            return count + sum(agent.drops().values()) - before == len(teids) and count

        count = wait_for(queued, "them all")
        assert agent("close", small) == 0
        return count

    assert agent("close", fd) == 0
    assert held(range(1, 41)) == held([1] * 40) * (1 if flows else 2)


@pytest.mark.poller_process
def test_a_driver_without_bursts_in_a_secondary_process_gets_a_thread(world):
    world.config(world.memif, mode="process")  # skips without hugepages
    # DPDK loads no driver from below a folder that all can write, such as /tmp.
    driver = shutil.copy(BUILD / "tests/libmock_gve.so", "/run")
    more = f"[dpdk]\neal_args = -d {driver} --log-level bus.vdev:debug"
    poller = world.pong(world.memif, more=more).stats()["poller"]
    assert poller["mode"] == "thread" and "does not attach" in poller["reason"]


@pytest.mark.parametrize("server", ["vhost", "virtio_user"])
@pytest.mark.parametrize("queues", [1, 2])
def test_vhost_and_virtio_user_carry_traffic_and_connect_again(world, server, queues):
    vhost = f"net_vhost0,iface={world.folder}/vhost,queues={queues}"
    virtio = f"net_virtio_user0,path={world.folder}/vhost,queues={queues}"
    ends = (vhost, virtio) if server == "vhost" else (f"{virtio},server=1", f"{vhost},client=1")
    more = f"queues = {queues}"
    pong = world.app("pingpong", "-f pong", ends[0], more=more)
    wait_for((world.folder / "vhost").exists, "its socket")
    first = world.pong(ends[1], address=PEERS, more=more)  # virtio_user's start waits for one
    pong.process.wait_for_text("listening")
    first.process.interrupt()
    for size in 64, 20000:
        assert world.ping(f"-n 50 -w 0 -s {size}", ends[1], more=more)["received"] == 50
    assert not pong.drops()
    assert pong.process.interrupt() == {"echoed": 100}  # virtio keeps the buffers that it has sent


def test_a_users_eal_option_takes_the_place_of_ours(world):
    more = "[dpdk]\nhugepages = off\nn_mem_channels = 2\neal_args = -m 150 --iova-mode va -n4"
    pong = world.pong("xdp:eth0", more=more)
    assert_echoes(world.socket(), b"runs")
    pong.stop()
    _, path = world.config("xdp:eth0", more=more)
    ping = [BUILD / "bin/udpdk-pingpong", "-c", path, "-f", "ping", "-p", PEERS, "-n1", "-t1"]
    trace = world.run(["strace", "-f", "--seccomp-bpf", "-s99", "--trace=execve", *ping, "-w0"])
    trace.popen.wait()
    (check,) = [line for line in trace.stderr.splitlines() if "none.so" in line]
    assert [check.count(f'"{option}') for option in ("-m", "--iova-mode", "-n")] == [1, 1, 1]
