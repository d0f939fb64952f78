"""The Debian packages, unpacked, with no more of DPDK than they depend on; and the RPMs."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from frames import OURS
from world import ROOT, assert_echoes, drivers_folder, output_of

from bench.lab import BUILD

pytestmark = pytest.mark.every_driver


def need(tool):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")


def pack(generator, folder):
    command = ["cpack", "-G", generator, "--config", BUILD / "CPackConfig.cmake", "-B", folder]
    subprocess.run(command, check=True, umask=0o077)
    return folder


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    need("dpkg-shlibdeps")
    folder = pack("DEB", tmp_path_factory.mktemp("packages"))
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
    assert runtime & development == {"changelog.gz", "copyright"}
    version = output_of("dpkg-deb", "--field", packages["udpdk"], "Version").strip()
    assert f"udpdk (= {version})" in output_of(
        "dpkg-deb", "--field", packages["libudpdk-dev"], "Depends"
    )


def test_every_user_can_read_them_whatever_the_builders_umask(packages):
    for package in packages.values():
        modes = {line[:10] for line in output_of("dpkg-deb", "--contents", package).splitlines()}
        assert modes <= {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"}


def test_lintian_finds_no_fault(packages):
    """Among much else, it checks the maintainer's name and address."""
    need("lintian")
    command = ["lintian", "--no-cfg", "--allow-root", "--fail-on=error,warning"]
    # Only for the prefix /usr, which scripts/package sets, does CMake choose a multiarch folder.
    command.append("--suppress-tags=pkg-config-unavailable-for-cross-compilation")
    result = subprocess.run([*command, *packages.values()], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_rpms_install_what_the_debian_packages_have(packages, tmp_path):
    def files(*trees):
        paths = (path.relative_to(tree) for tree in trees for path in tree.rglob("*.*"))
        return {path for path in paths if path.name not in ("changelog.gz", "NEWS.gz")}

    def query(name, *options):
        return output_of(*rpm, "--query", *options, name).splitlines()

    need("rpmbuild")
    root = tmp_path / "root"
    rpm = ["rpm", "--root", root, "--dbpath", "/db"]
    output_of(*rpm, "--install", "--nodeps", *pack("RPM", tmp_path).glob("*.rpm"))
    output_of(*rpm, "--verify", "--nodeps", "udpdk", "udpdk-devel")
    assert files(root / "usr") == files(*(tree_of(packages, name) for name in packages))
    for program in (tree_of(packages, "udpdk") / "bin").iterdir():
        assert output_of(root / "usr/bin" / program.name, "--version")

    maintainer = output_of("dpkg-deb", "--field", packages["udpdk"], "Maintainer")
    assert query("udpdk", "--queryformat=%{PACKAGER}") == maintainer.splitlines()
    assert "dpdk" in query("udpdk", "--requires")
    assert any(each.startswith("librte_eal.so") for each in query("udpdk", "--requires"))
    release = query("udpdk", "--queryformat=udpdk = %{VERSION}-%{RELEASE}")[0]
    assert release in query("udpdk-devel", "--requires")
    # A folder of the system's would clash with the package that owns it.
    owned = query("udpdk", "--list") + query("udpdk-devel", "--list")
    assert [path for path in owned if "udpdk" not in path] == []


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


def test_every_program_tells_the_packages_version(packages):
    version = output_of("dpkg-deb", "--field", packages["udpdk"], "Version")
    files = [path for name in packages for path in tree_of(packages, name).rglob("udpdk-*")]
    programs = [path for path in files if not path.suffix]
    assert {"udpdk-run", "udpdk-poller", "udpdk-oai-patch"} <= {path.name for path in programs}
    for program in programs:
        assert output_of(program, "--version") == f"{program.name} {version}"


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
