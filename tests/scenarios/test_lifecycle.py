"""Processes that end, however they do."""

import os
import signal

import pytest
from frames import PEERS
from world import assert_echoes, files_of_instances, is_alive, stop

from bench.lab import program, wait_for

pytestmark = pytest.mark.every_driver


def test_the_poller_follows_a_killed_application_and_clears_up(world):
    pong = world.pong(world.memif, mode="process")
    poller = pong.stats()["poller"]["pid"]
    pong.process.kill()
    wait_for(lambda: not is_alive(poller), "the poller to end", seconds=1)
    assert files_of_instances() == []
    world.pong(world.memif, mode="process")
    assert world.ping("-n 10", world.memif)["received"] == 10


def test_the_next_start_clears_up_after_both_are_killed(world):
    pong = world.pong(world.memif, mode="process")
    poller = pong.stats()["poller"]["pid"]
    stop(pong.pid)
    stop(poller)
    os.kill(poller, signal.SIGKILL)
    pong.process.kill()
    wait_for(lambda: not is_alive(poller), "the poller to end")
    assert files_of_instances() != []
    world.pong(world.memif, mode="process").stop()
    assert files_of_instances() == []


def test_the_next_start_works_after_kill_on_a_kernel_interface(world, device):
    udp = world.socket()
    for _ in range(3):
        pong = world.pong(device)
        assert_echoes(udp, b"hello")
        pong.process.kill()
    world.pong(device).stop()
    assert "xdp" not in world.host.ip("link show eth0")


def test_the_poller_is_deaf_to_ctrl_c_and_not_real_time(world):
    _, config = world.config(world.memif, mode="process")
    command = ["chrt", "--rr", "1", program("pingpong"), "-c", config, "-f", "pong"]
    pong = world.run(command).wait_for_text("listening")
    with open(f"/proc/{pong.pid}/task/{pong.pid}/children") as children:
        poller = int(children.read())
    assert os.getpgid(poller) != os.getpgid(pong.pid)
    assert os.sched_getscheduler(poller) == os.SCHED_OTHER
    os.kill(poller, signal.SIGINT)
    assert world.ping("-n 10", world.memif)["received"] == 10
    assert is_alive(poller)
    pong.interrupt()
    assert not is_alive(poller)


@pytest.mark.parametrize(
    ("device", "more", "line"),
    [
        ("memif", "", "a secondary process: hugepages and the driver allow it"),
        ("memif", "[dpdk]\nhugepages = off", "a thread: hugepages are off"),
        ("xdp:eth0", "", "a process: its ports allow it; port0: native-xdp, copy"),
        ("net_af_xdp0,iface=eth0", "", "a thread: a secondary process cannot run port0"),
    ],
)
def test_auto_says_what_it_chose_in_one_line(world, device, more, line):
    pong = world.pong(world.memif if device == "memif" else device, more=more)
    assert pong.process.stderr.splitlines()[:-1] == [f"udpdk: {pong.name}: the poller is {line}"]


def fork_and_end(world, agent):
    world.stack.callback(os.kill, agent("fork"), signal.SIGKILL)
    agent.stop()


def test_a_lingering_child_does_not_keep_an_interface(world):
    fork_and_end(world, world.agent("xdp:eth0"))
    world.pong("xdp:eth0")
    assert_echoes(world.socket(), b"hello")


def test_a_lingering_child_does_not_keep_a_memif_link(world):
    pong = world.pong(world.memif)
    client = world.agent(world.memif, address=PEERS)
    pong.await_link("up")
    fork_and_end(world, client)
    assert world.ping("-n 10", world.memif)["received"] == 10


def test_a_relative_memif_path_survives_chdir(world, monkeypatch):
    monkeypatch.chdir(world.folder)
    agent = world.agent("memif:relative")
    assert (world.folder / "relative").is_socket()
    assert agent("chdir") == 0
    agent.stop()
    assert not (world.folder / "relative").exists()
