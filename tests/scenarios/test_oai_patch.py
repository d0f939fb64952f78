"""udpdk-oai-patch, as installed, on a stub with the shape of OAI's tree."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from frames import OURS
from world import assert_echoes

from bench.lab import BUILD

ROOT = Path(__file__).parents[2]
GLUE = "openair3/ocp-gtpu/udpdk"
GTP_SOURCE = "openair3/ocp-gtpu/gtp_itf.cpp"
START = """cmake_minimum_required(VERSION 3.12)
project(Stub LANGUAGES C CXX)
add_compile_options(-Wall -Wextra -Werror -O2 -D_FORTIFY_SOURCE=2)
include_directories(.)
"""
END = """add_executable(softmodem runtime.c)
target_link_libraries(softmodem GTPV1U pthread)
"""
LISTS = f"{START}add_library (GTPV1U {GTP_SOURCE})\n{END}"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.check_output(["cmake", "--install", BUILD, "--prefix", folder])
    return folder


@pytest.fixture
def tree(tmp_path):
    top = tmp_path / "open air"
    shutil.copytree(ROOT / "tests/clients/oai", top)
    (top / GLUE).parent.mkdir(parents=True)
    (top / "gtp_like.c").rename(top / GTP_SOURCE)
    (top / "CMakeLists.txt").write_text(LISTS)
    return top


def lay_out_as_today(top):
    """GTPV1U is made in its own folder, and does not wait in ITTI."""
    source = top / GTP_SOURCE
    source.write_text(re.sub(r"itti_subscribe_event_fd.*", "abort();", source.read_text()))
    source.with_name("CMakeLists.txt").write_text("add_library(GTPV1U gtp_itf.cpp)\n")
    (top / "CMakeLists.txt").write_text(f"{START}add_subdirectory(openair3/ocp-gtpu)\n{END}")


@pytest.fixture
def patch(prefix, tree):
    def run(command, top=tree):
        tool = prefix / "share/udpdk/oai_patch/udpdk-oai-patch"
        return subprocess.run([tool, command, top], capture_output=True, text=True)

    return run


def contents(top):
    return {path.relative_to(top): path.is_dir() or path.read_bytes() for path in top.rglob("*")}


@pytest.mark.parametrize("lists", [LISTS, LISTS.rstrip(), LISTS.replace("\n", "\r\n")])
def test_revert_gives_the_same_bytes_and_both_can_be_repeated(tree, patch, lists):
    (tree / "CMakeLists.txt").write_bytes(lists.encode())
    before = contents(tree)
    assert (patch("check").returncode, patch("apply").returncode) == (1, 0)
    after = contents(tree)
    assert after[Path("CMakeLists.txt")].startswith(lists.encode())
    assert (patch("check").returncode, patch("apply").returncode) == (0, 0)
    assert contents(tree) == after
    assert (patch("revert").returncode, patch("revert").returncode) == (0, 0)
    assert contents(tree) == before


def test_the_patch_has_only_added_lines_and_does_the_same(tree, patch):
    text = patch("show").stdout
    assert all(line.startswith(("+", "@@", "--- ")) for line in text.splitlines())
    subprocess.run(["git", "apply"], cwd=tree, input=text, text=True, check=True)
    assert patch("check").returncode == 0
    assert (tree / "CMakeLists.txt").read_text() == f"{LISTS}include({GLUE}/udpdk.cmake)\n"


def test_a_misplaced_line_is_moved_to_the_end(tree, patch):
    patch("apply")
    right = contents(tree)
    (tree / "CMakeLists.txt").write_text(f"include({GLUE}/udpdk.cmake)\n{LISTS}")
    assert (patch("check").returncode, patch("apply").returncode) == (1, 0)
    assert contents(tree) == right


def test_edits_are_never_lost(tree, patch):
    patch("apply")
    with (tree / GLUE / "udpdk_oai.c").open("a") as file:
        file.write("/* mine */\n")
    before = contents(tree)
    for command in "apply", "check", "revert":
        refusal = patch(command)
        assert refusal.returncode == 2 and "changes of yours in udpdk_oai.c" in refusal.stderr
    assert contents(tree) == before


def test_the_glue_of_another_version_is_replaced(tree, patch):
    patch("apply")
    current = contents(tree)
    (tree / GLUE / "udpdk_oai.c").write_text("/* older */\n")
    subprocess.run("sha256sum udpdk* >SHA256SUMS", shell=True, cwd=tree / GLUE, check=True)
    assert (patch("check").returncode, patch("apply").returncode) == (1, 0)
    assert contents(tree) == current


def test_what_is_not_oai_is_refused(tree, patch):
    assert "not the top of an OAI tree" in patch("apply", tree / "openair3").stderr
    (tree / "CMakeLists.txt").write_text("project(Other)\n")
    assert "no target GTPV1U" in patch("apply").stderr
    assert not (tree / GLUE).exists()


def build(tree, *options):
    folder = tree.parent / "build"
    subprocess.check_output(["cmake", "-G", "Ninja", "-S", tree, "-B", folder, *options])
    subprocess.check_output(["cmake", "--build", folder])
    return folder / "softmodem"


def test_the_option_is_off_by_default(tree, patch):
    patch("apply")
    assert b"udpdk_" not in build(tree).read_bytes()


@pytest.mark.parametrize("pattern", ["epoll", "batch"])
def test_a_tree_is_patched_built_run_and_reverted(world, prefix, tree, patch, pattern):
    if pattern == "batch":
        lay_out_as_today(tree)
    before = contents(tree)
    assert patch("apply").returncode == 0
    softmodem = build(tree, "-DENABLE_UDPDK=ON", f"-DCMAKE_PREFIX_PATH={prefix}")
    config = f"UDPDK_CONFIG={world.config('xdp:eth0')[1]}"
    oai = world.run(["env", config, softmodem, pattern, OURS]).wait_for_text("listening")
    assert_echoes(world.socket(), os.urandom(1516), (OURS, 2152))
    assert oai.interrupt() == {"failures": 0}
    assert patch("revert").returncode == 0 and contents(tree) == before


def test_a_call_that_would_go_past_udpdk_fails_the_build(prefix, tree, patch):
    lay_out_as_today(tree)
    with (tree / GTP_SOURCE).open("a") as file:
        file.write("long later(int fd, char *data) { return recv(fd, data, 9, 0); }\n")
    patch("apply")
    for _ in range(2):  # the first must leave no object for the second
        with pytest.raises(subprocess.CalledProcessError) as failure:
            build(tree, "-DENABLE_UDPDK=ON", f"-DCMAKE_PREFIX_PATH={prefix}")
        assert b"calls the kernel past udpdk: recv;" in failure.value.output


@pytest.mark.parametrize("sample", ["cu.ini", "du.ini"])
def test_the_samples_start(world, sample):
    for link in "f1u", "n3":
        world.host.ip(f"link add {link} up type veth peer name far-{link}")
    program = BUILD / "bin/udpdk-pingpong"
    pong = world.run([program, "-c", ROOT / "oai_patch" / sample, "-f", "pong"])
    assert pong.wait_for_text("listening").interrupt() == {}
