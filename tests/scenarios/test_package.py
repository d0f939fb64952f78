"""The Debian packages, unpacked, with no more of DPDK than they depend on."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from frames import OURS
from world import ROOT, assert_echoes, drivers_folder, output_of

from bench.lab import BUILD

pytestmark = pytest.mark.every_driver


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("needs dpkg-dev")
    folder = tmp_path_factory.mktemp("packages")
    command = ["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder]
    subprocess.run(command, check=True, umask=0o077)
    found = {path.name.split("_")[0]: path for path in folder.glob("*.deb")}
    for name, path in found.items():
        output_of("dpkg-deb", "--extract", path, folder / name)
    return found


def tree_of(packages, name):
    return packages[name].with_name(name) / "usr"


def names_in(depends):
    return set(re.findall(r"(?:^|, )([a-z0-9.+-]+)", depends))


def test_each_file_is_in_the_right_package(packages):
    def names(package):
        return {path.name for path in tree_of(packages, package).rglob("*") if not path.is_dir()}

    runtime, development = names("udpdk"), names("libudpdk-dev")
    assert {"libudpdk.so.1", "udpdk-poller", "udpdk-doctor", "udpdk-run", "copyright"} <= runtime
    assert {"udpdk-daemon", "udpdk-dpdk.so", "udpdk@.service"} <= runtime
    assert {"libudpdk.so", "udpdk.h", "udpdk.pc", "udpdkConfig.cmake", "echo.c"} <= development
    assert runtime & development == {"copyright"}
    version = output_of("dpkg-deb", "--field", packages["udpdk"], "Version").strip()
    assert f"udpdk (= {version})" in output_of(
        "dpkg-deb", "--field", packages["libudpdk-dev"], "Depends"
    )


def test_every_user_can_read_them_whatever_the_builders_umask(packages):
    for package in packages.values():
        modes = {line[:10] for line in output_of("dpkg-deb", "--contents", package).splitlines()}
        assert modes <= {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"}


def libraries_that_come_with(package):
    wanted = names_in(output_of("dpkg-deb", "--field", package, "Depends").strip())
    present = set()
    while wanted := {name for name in wanted - present if name.startswith("librte")}:
        present |= wanted
        wanted = names_in(output_of("dpkg-query", "-Wf", "${Depends}, ", *wanted))
    return {Path(line).name for line in output_of("dpkg-query", "-L", *present).splitlines()}


@pytest.mark.parametrize("device", ["memif", "xdp:eth0", "packet:eth0"])
def test_the_dependencies_are_enough(world, packages, device):
    plugins, few = drivers_folder(), world.folder / "plugins"
    few.mkdir()
    for name in libraries_that_come_with(packages["udpdk"]) & {p.name for p in plugins.iterdir()}:
        shutil.copy(plugins / name, few, follow_symlinks=False)
    _, config = world.config(world.memif if device == "memif" else device)
    pingpong = tree_of(packages, "udpdk") / "bin/udpdk-pingpong"
    command = f"mount --bind {few} {plugins} && exec {pingpong} -c {config} -f pong"
    pong = world.run(["unshare", "--mount", "sh", "-c", command]).wait_for_text("listening")
    assert "librte_net_e1000" not in Path(f"/proc/{pong.pid}/maps").read_text()
    if device == "memif":
        assert "secondary process" in pong.stderr
        assert world.ping("-n 10", world.memif)["received"] == 10
    else:
        assert_echoes(world.socket(), b"hello", (OURS, 10001))
    pong.interrupt()


def test_the_installed_doctor_is_found(packages):
    ctl = tree_of(packages, "udpdk") / "bin/udpdk-ctl"
    assert "hugepages" in subprocess.run([ctl, "doctor"], capture_output=True, text=True).stdout


def test_every_program_and_function_has_a_manual_page(packages):
    def page(package, name):
        folder = tree_of(packages, package) / "share/man"
        return " ".join(output_of("man", "-M", folder, name, MANWIDTH="200").split())

    for program in (tree_of(packages, "udpdk") / "bin").iterdir():
        text = page("udpdk", program.name)
        assert all(
            option in text for option in re.findall(r"--[a-z-]+", output_of(program, "--help"))
        )
    assert "lcores_secondary" in page("udpdk", "udpdk.ini")
    assert "2152 | tcpdump" in page("udpdk", "udpdk-operating")
    assert not re.search("#endif|SPDX", page("libudpdk-dev", "udpdk_counters"))
    assert "int udpdk_buffers_get(" in page("libudpdk-dev", "udpdk_buffers_get")
    functions = re.findall(
        r"^(udpdk_\w+)@@UDPDK_1", (ROOT / "tests/exported.txt").read_text(), re.M
    )
    pages = {
        path.name.split(".")[0]
        for path in tree_of(packages, "libudpdk-dev").glob("share/man/man3/*")
    }
    assert pages >= set(functions)
