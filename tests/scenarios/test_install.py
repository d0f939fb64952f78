"""The installed library, used from outside the tree."""

import re
import shutil
from pathlib import Path

import pytest
from frames import OURS, PEERS
from world import ROOT, assert_echoes, output_of

from bench.lab import BUILD, wait_for

pytestmark = pytest.mark.every_driver

CLIENT = ROOT / "tests/clients/installed.c"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """In a tree that has been moved since it was installed."""
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return next(Path(shutil.move(folder / "first", folder / "moved")).glob("**/libudpdk.so.1"))


def assert_plays(world, library, *clients):
    pong = world.pong(world.memif, address=PEERS)
    for client in clients:
        _, config = world.config(world.memif, mode="process")
        process = world.run(
            ["env", f"LD_LIBRARY_PATH={library and library.parent}", client, "-x", "-c", config]
        )
        process.finish()
        assert process.stdout == "100 round trips\n"
        pong.await_link("down")


@pytest.mark.parametrize("compiler", ["cc -std=gnu99", "c++ -x c++"])
def test_pkg_config(world, library, compiler):
    search = str(library.parent / "pkgconfig")
    flags = output_of("pkg-config", "--cflags", "--libs", "udpdk", PKG_CONFIG_PATH=search)
    assert "rte" not in flags.replace(str(library.parents[1]), "")
    client = world.folder / "client"
    output_of(
        *compiler.split(), "-Wall", "-Wextra", "-Werror", CLIENT, "-o", client, *flags.split()
    )
    assert_plays(world, library, client)


def build_with_cmake(source, build, *options):
    output_of("cmake", "-G", "Ninja", "-S", source, "-B", build, *options)
    output_of("cmake", "--build", build)
    return build


def build_clients(folder, finding, *options):
    shutil.copy(CLIENT, folder / "client.c")
    shutil.copy(CLIENT, folder / "client.cpp")
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(client C CXX)\n{finding}\n"
        "link_libraries(udpdk::udpdk)\nadd_executable(c client.c)\nadd_executable(cpp client.cpp)\n"
    )
    build = build_with_cmake(folder, folder / "build", *options)
    return build / "c", build / "cpp"


def test_find_package(world, library):
    search = f"-Dudpdk_DIR={library.parent}/cmake/udpdk"
    assert_plays(
        world, None, *build_clients(world.folder, "find_package(udpdk 0.1 REQUIRED)", search)
    )


def test_fetch_content_from_a_git_url(world):
    """Of a repository that has the tree as it is now."""
    origin = world.folder / "origin"
    shutil.copytree(ROOT, origin, ignore=shutil.ignore_patterns("build*", ".*"))
    for command in "init -q -b main", "add .", "-c user.name=t -c user.email=t commit -qm t":
        output_of("git", "-C", origin, *command.split())
    fetching = (
        "include(FetchContent)\n"
        f"FetchContent_Declare(udpdk GIT_REPOSITORY file://{origin} GIT_TAG main)\n"
        "FetchContent_MakeAvailable(udpdk)"
    )
    assert_plays(
        world,
        None,
        *build_clients(world.folder, fetching, "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF"),
    )


def test_the_example_builds_echoes_and_is_the_readmes(world, library):
    source = (ROOT / "examples/echo.c").read_text()
    assert source.count("\n") <= 30
    assert f"```c\n{source.partition(chr(10))[2]}```" in (ROOT / "README.md").read_text()
    build = build_with_cmake(
        ROOT / "examples", world.folder / "build", f"-Dudpdk_DIR={library.parent}/cmake/udpdk"
    )
    name, config = world.config("packet:eth0")
    echo, udp = world.run([build / "udpdk-echo", "-c", config]), world.socket()
    wait_for(
        lambda: "10001"
        in output_of("sh", "-c", f"{BUILD}/bin/udpdk-ctl sockets -n {name} 2>&1; true"),
        "the bind",
    )
    assert_echoes(udp, bytes(9000))
    echo.kill()
    world.pong("packet:eth0")  # clears up after it


def exports_of(library):
    """Without what only udpdk's own programs may call."""
    names = re.findall(r" [^A] (\S+)", output_of("nm", "--dynamic", "--defined-only", library))
    return [name for name in names if not name.endswith("@UDPDK_PRIVATE")]


def test_the_exported_symbols_are_the_committed_ones(library):
    """A line of tests/exported.txt is never changed or removed: programs depend on it."""
    assert sorted(exports_of(library)) == (ROOT / "tests/exported.txt").read_text().split()


def test_exactly_the_headers_functions_are_exported(library):
    header = "".join(path.read_text() for path in (ROOT / "include/udpdk").iterdir())
    declared = re.findall(r"^(?!typedef)\w[\w ]* \*?(udpdk_\w+)\(", header, re.MULTILINE)
    assert sorted(name.split("@")[0] for name in exports_of(library)) == sorted(declared)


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
