"""The daemon's liveness probe and metrics."""

import ctypes
import os
import re
import select
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from web import PORT, await_health, get
from world import PATIENCE, add_address, inside, is_alive, output_of

from bench.lab import BUILD, program, wait_for

PTRACE_ATTACH, PTRACE_DETACH, WALL = 16, 17, 0x40000000


def serve(world, address="127.0.0.1"):
    daemon = world.daemon("packet:eth0", more=f"[dpdk]\nhttp = {address}:{PORT}")
    await_health(world.host)
    return daemon


def server_of(daemon):
    return int(output_of("pgrep", "-P", daemon.pid, "udpdk-http"))


def connect(world, source="127.0.0.1"):
    with inside(world.host):
        connection = socket.create_connection(("127.0.0.1", PORT), PATIENCE, (source, 0))
    return world.stack.enter_context(connection)


def is_open(connection):
    return not select.select([connection], [], [], 0)[0]


def test_nothing_listens_by_default(world):
    world.daemon("packet:eth0")
    assert world.host.run("ss", "-Hlt") == ""


def test_it_serves_udpdk_ctls_metrics_without_privileges(world):
    add_address(world.host, "2001:db8::7/64")
    daemon = serve(world, "[::]")
    status, text, kind = get(world.host, "/metrics", address="2001:db8::7")
    assert (status, kind) == (200, "text/plain; version=0.0.4; charset=utf-8")

    def samples(text):
        return [s[:2] for family in text_string_to_metric_families(text) for s in family.samples]

    assert samples(text) == samples(output_of(program("ctl"), "metrics")) != []
    assert get(world.host, "/healthz", method="HEAD")[:2] == (200, "")
    assert get(world.host, "/metrics", method="POST")[0] == 405
    assert get(world.host, "/../etc/passwd")[0] == 404

    server = Path(f"/proc/{server_of(daemon)}")
    for thread in (server / "task").iterdir():
        status = dict(re.findall(r"(\w+):\s*(.*?) *\n", (thread / "status").read_text()))
        assert status["Uid"].split() == status["Gid"].split() == ["65521"] * 4
        assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
    assert " rw-s " not in (server / "maps").read_text()
    assert "udpdk-instance" not in world.host.run("ss", "-Hltp")
    daemon.stop()
    wait_for(lambda: not is_alive(server.name), "udpdk-http to end")


def test_the_probe_fails_while_the_instance_hangs(world):
    daemon = serve(world)
    tasks = Path(f"/proc/{daemon.child()}/task").iterdir()
    (thread,) = (int(t.name) for t in tasks if (t / "comm").read_text() == "udpdk-control\n")
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(PTRACE_ATTACH, thread, None, None) == 0
    try:
        os.waitpid(thread, WALL)
        await_health(world.host, 503)
    finally:
        ptrace(PTRACE_DETACH, thread, None, None)
    await_health(world.host)


def test_the_probe_fails_while_no_instance_can_start(world):
    daemon = serve(world)
    child = daemon.child()
    world.host.ip("link delete eth0")
    os.kill(child, signal.SIGKILL)
    await_health(world.host, 503)
    await_health(world.host, 503, "/metrics")
    world.host.connect(world.peer)
    await_health(world.host)


def test_a_server_that_dies_is_replaced(world):
    daemon = serve(world)
    child = daemon.child()
    os.kill(server_of(daemon), signal.SIGKILL)
    daemon.process.wait_for_text("udpdk-http has ended")
    assert get(world.host, "/healthz")[:2] == (200, "ok\n") and daemon.child() == child


def test_slow_and_malformed_requests_keep_nobody_out(world):
    daemon = serve(world)
    server = server_of(daemon)
    for junk in b"\0\xff" * 50 + b"\r\n\r\n", b"GET /" + b"a" * 40000, b"GET / HTTP/9.9\r\n\r\n":
        connect(world, "127.0.0.2").sendall(junk)
    crowd = [connect(world, "127.0.0.3")]
    crowd[0].sendall(b"GET /metrics HTTP/1.1\r\n")
    for _ in range(200):  # more than it takes in all
        crowd.append(connect(world, "127.0.0.3"))
        if len(crowd) > 16:
            assert crowd[-1].recv(1) == b"" and is_open(crowd[0])
    assert get(world.host, "/healthz")[0] == 200 and is_open(crowd[0])
    assert crowd[0].recv(1) == b"" and server_of(daemon) == server


def test_a_crowd_from_many_hosts_makes_room_for_the_probe(world):
    serve(world)
    crowd = [connect(world, f"127.0.1.{1 + number % 20}") for number in range(128)]
    assert get(world.host, "/healthz")[0] == 200
    assert is_open(crowd[-1]) and not is_open(crowd[0])


def test_clients_in_other_pid_namespaces_have_series_of_their_own(world):
    _, path = world.config("packet:eth0", more=f"[dpdk]\nhttp = 127.0.0.1:{PORT}")
    hidden = ["unshare", "--pid", "--mount-proc", "--kill-child=TERM"]
    daemon = world.run([*hidden, program("daemon"), "-c", path])
    await_health(world.host)
    script = "import socket, time; s = socket.socket(2, 2); s.setsockopt(1, 15, 1)"
    script += "; s.bind(('', 7)); time.sleep(99)"
    run = [program("run"), "-c", path, "--", "/usr/bin/python3", "-c", script]
    clients = [world.run(run) for _ in range(2)]

    def series():
        lines = get(world.host, "/metrics")[1].splitlines()
        return {line for line in lines if line.startswith("udpdk_socket_rx_queued")}

    wait_for(lambda: len(series()) == 2, "two series")
    for process in *clients, daemon:
        process.popen.kill()


def test_the_doctor_finds_an_address_that_cannot_be_served(world):
    _, path = world.config("packet:eth0", more=f"[dpdk]\nhttp = 192.0.2.77:{PORT}")
    doctor = world.run([program("ctl"), "doctor", "-c", path])
    assert doctor.popen.wait(PATIENCE) == 1
    assert "http: cannot listen there" in doctor.stdout


def test_a_failed_instance_is_not_live_and_a_crowd_asks_it_seldom(world):
    """In the daemon's place, since that replaces a failed instance at once."""
    ours, its = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with inside(world.host):
        listener = socket.create_server(("127.0.0.1", PORT))
    line = ["sh", "-c", 'exec "$0" 3<&0 4<&1', BUILD / "libexec/udpdk/udpdk-http"]
    with its, listener:
        server = subprocess.Popen(line, stdin=its.fileno(), stdout=listener.fileno())
    assert ours.recv(1000)[0] == 0

    def answer():
        count = 0
        while ours.recv(1):
            near, far = socket.socketpair()
            with near, far:
                near.sendall(b'{"name": "mock", "failed": true}\n')
                socket.send_fds(ours, [b"\0"], [far.fileno()])
            count += 1
        return count

    with ours, ThreadPoolExecutor() as pool:
        asked, start = pool.submit(answer), time.monotonic()
        try:
            for _ in range(100):
                assert get(world.host, "/healthz")[:2] == (503, "the instance has failed\n")
            assert re.search(r"^udpdk_up{.*} 0$", get(world.host, "/metrics")[1], re.MULTILINE)
        finally:
            ours.shutdown(socket.SHUT_RDWR)
        assert asked.result() <= 1 + 4 * (time.monotonic() - start)
    assert server.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    ("launcher", "address", "fault"),
    [
        ("", "127.0.0.1:9000", "choose another port"),
        ("", "198.51.100.9:9473", "choose an address that the kernel has"),
        ("setpriv --bounding-set=-net_bind_service", "127.0.0.1:80", "choose a port from 1024"),
        ("setpriv --bounding-set=-setuid", "127.0.0.1:9473", "does not serve as root"),
    ],
)
def test_the_daemon_does_not_start_if_it_cannot_serve(world, launcher, address, fault):
    with inside(world.host):
        world.stack.enter_context(socket.create_server(("127.0.0.1", 9000)))
    _, path = world.config("packet:eth0", more=f"[dpdk]\nhttp = {address}")
    daemon = world.run([*launcher.split(), program("daemon"), "-c", path])
    assert daemon.popen.wait(PATIENCE) == 1
    assert f":5: http = {address}: " in daemon.stderr and fault in daemon.stderr
