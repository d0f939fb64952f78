"""The installed library, used from outside the tree."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from frames import OURS

from bench.lab import BUILD

ROOT = Path(__file__).parents[2]
CLIENT = ROOT / "tests/clients/installed.c"


def output_of(*command, **environment):
    command = list(map(str, command))
    environment = os.environ | environment
    return subprocess.check_output(command, text=True, env=environment)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """In a tree that has been moved since it was installed."""
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return next(Path(shutil.move(folder / "first", folder / "moved")).glob("**/libudpdk.so.1"))


def assert_runs(world, client, library):
    _, config = world.config(world.memif, mode="process")
    process = world.run(["env", f"LD_LIBRARY_PATH={library.parent}", client, "-x", "-c", config])
    process.finish()
    assert process.stdout == "hello\n"


@pytest.mark.parametrize("compiler", ["cc -std=gnu99", "c++ -x c++"])
def test_pkg_config(world, library, compiler):
    search = str(library.parent / "pkgconfig")
    flags = output_of("pkg-config", "--cflags", "--libs", "udpdk", PKG_CONFIG_PATH=search)
    assert "rte" not in flags.replace(str(library.parents[1]), "")
    client = world.folder / "client"
    output_of(
        *compiler.split(), "-Wall", "-Wextra", "-Werror", CLIENT, "-o", client, *flags.split()
    )
    assert_runs(world, client, library)


def test_find_package(world, library):
    (world.folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(client C)\n"
        "find_package(udpdk 0.1 REQUIRED)\n"
        f'add_executable(client "{CLIENT}")\ntarget_link_libraries(client udpdk::udpdk)\n'
    )
    build = world.folder / "build"
    search = f"-Dudpdk_DIR={library.parent}/cmake/udpdk"
    output_of("cmake", "-G", "Ninja", "-S", world.folder, "-B", build, search)
    output_of("cmake", "--build", build)
    assert_runs(world, build / "client", library)


def test_exactly_the_headers_functions_are_exported_and_versioned(library):
    header = "".join(path.read_text() for path in (ROOT / "include/udpdk").iterdir())
    declared = re.findall(r"^\w[\w ]* \*?(udpdk_\w+)\(", header, re.MULTILINE)
    symbols = output_of("nm", "--dynamic", "--defined-only", library)
    exported = re.findall(r" [^A] (\S+)", symbols)
    assert sorted(re.sub(r"@@UDPDK_1\.\d+$", "()", name) for name in exported) == sorted(
        f"{name}()" for name in declared
    )


def test_udpdk_run_finds_the_preload(world, library):
    prefix = next(p for p in library.parents if p.name == "moved")
    spaced = shutil.copytree(prefix, world.folder / "with a space", symlinks=True)
    for each in prefix, spaced:
        process = world.run([each / "bin/udpdk-run", "--loopback", "cat", "/proc/self/maps"])
        process.finish()
        assert f"{each / library.parent.relative_to(prefix)}/libudpdk-preload.so" in process.stdout


def test_the_installed_programs_find_the_library(world, library):
    config = world.folder / "published.ini"
    config.write_text(f"[dpdk]\neal_args=--vdev=net_af_packet0,iface=eth0\n[port0]\nip_addr={OURS}")
    program = next(p for p in library.parents if p.name == "moved") / "bin/udpdk-pingpong"
    pong = world.run([program, "-c", config, "-f", "pong"]).wait_for_text("listening")
    assert " 1 received" in world.peer.run("ping", "-n", "-c1", "-W20", "-s9000", OURS)
    pong.interrupt()
