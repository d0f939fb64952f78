"""What programs do with their process. Each case runs on the kernel too, with the same result."""

import os
import sys
from collections import Counter
from pathlib import Path

import pytest
from beside import kernels_datagrams, paths_of
from frames import OURS, PEERS
from world import PATIENCE, RUN, assert_echoes

from bench.lab import BUILD, program, wait_for
from bench.usage import status_kb

PEERS_PORT = 10002
NOBODY = 65534
PROCESS = BUILD / "tests/preload_process"
AS_IN_OAIS_COMPOSE_FILE = ["setpriv", "--bounding-set=-all,+sys_nice", "--inh-caps=-all"]
ECHO_SERVER = """
import os, socket, sys
{}
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", int(sys.argv[1])))
print("listening", flush=True)
while True:
    udp.sendto(*udp.recvfrom(2000))
"""


@pytest.fixture(params=["kernel", "udpdk"])
def launcher(request, world, kernels_address):
    """The words before a command. Afterwards: every datagram has taken the path that they name."""
    is_udpdk = request.param == "udpdk"
    yield [program("run"), "-i", "eth0"] if is_udpdk else []
    assert (kernels_datagrams(world.host) == (0, 0)) == is_udpdk
    for process in world.processes:
        process.kill()


def serve(world, words, port, first=""):
    command = [*words, sys.executable, "-c", ECHO_SERVER.format(first), port]
    return world.run(command).wait_for_text("listening")


def test_several_programs_on_one_interface(world, launcher):
    first, *_ = (serve(world, launcher, port) for port in (1001, 1002, 1003))
    udp = world.socket()
    for port in 1001, 1002, 1003:
        assert_echoes(udp, b"x", (OURS, port))
    first.kill()
    for port in 1002, 1003:
        assert_echoes(udp, b"x", (OURS, port))


def test_without_capabilities_beside_a_daemon(world, launcher):
    if launcher:
        serve(world, launcher, 1001)
    serve(world, [*AS_IN_OAIS_COMPOSE_FILE, *launcher], 2001)
    assert_echoes(world.socket(), b"x", (OURS, 2001))

    config = f"UDPDK_CONFIG={'xdp:eth0' if launcher else ''}"
    oai = [*AS_IN_OAIS_COMPOSE_FILE, "env", config, BUILD / "tests/gtp_like", "thread", OURS]
    world.run(oai).wait_for_text("listening")
    assert_echoes(world.socket(), b"x", (OURS, 2152))


def test_privileges_and_descriptors_go_before_the_first_socket(world, launcher):
    confine = f"""
os.closerange(3, 1 << 20)
os.chroot("{world.folder}")
os.setgid({NOBODY})
os.setuid({NOBODY})
"""
    serve(world, launcher, 2001, confine)
    assert_echoes(world.socket(), b"x", (OURS, 2001))


def test_a_send_that_has_returned_is_delivered(world, launcher):
    udp = world.socket(port=PEERS_PORT)
    # The first program's daemon ends with it, and the others find one running.
    for number, ending in enumerate(["kill", "_exit", "exec", "abort", "kill"]):
        if number == 1:
            serve(world, launcher, 1001)
        world.run([*launcher, PROCESS, "burst", ending])
        assert b"".join(udp.recv(9) for _ in range(100)) == bytes(range(100)), ending


def test_no_thread_escapes_capset_and_seccomp(world, launcher):
    udp = world.socket(port=PEERS_PORT)
    process = world.run([*launcher, PROCESS, "confine"])
    message = udp.recvfrom(9)
    (thread,) = Path(f"/proc/{process.pid}/task").iterdir()
    status = (thread / "status").read_text()
    assert "CapPrm:\t0000000000000000" in status and "Seccomp:\t2" in status
    udp.sendto(*message)
    udp.sendto(*udp.recvfrom(9))
    process.finish(PATIENCE)


def test_a_socket_costs_one_descriptor(world, launcher):
    udp = world.socket(port=PEERS_PORT)
    process = world.run([*launcher, PROCESS, "limit"])
    udp.sendto(*udp.recvfrom(9))
    process.finish(PATIENCE)


def test_a_program_gets_no_dpdk_no_child_and_little_memory(world, kernels_address):
    plain, ours = serve(world, [], 1001), serve(world, [program("run"), "-i", "eth0"], 1002)
    for port in 1001, 1002:
        assert_echoes(world.socket(), b"x", (OURS, port))
    assert kernels_datagrams(world.host) == (1, 1)
    assert "librte" not in Path(f"/proc/{ours.pid}/maps").read_text()
    assert os.listdir(f"/proc/{ours.pid}/task") == [str(ours.pid)]
    assert f"\n{ours.pid}\n" not in world.host.run("ps", "-eo", "ppid:1")
    assert status_kb(ours.pid, "RssAnon") - status_kb(plain.pid, "RssAnon") < 2048
    ours.kill()


WORKERS = """
import ctypes, os, socket, sys
def bound():
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    udp.bind(("", 2001))
    return udp
count, shared = int(sys.argv[1]), sys.argv[2:] and bound()
for _ in range(count):
    if os.fork() == 0:
        ctypes.CDLL(None).prctl(1, 9)  # PR_SET_PDEATHSIG, SIGKILL
        udp = shared or bound()
        os.write(1, b"listening\\n")
        while True:
            data, peer = udp.recvfrom(9)
            udp.sendto(b"%s %d" % (data, os.getpid()), peer)
os.wait()
"""


def start_workers(world, words, count, *how):
    process = world.run([*words, sys.executable, "-c", WORKERS, count, *how])
    wait_for(lambda: process.stdout.count("listening") == count, "the workers")


def flows_of_each_worker(world):
    workers = Counter()
    for _ in range(400):
        with world.socket() as udp:
            udp.sendto(b"x", (OURS, 2001))
            workers[udp.recv(99)] += 1
    return sorted(workers.values())


@pytest.mark.parametrize("programs", [1, 4])
def test_four_processes_share_a_reuseport_groups_flows(world, launcher, programs):
    for _ in range(programs):
        start_workers(world, launcher, 4 // programs)
    flows = flows_of_each_worker(world)
    assert len(flows) == 4 and flows[0] > 50


def test_a_groups_member_on_the_kernel_gets_its_share(world, kernels_address):
    start_workers(world, [program("run"), "-i", "eth0"], 3)
    start_workers(world, [], 1)
    # udpdk notices that member during some round, whose counts are then of both states.
    wait_for(lambda: len(flows_of_each_worker(world)) == 4, "a share")
    flows = flows_of_each_worker(world)
    assert len(flows) == 4 and flows[0] > 50
    for process in world.processes:
        process.kill()


def test_workers_that_share_a_socket_take_each_datagram_once(world, launcher):
    start_workers(world, launcher, 4, "shared")
    udp, answers = world.socket(), []
    for first in range(0, 2000, 50):
        for number in range(first, first + 50):
            udp.sendto(b"%d" % number, (OURS, 2001))
        answers += [int(udp.recv(99).split()[0]) for _ in range(50)]
    assert sorted(answers) == [*range(2000)]


def test_long_segmented_sends_go_by_the_kernels_gso_and_in_order(world, kernels_address):
    script = f"""
import socket, struct
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.connect(("{PEERS}", {PEERS_PORT}))
udp.send(b"first")
udp.recv(9)
by_1 = socket.SOL_UDP, 103, struct.pack("H", 1)  # UDP_SEGMENT
for first, last in (0, 1), (1, 3), (3, 4), (4, 40), (40, 41), (41, 80):
    udp.sendmsg([bytes(range(first, last))], [by_1])
"""
    udp = world.socket(port=PEERS_PORT)
    process = world.run([*RUN, "-i", "eth0", sys.executable, "-c", script])
    udp.sendto(*udp.recvfrom(9))
    assert b"".join(udp.recv(9) for _ in range(80)) == bytes(range(80))
    process.finish()
    assert paths_of(process) == [(1, 5), (0, 76)]
