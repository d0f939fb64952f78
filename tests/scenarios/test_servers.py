"""Debian's servers under udpdk-run. They change their user, fork workers and detach."""

import os
import shutil
import struct
import tempfile
from pathlib import Path

import pytest
from beside import kernels_datagrams, paths_of
from frames import OURS
from world import PATIENCE, RUN

from bench.lab import BUILD, wait_for

UNPACKED = BUILD / "servers"  # by scripts/test, unless they are installed
FLOWS = 40
ZONE = "@ 60 SOA ns admin 1 60 60 60 60\n@ 60 NS ns\nns 60 A 203.0.113.7\n"
QUESTION = struct.pack("!6H", 1, 0, 1, 0, 0, 0) + b"\2ns\7example\0\0\1\0\1"


@pytest.fixture
def folder(world, kernels_address, monkeypatch):
    """One that the servers' users can write."""
    monkeypatch.setenv("PATH", f"{UNPACKED}/usr/sbin:{UNPACKED}/usr/bin", prepend=":")
    if libraries := [*UNPACKED.glob("lib/*-linux-*"), *UNPACKED.glob("usr/lib/*-linux-*")]:
        monkeypatch.setenv("LD_LIBRARY_PATH", ":".join(map(str, libraries)))
    with tempfile.TemporaryDirectory(dir="/run") as path:
        os.chmod(path, 0o777)
        Path(path, "zone").write_text(ZONE)
        yield Path(path)


def assert_served(world, command, question, answer, port):
    """Each of many flows is answered, and by udpdk alone."""
    if not shutil.which(command.split()[0]):
        pytest.skip("needs the server, which scripts/test fetches")
    server = world.run([*RUN, "-i", "eth0", *command.split()])
    probe = world.socket()
    probe.settimeout(0.05)

    def is_up():
        assert server.popen.poll() is None, server.stderr
        probe.sendto(question, (OURS, port))
        try:
            return answer in probe.recv(2000)
        except TimeoutError:
            return False

    try:
        wait_for(is_up, "the first answer")
        before = kernels_datagrams(world.host)
        for udp in [world.socket() for _ in range(FLOWS)]:
            udp.sendto(question, (OURS, port))
            assert answer in udp.recv(2000)
        assert kernels_datagrams(world.host) == before, server.stderr
    finally:
        server.popen.terminate()
        server.popen.wait(PATIENCE)
    assert min(paths_of(server)[0]) >= FLOWS


def test_named(world, folder):
    (folder / "conf").write_text(f"""
options {{
    directory "{folder}"; pid-file none; session-keyfile none;
    recursion no; dnssec-validation no; notify no;
}};
controls {{}};
zone "example" {{ type primary; file "zone"; }};
""")
    assert_served(world, f"named -u nobody -c {folder}/conf", QUESTION, bytes([203, 0, 113, 7]), 53)


def test_nsd(world, folder):
    (folder / "conf").write_text(f"""
server:
    server-count: 2
    reuseport: yes
    username: nobody
    zonesdir: {folder}
    xfrdir: {folder}
    database: ""
    pidfile: ""
    zonelistfile: zones
    xfrdfile: ""
remote-control:
    control-enable: no
zone:
    name: example
    zonefile: zone
""")
    assert_served(world, f"nsd -c {folder}/conf", QUESTION, bytes([203, 0, 113, 7]), 53)


@pytest.mark.parametrize("options", ["", "-d"])
def test_memcached(world, folder, options):
    question = struct.pack("!4H", 1, 0, 1, 0) + b"version\r\n"
    assert_served(world, f"memcached -u nobody -U 11211 {options}", question, b"VERSION", 11211)


@pytest.mark.parametrize("option", ["", "reuseport"])
def test_nginx(world, folder, option):
    module = "usr/lib/nginx/modules/ngx_stream_module.so"
    (folder / "conf").write_text(f"""
load_module {UNPACKED if (UNPACKED / module).exists() else ""}/{module};
pid {folder}/pid;
worker_processes 2;
events {{}}
stream {{ server {{ listen 7 udp {option}; return hello; }} }}
""")
    assert_served(world, f"nginx -e stderr -c {folder}/conf", b"x", b"hello", 7)
