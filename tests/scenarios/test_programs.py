"""The programs' command lines, udpdk-pingpong and udpdk-pktgen."""

import struct
import subprocess
import sys

import pytest
from frames import OUR_MAC, OURS, PEERS

from bench.lab import program, wait_for


def run(name, options):
    return subprocess.run([program(name), *options.split()], capture_output=True, text=True)


@pytest.mark.parametrize("name", ["pingpong", "pktgen", "ctl"])
def test_help(name):
    result = run(name, "--help")
    assert result.returncode == 0
    assert result.stdout.startswith(f"Usage: udpdk-{name}")


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        ("pingpong", "", "-f ping or -f pong"),
        ("pingpong", "-f ping", "needs --peer"),
        ("pingpong", "-f ping -p 127.0.0.256", "IPv4 address"),
        ("pingpong", "-f ping -p 127.0.0.1:70000", "1 to 65535"),
        ("pingpong", "-f ping -p 127.0.0.1 -s 7", "8 to 65507"),
        ("pingpong", "-f pong -n -1", "--count takes"),
        ("pktgen", "-f send -p 127.0.0.1 -r 1e6", "--rate takes"),
        ("pktgen", "-f recv -t nan", "--duration takes"),
        ("pktgen", "-f recv extra", "unexpected argument"),
        ("pktgen", "-f recv --threads 2", "--threads is for -f send"),
        ("pktgen", "-f recv --idle 4096", "0 to 4095"),
        ("pktgen", "-f recv --zero-copy --kernel", "--zero-copy needs udpdk"),
        ("ctl", "statistics", "one command"),
        ("ctl", "routes --dropped", "routes takes no --dropped"),
        ("ctl", "stats --interval 0", "at least 0.01"),
    ],
)
def test_a_wrong_command_line(name, options, complaint):
    result = run(name, options)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr


def test_a_kernel_ping_to_a_udpdk_pong(world, device):
    pong = world.pong(device)
    log = world.folder / "log"
    options = f"--kernel -f ping -p {OURS} -n 50 -d 100 -s 2000 -t 20000 -l {log}"
    ping = world.run([program("pingpong"), *options.split()], world.peer)
    ping.finish()
    samples = sorted(map(int, log.read_text().split()))
    counts, figures, *bins = ping.stdout.splitlines()

    assert counts == "50 sent, 50 received, 0 lost (0% loss), 0 late"
    assert figures.split()[3::2] == ["min", "median", "p99", "p99.9", "max"]
    expected = [samples[i] / 1000 for i in (0, 24, 49, 49, 49)]
    assert [*map(float, figures.split()[4::2])] == pytest.approx(expected, rel=0.002, abs=0.01)
    assert sum(int(line.split()[4]) for line in bins) == len(samples) == 50
    assert pong.stop() == {"echoed": 50}


def test_lost_late_and_repeated_replies_are_no_samples(world):
    udp = world.socket(port=10001)
    ping = world.app("pingpong", f"-f ping -p {PEERS} -n 4 -t 1500", "xdp:eth0")
    udp.recv(99)  # lost
    late, source = udp.recvfrom(99)
    timely = udp.recv(99)
    for reply in late, timely, timely, timely:
        udp.sendto(reply, source)
    udp.sendto(udp.recv(99), source)
    result = ping.process.finish()
    assert [result[key] for key in ("sent", "received", "lost", "late")] == [4, 2, 2, 1]
    assert sum(cell["count"] for cell in result["histogram"]) == 2


@pytest.mark.parametrize("kernel", ["", "--kernel"])
def test_ctrl_c_ends_a_ping_with_its_result(world, kernel):
    server = world.run([program("pingpong"), "--kernel", "-f", "pong"], world.peer)
    server.wait_for_text("listening")
    world.host.ip("address add 192.0.2.3/24 dev eth0")
    log = world.folder / "log"
    ping = world.app("pingpong", f"-f ping -p {PEERS} -l {log} {kernel}", "packet:eth0")
    wait_for(lambda: log.exists() and log.stat().st_size, "samples")
    assert ping.process.interrupt()["received"] == len(log.read_text().split())
    server.interrupt()


def test_pktgen_holds_its_rate_and_prints_a_line_a_second(world):
    log = world.folder / "log"
    receiver = world.app("pktgen", f"-f recv -l {log}", world.memif)
    receiver.process.wait_for_text("listening")
    options = f"-f send -p {OURS} -r 1000 -s 100 -t 2.5"
    sender = world.app("pktgen", options, world.memif, address=PEERS)
    sent = sender.process.finish()
    assert 1000 < sent["packets"] <= 2500
    assert [line["type"] for line in sender.process.json_lines()] == ["second", "second", "total"]

    total = receiver.stop()
    assert (total["packets"], total["bytes"]) == (sent["packets"], 100 * sent["packets"])
    assert total["gbps"] == pytest.approx(total["mpps"] * 0.8)
    assert log.read_text() == receiver.process.stdout


def test_pktgen_sees_loss_and_reordering(world):
    receiver, udp = world.app("pktgen", "-f recv", "xdp:eth0"), world.socket()
    receiver.process.wait_for_text("listening")
    # Linux itself can reorder what waits for ARP.
    world.peer.ip(f"neighbour replace {OURS} dev eth0 lladdr {OUR_MAC.hex(':')}")
    for number in 0, 1, 5, 3, 6:
        udp.sendto(struct.pack("!IQ", 1, number), (OURS, 10001))
    wait_for(lambda: sum(line["packets"] for line in receiver.process.json_lines()) == 5, "them")
    total = receiver.stop()
    assert (total["lost"], total["reordered"]) == (2, 1)


def test_epoll_and_batches(world):
    pong = world.app("pingpong", "-f pong --epoll 100", world.memif)
    assert world.ping("-n 1000 --epoll 3", world.memif)["received"] == 1000
    assert len(pong.stats()["sockets"]) == 100
    pong.stop()

    receiver = world.app("pktgen", "-f recv --batch 32", world.memif)
    receiver.process.wait_for_text("listening")
    options = f"-f send -p {OURS} --batch 20 -r 20000 -t 0.1"
    sent = world.app("pktgen", options, world.memif, address=PEERS).process.finish()
    wait_for(lambda: receiver.stats()["sockets"][0]["rx_datagrams"] == sent["packets"], "all")
    total = receiver.stop()
    assert (total["packets"], total["lost"], total["reordered"]) == (sent["packets"], 0, 0)
    assert sent["packets"] > 0


@pytest.mark.parametrize("size", [0, 18, 5000])
def test_pktgen_without_a_copy(world, size):
    receiver = world.app("pktgen", "-f recv --zero-copy --batch 32", world.memif)
    receiver.process.wait_for_text("listening")
    options = f"-f send -p {OURS} --zero-copy --batch 20 -s {size} -r 2000 -t 0.2"
    sent = world.app("pktgen", options, world.memif, address=PEERS).process.finish()
    wait_for(lambda: receiver.stats()["sockets"][0]["rx_datagrams"] == sent["packets"], "all")
    total = receiver.stop()
    assert (total["packets"], total["lost"], total["reordered"]) == (sent["packets"], 0, 0)
    assert total["bytes"] == size * sent["packets"]
    assert sent["packets"] > 0


@pytest.mark.tsan
def test_pktgen_sends_from_threads_to_one_of_many_sockets(world):
    receiver = world.app("pktgen", "-f recv --idle 99", world.memif)
    receiver.process.wait_for_text("listening")
    assert len(receiver.stats()["sockets"]) == 100
    sender = world.app(
        "pktgen", f"-f send -p {OURS} --threads 3 -r 500", world.memif, address=PEERS
    )

    def received():
        return sum(each["rx_datagrams"] for each in receiver.stats()["sockets"])

    wait_for(received, "the first")
    wait_for(lambda: sum(s["tx_datagrams"] > 9 for s in sender.stats()["sockets"]) == 3, "each")
    sent = sender.process.interrupt()
    wait_for(lambda: received() == sent["packets"], "all")
    total = receiver.stop()
    assert (total["packets"], total["lost"], total["reordered"]) == (sent["packets"], 0, 0)


def test_the_demo_has_a_row_for_each_link(world):
    demo = subprocess.run([sys.executable, "-m", "bench.demo"], stdout=subprocess.PIPE, text=True)
    rows = [line for line in demo.stdout.splitlines() if line.startswith(("kernel", "udpdk"))]
    assert (demo.returncode, len(rows)) == (0, 6)
    assert rows[1].startswith("kernel spinning") and "secondary process" in rows[4]
    assert rows[5].startswith("udpdk same-host")
