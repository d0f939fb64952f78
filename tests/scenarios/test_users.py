"""Who may join an instance, and with whom."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from beside import kernels_datagrams, paths_of
from frames import OURS
from world import assert_echoes, output_of, stop

from bench.lab import BUILD, program, wait_for

ANN, BOB, GROUP = 61001, 61002, 61000
SERVER = """
import os, socket, sys
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", int(sys.argv[1])))
print("listening", flush=True)
while True:
    data, peer = udp.recvfrom(2000)
    if data.isdigit():
        os.setuid(int(data))
    udp.sendto(data, peer)
"""


@pytest.fixture(scope="module")
def programs():
    """A copy that every user can reach. /run is the lab's own."""
    subprocess.run(["mkdir", "-p", "/run/copy"], check=True)
    subprocess.run(["mount", "--bind", BUILD, "/run/copy"], check=True)
    yield "/run/copy/bin"
    subprocess.run(["umount", "--lazy", "/run/copy"], check=True)


def as_user(user, *groups):
    others = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return ["setpriv", f"--reuid={user}", f"--regid={user}", others] if user else []


@pytest.fixture
def serve(world, kernels_address, programs):
    servers = []

    def start(port, *user, script=SERVER):
        run = [*as_user(*user), f"{programs}/udpdk-run", "-i", "eth0"]
        servers.append(world.run([*run, sys.executable, "-I", "-c", script, port]))
        return servers[-1].wait_for_text("listening")

    yield start
    for server in servers:
        server.kill()


def is_on_udpdk(world, port):
    before = kernels_datagrams(world.host)
    assert_echoes(world.socket(), b"x", (OURS, port))
    return kernels_datagrams(world.host) == before


def maps_packet_memory(process):
    with open(f"/proc/{process.pid}/maps") as maps:
        return any(" rw-s " in line for line in maps)


def become(world, port, user):
    assert_echoes(world.socket(), str(user).encode(), (OURS, port))


def test_another_user_stays_on_the_kernel_and_is_told_how_to_join(world, serve):
    root, ann = serve(2001, 0), serve(2002, ANN)
    assert (is_on_udpdk(world, 2001), is_on_udpdk(world, 2002)) == (True, False)
    assert (maps_packet_memory(root), maps_packet_memory(ann)) == (True, False)
    assert ann.stderr.count("[dpdk] group") == 1


def test_a_group_lets_its_members_in_and_nobody_else(world, serve):
    world.daemon("xdp:eth0", address=None, more=f"[dpdk]\ngroup = {GROUP}")
    serve(2001, ANN, GROUP)
    serve(2002, BOB, 7, GROUP)
    outsider = serve(2003, BOB, 7)
    assert [is_on_udpdk(world, port) for port in (2001, 2002, 2003)] == [True, True, False]
    assert f"add the user to group {GROUP}" in outsider.stderr


def test_a_lone_program_changes_its_user_and_then_keeps_others_out(world, serve):
    serve(2001, 0)
    become(world, 2001, ANN)
    later = serve(2002, 0)
    assert (is_on_udpdk(world, 2001), is_on_udpdk(world, 2002)) == (True, False)
    assert f"of user {ANN} has joined" in later.stderr and not maps_packet_memory(later)


def test_one_of_two_programs_leaves_when_it_changes_its_user(world, serve):
    _, second = serve(2001, 0), serve(2002, 0)
    assert is_on_udpdk(world, 2002)
    become(world, 2002, ANN)
    assert not maps_packet_memory(second)
    assert (is_on_udpdk(world, 2001), is_on_udpdk(world, 2002)) == (True, False)
    assert "[dpdk] group" in second.stderr


MASTER = f"""
import ctypes, os, select, socket, sys, time
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", int(sys.argv[1])))
if os.fork() == 0:
    os.setuid({ANN})
    ctypes.CDLL(None).prctl(1, 9)  # PR_SET_PDEATHSIG, SIGKILL
    print("listening", flush=True)
    while True:
        udp.sendto(*udp.recvfrom(2000))
while True:
    select.select([udp], [], [], 0)
    time.sleep(0.05)
"""


def test_a_worker_that_must_leave_still_gets_its_masters_datagrams(world, serve):
    serve(2001, 0)
    serve(2002, 0, script=MASTER)
    assert (is_on_udpdk(world, 2001), is_on_udpdk(world, 2002)) == (True, False)


def restart(world, daemon):
    daemon.stop()
    return world.daemon("xdp:eth0", address=None)


@pytest.mark.parametrize("script", [SERVER, MASTER], ids=["alone", "worker"])
def test_a_program_that_has_left_root_joins_the_next_daemon(world, serve, script):
    daemon = world.daemon("xdp:eth0", address=None)
    server = serve(2001, 0, script=script)
    become(world, 2001, ANN)
    restart(world, daemon)
    wait_for(lambda: is_on_udpdk(world, 2001), "its return")
    assert "may not join" not in server.stderr


def test_a_worker_that_the_next_daemon_refuses_is_served_by_the_kernel(world, serve):
    daemon = world.daemon("xdp:eth0", address=None)
    master = serve(2001, 0, script=MASTER)
    worker = int(output_of("pgrep", "-P", master.pid))
    for pid in master.pid, worker:
        stop(pid)
    daemon = restart(world, daemon)
    serve(2002, 0)
    master.popen.send_signal(signal.SIGCONT)
    master.wait_for_text("joined the instance again")
    udp = world.socket()
    udp.sendto(b"early", (OURS, 2001))
    os.kill(worker, signal.SIGCONT)
    assert udp.recv(9) == b"early"
    assert not is_on_udpdk(world, 2001)


def test_a_user_who_takes_the_daemons_address_stops_no_program(world, serve):
    squat = r"import socket as s; u = s.create_server('\0udpdk/xdp:eth0', family=s.AF_UNIX); "
    squat += "print('listening', flush=True); __import__('time').sleep(60)"
    world.run([*as_user(BOB), sys.executable, "-I", "-c", squat]).wait_for_text("listening")
    assert f"user {BOB} runs" in serve(2001, 0).stderr
    assert not is_on_udpdk(world, 2001)


@pytest.mark.parametrize(
    "entry", [as_user(ANN), ["unshare", "--pid", "--fork", "--mount-proc"]], ids=["user", "proc"]
)
def test_stats_count_a_program_that_cannot_open_udpdk_runs_files(world, programs, entry):
    script = "import socket as s; s.socket(type=s.SOCK_DGRAM).sendto(b'', ('127.0.0.1', 9))"
    world.host.ip("link set lo up")
    run = [f"{programs}/udpdk-run", "--same-host", "/run/peers", "--json", "--"]
    process = world.run([*run, *entry, sys.executable, "-I", "-c", script])
    process.finish()
    assert paths_of(process) == [(0, 0), (0, 1)]


def name_of_instance(*choice):
    return json.loads(output_of(program("ctl"), "stats", "--json", *choice))["name"]


def test_root_sees_a_users_instance(world, programs):
    folder = f"/run/user/{ANN}"
    subprocess.run(["install", "-d", "-o", str(ANN), folder], check=True)
    world.stack.callback(shutil.rmtree, folder)
    with open(f"{folder}/config", "w") as file:
        file.write(f"[port0]\ndevice = memif:{folder}/m\nip_addr = {OURS}/24\n[dpdk]\nname = anns")
    command = ["env", f"XDG_RUNTIME_DIR={folder}", f"{programs}/udpdk-daemon"]
    daemon = world.run([*as_user(ANN), *command, "-c", f"{folder}/config"])
    daemon.wait_for_text("the poller is")
    assert "anns" in output_of(program("ctl"), "list")
    assert name_of_instance("-n", "anns") == "anns"
    roots = world.agent("packet:eth0")
    assert name_of_instance() == roots.name
    daemon.interrupt()
