"""udpdk-ctl doctor, on faults that need no NIC. test_qemu.py has the others."""

import json
import os
import re
import subprocess

import pytest
from frames import OURS
from world import ROOT

from bench.lab import BUILD, program

pytestmark = pytest.mark.every_driver

ADDRESS = f"ip_addr = {OURS}/24\n"


def doctor(world, text, wrapper=()):
    """Returns the findings that are not ok."""
    path = world.folder / "it's $(mine).ini"
    path.write_text(text.replace("MEMIF", world.memif))
    command = [*world.host.prefix, *wrapper, program("ctl"), "doctor", "-c", path]
    result = subprocess.run([*command, "--json"], capture_output=True, text=True)
    answer = json.loads(result.stdout)
    found = [each for each in answer["findings"] if each["status"] != "ok"]
    assert (
        answer["healthy"] == (result.returncode == 0) == all(f["status"] != "fault" for f in found)
    )
    assert result.stderr == ""
    text = subprocess.run(command, capture_output=True, text=True).stdout
    assert all(each["message"] in text and (each["command"] or "") in text for each in found)
    return found


def hiding(folder):
    return ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs x {folder} && "$@"', "-"]


@pytest.mark.parametrize("device", ["xdp:eth0", "packet:eth0", "MEMIF"])
def test_a_good_file_has_no_finding_and_disturbs_nobody(world, device):
    running = world.pong(world.memif, mode="thread")
    assert doctor(world, f"[port0]\ndevice = {device}\n{ADDRESS}") == []
    assert running.stats()["ports"][0]["link"] == "starting"


@pytest.mark.parametrize(
    ("more", "expected"), [("", "a trial has started"), ("mtu = x", "/dev/stdin:4: mtu")]
)
def test_the_file_may_be_a_pipe(world, more, expected):
    command = [*world.host.prefix, program("ctl"), "doctor", "-c", "/dev/stdin"]
    text = f"[port0]\ndevice = packet:eth0\n{ADDRESS}{more}"
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    assert expected in result.stdout and (result.returncode == 0) == (not more)


def test_a_trial_that_dies_gives_dpdks_last_words(world):
    wrapper = ["env", f"LD_PRELOAD={BUILD / 'tests/libdpdk_panic.so'}"]
    (fault,) = doctor(world, f"[port0]\ndevice = packet:eth0\n{ADDRESS}", wrapper)
    assert re.search(r"has died \(Aborted.*no luck with \d+ buffers", fault["message"])
    assert "memory" not in fault["message"]


def test_its_commands_mend_an_interface(world):
    world.host.ip("link set eth0 down")
    text = f"[port0]\ndevice = packet:eth0\n{ADDRESS}mtu = 9000\n"
    for expected in "ip link set eth0 up", "ip link set eth0 mtu 9000":
        (fault,) = doctor(world, text)
        assert (fault["check"], fault["command"]) == ("device", expected)
        world.host.run("sh", "-c", fault["command"])
    assert doctor(world, text) == []


def test_every_fault_is_told_at_once(world):
    text = f"[port0]\ndevice = fe:1f.7\n{ADDRESS}[dpdk]\nlcores_primary = 1000\n"
    text += "[vxlan0]\nvni = 1\nremote = 198.51.100.1\nip_addr = 10.0.0.1/24\n"
    found = doctor(world, text, hiding("/sys/kernel/mm"))
    assert {each["check"] for each in found} == {"configuration", "hugepages", "driver", "cores"}


def test_a_wrong_file_is_blamed_and_its_text_is_no_command(world):
    (fault,) = doctor(world, '[port0]\ndevice = xdp:x run "reboot"\n')
    assert ":2: device" in fault["message"] and fault["command"] is None
    (fault,) = doctor(world, "[port0]\nadress = 1\n")[:1]
    assert fault["check"] == "configuration" and ":2: adress = 1" in fault["message"]


def test_permissions(world):
    no_privilege = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    (fault,) = doctor(world, "[port0]\ndevice = xdp:eth0\n", no_privilege)
    assert fault["check"] == "permissions" and "CAP_NET_RAW" in fault["message"]
    (fault,) = doctor(world, f"[port0]\ndevice = memif:/no/such/folder\n{ADDRESS}")
    assert fault["command"] == "install -d -o 0 -- /no/such"


def test_shared_cores_are_a_warning(world):
    core = min(os.sched_getaffinity(0))
    cores = f"[dpdk]\nlcores_primary = {core}\nlcores_secondary = {core}\n"
    (warning,) = doctor(world, f"[port0]\ndevice = xdp:eth0\n{cores}")
    assert (warning["check"], warning["status"]) == ("cores", "warning")


def test_the_docs_configurations_have_only_known_keys(tmp_path):
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    pattern = r"^    \[\w+\]\n(?:    (?:\[\w+\]|\w+ = .*)\n|\n)+"
    samples = [s for page in pages for s in re.findall(pattern, page.read_text(), re.MULTILINE)]
    assert len(samples) > 5
    for sample in samples:
        (tmp_path / "sample.ini").write_text(sample)
        command = [program("ctl"), "doctor", "-c", tmp_path / "sample.ini"]
        assert (
            "unknown" not in subprocess.run(command, capture_output=True, text=True).stdout
        ), sample
