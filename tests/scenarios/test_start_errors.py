"""A wrong configuration: one message with its place and its remedy, and nothing left behind."""

import errno
import os
import shutil
from pathlib import Path

import pytest
from frames import OURS
from world import assert_echoes

from bench.lab import BUILD, program

pytestmark = pytest.mark.every_driver

ADDRESS = f"ip_addr = {OURS}/24\n"
NO_HUGEPAGES = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs x /sys/kernel/mm && "$@"', "-"]
NO_PRIVILEGE = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


def refusal(world, text, wrapper=()):
    """Returns the message, without the file's name."""
    path = world.folder / "wrong.ini"
    path.write_text(text.replace("MEMIF", world.memif))
    before = set(world.folder.iterdir())
    process = world.run([*wrapper, program("pingpong"), "-c", path, "-f", "pong"])
    assert process.popen.wait(20) == 1
    assert process.stdout == ""
    assert set(world.folder.iterdir()) == before
    (message,) = process.stderr.splitlines()
    assert message.startswith(f"udpdk: {path}:")
    return message.removeprefix(f"udpdk: {path}")


@pytest.mark.parametrize(
    ("device", "more", "start", "remedy"),
    [
        ("xdp:eth0", "adress = 1", ":4: adress = 1:", "takes device, ip_addr"),
        ("xdp:eth9", "", ":2: device = xdp:eth9: there is no such interface", "ip link"),
        ("packet:", "", ":2: device = packet:: there is no such interface", "ip link"),
        ("packet:lo", "", ":2: device = packet:lo: lo is not an Ethernet", "ip link"),
        ("eth0", "", ":2: device = eth0: DPDK cannot open it", "xdp:IFACE"),
        ("net_null0,size=x,y", "", ":2: device = net_null0,size=x,y:", "device string"),
        ("fe:1f.7", "", ":2: device = fe:1f.7: there is no such PCI device", "lspci"),
        ("memif:/no/such/folder", "", ":2: device = memif:/no/such/folder:", "choose a path"),
        ("memif:/" + "x" * 200, "", ":2: device = memif:/xxx", "1 to 107 bytes"),
        ("MEMIF", "mtu = 1501", ":4: mtu = 1501: the device's limit is 1500", "set mtu"),
        ("net_af_xdp0,iface=eth0", "mtu = 3443", ":4: mtu = 3443: the device's limit", "set mtu"),
        ("packet:eth0", "mtu = 9000", ":4: mtu = 9000: eth0 has an MTU of 1500", "ip link set"),
        ("MEMIF", "[dpdk]\nlcores_primary = 1023", ":5: lcores_primary = 1023:", "choose among"),
        ("MEMIF", "[dpdk]\nlcores_secondary = 0,999", ":5: lcores_secondary = 0,999:", "core 999"),
        ("net_null0", "[poller]\nmode = process", ":5: mode = process:", "mode = auto"),
        ("MEMIF", "[dpdk]\neal_args = --help", ":5: eal_args = --help:", "EAL parameters"),
        ("MEMIF", "[dpdk]\neal_args = --nonsense", ":5: eal_args = --nonsense:", "EAL parameters"),
        ("MEMIF", "[dpdk]\neal_args = foo", ":5: eal_args = foo:", "foo is not an option"),
        ("MEMIF", "[dpdk]\neal_args = -l 1", ":5: eal_args = -l 1:", "lcores_primary"),
    ],
)
def test_a_wrong_line(world, device, more, start, remedy):
    message = refusal(world, f"[port0]\ndevice = {device}\n{ADDRESS}{more}")
    assert message.startswith(start)
    assert remedy in message


@pytest.mark.parametrize("setting", ["[poller]\nmode = process", "[dpdk]\nhugepages = on"])
def test_no_hugepages(world, setting):
    message = refusal(world, f"[port0]\ndevice = MEMIF\n{ADDRESS}{setting}", NO_HUGEPAGES)
    assert message.startswith(f":5: {setting.splitlines()[1]}: too few hugepages")
    assert "vm.nr_hugepages" in message


def test_no_permission(world, device):
    message = refusal(world, f"[port0]\ndevice = {device}\n{ADDRESS}", NO_PRIVILEGE)
    assert message.startswith(f":2: device = {device}:")
    assert os.strerror(errno.EPERM) in message
    assert "needs" in message


def test_too_few_descriptors(world):
    assert "ulimit -n" in refusal(world, f"[port0]\ndevice = MEMIF\n{ADDRESS}", ["prlimit", "-n20"])


def test_an_interface_that_is_down(world, device):
    world.host.ip("link set eth0 down")
    assert "ip link set eth0 up" in refusal(world, f"[port0]\ndevice = {device}\n{ADDRESS}")


def test_what_a_running_instance_has_stays_its_own(world):
    pong = world.pong("xdp:eth0")
    assert "another udpdk" in refusal(world, f"[port0]\ndevice = xdp:eth0\n{ADDRESS}")
    same_name = f"[port0]\ndevice = MEMIF\n{ADDRESS}[dpdk]\nname = {pong.name}"
    assert refusal(world, same_name).startswith(f":5: name = {pong.name}: a running instance")
    assert_echoes(world.socket(), b"unharmed")


def test_a_file_in_the_place_of_a_memif_socket_is_kept(world):
    precious = Path(world.memif.removeprefix("memif:"))
    precious.write_text("precious")
    assert "something else is there" in refusal(world, f"[port0]\ndevice = MEMIF\n{ADDRESS}")
    assert precious.read_text() == "precious"


def test_a_missing_poller_program(world):
    shutil.copy(BUILD / "lib/libudpdk.so.1", world.folder)
    wrapper = ["env", f"LD_LIBRARY_PATH={world.folder}"]
    text = f"[port0]\ndevice = MEMIF\n{ADDRESS}[poller]\nmode = process"
    assert "cannot load DPDK" in refusal(world, text, wrapper)
    shutil.copy(BUILD / "libexec/udpdk/udpdk-dpdk.so", world.folder)
    assert "udpdk-poller cannot be run" in refusal(world, text, wrapper)

    _, config = world.config(world.memif)
    pong = world.run([*wrapper, program("pingpong"), "-c", config, "-f", "pong"])
    assert "a thread: udpdk-poller cannot be run" in pong.wait_for_text("listening").stderr
    pong.interrupt()
