"""udpdk-ctl capture, read by tcpdump and by a parser of the tests' own."""

import collections
import os
import signal
import struct
import subprocess
import time

from frames import OURS, PEERS, arp_request, fragments, ipv4, tagged, udp
from world import PATIENCE, assert_echoes

from bench.lab import program, wait_for

Packet = collections.namedtuple("Packet", "frame length direction comment time")
IN, OUT = 1, 2


def options_in(data):
    while data:
        code, size = struct.unpack_from("=HH", data)
        yield code, data[4 : 4 + size]
        data = data[4 + (size + 3) // 4 * 4 :]


def packets_in(path):
    data, packets, at = path.read_bytes(), [], 0
    while at < len(data):
        kind, size = struct.unpack_from("=II", data, at)
        if kind == 6:
            _, high, low, captured, length = struct.unpack_from("=5I", data, at + 8)
            start = at + 28
            options = dict(options_in(data[start + (captured + 3) // 4 * 4 : at + size - 4]))
            metadata = options[2][0], options.get(1, b"").decode(), (high << 32 | low) / 1e9
            packets.append(Packet(data[start : start + captured], length, *metadata))
        at += size
    return packets


def command_for(instance, *words):
    return [program("ctl"), "capture", "--name", instance.name, *map(str, words)]


def start(world, instance, *words):
    capture = world.run(command_for(instance, "--json", "-w", world.folder / "out", *words))
    wait_for(lambda: (world.folder / "out").exists(), "the capture")
    return capture


def finish(world, capture):
    summary, packets = capture.interrupt(), packets_in(world.folder / "out")
    assert summary == {"packets": len(packets), "missed": 0}
    (world.folder / "out").unlink()
    return packets


def test_tcpdump_reads_both_directions_through_a_pipe(world, device):
    pong, peer = world.pong(device), world.socket(port=5)
    with subprocess.Popen(command_for(pong, "udp"), stdout=subprocess.PIPE) as capture:
        assert capture.stdout.peek()
        header = capture.stdout.read(len(capture.stdout.peek()))
        assert_echoes(peer, bytes(100))
        capture.send_signal(signal.SIGINT)
        data = header + capture.stdout.read()
    assert capture.returncode == 0
    shown = subprocess.run(["tcpdump", "-ntr-"], input=data, stdout=subprocess.PIPE, check=True)
    assert shown.stdout.decode().splitlines() == [
        f"IP {PEERS}.5 > {OURS}.10001: UDP, length 100",
        f"IP {OURS}.10001 > {PEERS}.5: UDP, length 100",
    ]


def test_the_summary_stays_out_of_a_capture_to_standard_output(world):
    command = command_for(world.pong("packet:eth0"), "--json", "-w", "/dev/stdout", "udp")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as capture:
        assert capture.stdout.peek()
        capture.send_signal(signal.SIGINT)
        assert b"packets" not in capture.stdout.read() and b"packets" in capture.stderr.read()


def test_the_poller_process_captures_by_filter_length_and_count(world):
    pong = world.pong(world.memif, mode="process", more="queues = 2")
    peer = world.agent(world.memif, address=PEERS, more="queues = 2")
    pong.await_link("up")
    began = time.time()
    capture = start(world, pong, "--snap", 46, "--count", 20, "udp", "dst", "port", 9)
    fd = peer.socket()
    for port in 8, 9:
        assert peer("send", fd, OURS, port, 1000, 30) == (30, 0)
    assert capture.finish() == {"packets": 20, "missed": 0}

    packets = packets_in(world.folder / "out")
    assert [packet.frame[42:] for packet in packets] == [struct.pack("=I", i) for i in range(20)]
    assert {(packet.length, packet.direction) for packet in packets} == {(1042, IN)}
    assert all(began <= packet.time <= time.time() for packet in packets)


def test_dropped_frames_come_whole_with_their_reason(world):
    agent, wire = world.agent("xdp:eth0"), world.wire()
    fd = agent.socket(7)
    capture = start(world, agent, "--only-dropped", "ip")
    damaged = ipv4(udp(bytes(30), 5, 7)[:-1] + b"x")
    in_pieces = fragments(udp(bytes(2000), 5, 9), 3, 1500)
    for frame in ipv4(udp(b"wanted", 5, 7)), damaged, *in_pieces:
        wire.send(frame)
    assert agent("receive", fd)[0] == 6
    agent.await_drops(udp_checksum=1, no_socket=1)
    assert agent("send", fd, "192.0.2.77", 7, 40, 1) == (1, 0)
    wait_for(lambda: "neighbour_silent" in agent.drops(), "the neighbour to be given up")
    world.peer.ip("link set eth0 down")
    agent.await_link("down")
    assert agent("send", fd, PEERS, 7, 50, 1) == (1, 0)

    packets = finish(world, capture)
    assert [(p.comment.split(": ")[1], p.direction, p.length) for p in packets] == [
        ("udp_checksum", IN, len(damaged)),
        ("no_socket", IN, 1514),
        ("neighbour_silent", OUT, 42 + 40),
        ("link_down", OUT, 42 + 50),
    ]
    assert [packet.frame for packet in packets[:2]] == [damaged, in_pieces[0]]
    assert [packet.frame[30:34] for packet in packets[2:]] == [b"\xc0\0\2\x4d", b"\xc0\0\2\2"]


def test_a_vlan_tag_that_the_device_took_off_is_put_back(world):
    agent, wire = world.agent("xdp:eth0", more="vlan = 5"), world.wire()
    capture = start(world, agent, "--dropped", "vlan 5 and arp")
    frame = tagged(arp_request(PEERS, "192.0.2.9"), 5)
    wire.send(frame)
    agent.await_drops(arp_other_host=1)
    packets = [packet for packet in finish(world, capture) if packet.direction == IN]
    assert [(packet.frame, packet.length) for packet in packets] == [(frame, len(frame))] * 2


def test_a_stalled_reader_stalls_nothing_and_is_told_what_it_missed(world):
    pong = world.pong(world.memif, mode="process")
    capture = start(world, pong, "udp")
    capture.popen.send_signal(signal.SIGSTOP)
    assert world.ping("-n 5000 -s 1400", world.memif)["received"] == 5000
    assert pong.stats()["sockets"][0]["tx_datagrams"] == 5000
    capture.popen.send_signal(signal.SIGCONT)
    summary = capture.interrupt()
    assert summary["missed"] > 0 and summary["packets"] + summary["missed"] == 10000
    assert len(packets_in(world.folder / "out")) == summary["packets"]


def test_an_instance_ends_under_a_reader_stalled_or_not(world):
    for is_stalled in False, True:
        pong = world.pong(world.memif)
        capture = start(world, pong)
        if is_stalled:
            capture.popen.send_signal(signal.SIGSTOP)
        assert world.ping("-n 500 -s 1400", world.memif)["received"] == 500
        pong.stop()
        capture.popen.send_signal(signal.SIGCONT)
        assert capture.popen.wait(PATIENCE) == int(is_stalled)
        assert len(packets_in(world.folder / "out")) > 50
        (world.folder / "out").unlink()


def test_refusals_leave_an_older_file_alone(world):
    pong, kept = world.pong("packet:eth0"), world.folder / "kept"
    kept.write_text("older")

    def refusal(*words):
        result = subprocess.run(command_for(pong, "-w", kept, *words), capture_output=True)
        assert result.returncode > 0 and kept.read_text() == "older"
        return result.stderr.decode()

    assert "no such port" in refusal("--port", 1)
    assert "cannot read the filter" in refusal("udp", "port")
    assert "might never end" in refusal("ip6 protochain 17")
    assert "No space left" in refusal("-w", "/dev/full")
    first = start(world, pong)
    assert "one at a time" in refusal()
    first.kill()
    os.unlink(world.folder / "out")
    assert finish(world, start(world, pong, "udp")) == []
