"""Runs tests/conformance on Linux's sockets and on udpdk's, and compares what the two print.

$CONFORMANCE_CASES chooses cases by the start of their names. $CONFORMANCE_RANDOM is the first seed,
the number of seeds, the steps of each, and any further seeds. The transcripts stay in tests/ of the
build directory.
"""

import difflib
import itertools
import os
import re

import pytest
from beside import paths_of
from frames import OUR_MAC, OURS, OURS6, PEER_MAC, PEERS, PEERS6
from world import RUN, connect_with_queues

from bench.lab import BUILD, wait_for

ROUTE = f"198.51.100.0/24 via {PEERS}"
CASES = os.environ.get("CONFORMANCE_CASES", "")
# The further seeds meet rare states, such as once-connected sockets that share a port.
SEEDS = os.environ.get("CONFORMANCE_RANDOM", "1 20 2000 436 544 616 811 834 1237")
SUITES = {
    "cases": [CASES],
    "random": ["--random", *SEEDS.split()],
}
# A second multicast source, and one address for each case that lowers a path MTU.
SPARE_PEERS = [3, *range(10, 30)]
SHOWN_LINES = 400
REFERENCES = {}


def configure(host, settings):
    writes = (f"echo {value} >/proc/sys/net/{name}" for name, value in settings.items())
    host.run("sh", "-ec", ";".join(writes))


def start_ip(host, addresses):
    """Gives eth0 the addresses and its link-local one, and lifts the limits on ICMP errors."""
    configure(
        host,
        {
            "ipv4/icmp_ratemask": 0,
            "ipv6/icmp/ratemask": "",
            "ipv6/conf/eth0/accept_dad": 0,
            "ipv6/conf/eth0/router_solicitations": 0,
            "ipv6/conf/eth0/disable_ipv6": 0,
        },
    )
    host.run("sh", "-ec", ";".join(f"ip address add {each} dev eth0" for each in addresses))

    def has_started():
        shown = host.ip("-6 address show dev eth0")
        return "fe80::" in shown and "tentative" not in shown

    wait_for(has_started, "a link-local address")


def new_network(world, queues):
    host, peer = world.new_host(), world.new_host()
    connect_with_queues(host, peer, queues)
    if queues > 1:  # the cases count on order between flows, so these must come by one queue
        peer.run("ethtool", "-L", "eth0", "tx", "1")
    host.ip(f"link set eth0 address {OUR_MAC.hex(':')}")
    peer.ip(f"link set eth0 address {PEER_MAC.hex(':')}")
    addresses = [f"{PEERS}/24", "2001:db8::2/64"]
    for number in SPARE_PEERS:
        addresses += [f"192.0.2.{number}/24", f"2001:db8::{number}/64"]
    start_ip(peer, addresses)
    return host, peer


def bridge_to_memif(world, host, peer):
    """Puts world.memif on the link, in place of the host's eth0."""
    peer.run("ethtool", "-K", "eth0", "tx", "off")  # memif passes on no offload
    path = world.memif.partition(":")[2]
    eal = "--no-huge -m 32 --no-pci --no-shconf --no-telemetry --file-prefix bridge".split()
    device = f"--vdev=net_memif0,role=server,socket={path},socket-abstract=no"
    world.run([BUILD / "tests/memif_bridge", "eth0", *eal, device], host).wait_for_text("listening")


def play(world, suite, stack="kernel", queues=1):
    host, peer = new_network(world, queues)
    # Or Linux's UDP_SEGMENT would reach the peer in one piece, and get one ICMP error.
    if suite == "random":
        host.run("ethtool", "-K", "eth0", "tx-udp-segmentation", "off")
    if suite == "raw":  # or Linux would show raw sockets the checksums that veth leaves unfinished
        peer.run("ethtool", "-K", "eth0", "tx", "off")
    on_kernel, on_udpdk = (BUILD / f"tests/conformance_on_{each}" for each in ("kernel", "udpdk"))
    more = f"ip6_addr = {OURS6}/64\nqueues = {queues}\nroute = {ROUTE}"
    if stack in ("xdp", "packet"):
        _, config = world.config(f"{stack}:eth0", more=more)
        command = ["env", f"UDPDK_CONFIG={config}", on_udpdk]
    elif stack in ("process", "member"):
        bridge_to_memif(world, host, peer)
        settings = {"more": f"{more}\nmac_addr = {OUR_MAC.hex(':')}", "mode": "process"}
        if stack == "member":
            config = world.folder / f"{world.agent(world.memif, **settings).name}.ini"
        else:
            _, config = world.config(world.memif, **settings)
        command = ["env", f"UDPDK_CONFIG={config}", on_udpdk]
    else:
        start_ip(host, [f"{OURS}/24", f"{OURS6}/64"])
        host.ip(f"route add {ROUTE}")
        if suite == "narrow":
            host.ip("link set lo mtu 1500")
        command = {
            "kernel": [on_kernel],
            "shared": ["env", "UDPDK_CONFIG=xdp:eth0", on_udpdk],
            "preload": [*RUN, "-i", "eth0", "--", on_kernel],
            "loopback": [*RUN, "-i", "eth0", "--loopback", "--", on_kernel],
            "same-host": [*RUN, "--same-host", world.folder / "peers", "--", on_kernel],
            "only-loopback": [*RUN, "--loopback", "--", on_kernel],
        }[stack]
    process = world.run([*command, peer.path, *SUITES.get(suite, [suite])], host)
    process.popen.wait(300)
    (BUILD / f"tests/conformance-{suite}-{stack}.txt").write_text(process.stdout)
    return process


def on_linux(world, suite):
    """The kernel's transcript, which is made once."""
    if suite not in REFERENCES:
        process = play(world, suite)
        process.finish()
        REFERENCES[suite] = process.stdout
    return REFERENCES[suite]


def differences(expected, actual):
    """Case by case, which keeps difflib fast and puts the case's name above each difference."""

    def cases(transcript):
        parts = (part.splitlines() for part in re.split(r"^== ", transcript, flags=re.MULTILINE))
        return {lines[0]: lines[1:] for lines in parts if lines}

    left, right = cases(expected), cases(actual)
    for name in {**left, **right}:
        if left.get(name) != right.get(name):
            yield from difflib.unified_diff(
                left.get(name, []), right.get(name, []), f"Linux: {name}", name, n=2, lineterm=""
            )


def assert_same(transcript, process, is_whole=not CASES):
    assert transcript, "no case has that name"
    if is_whole:
        assert transcript.count("\n") > 2000
        assert transcript.count(" data=") > 200
        assert all(f"= {error}" in transcript for error in ("EAGAIN", "EINVAL", "ECONNREFUSED"))
    if process.stdout != transcript:
        shown = itertools.islice(differences(transcript, process.stdout), SHOWN_LINES)
        pytest.fail("\n".join([*shown, process.stderr]), pytrace=False)
    process.finish()


@pytest.mark.parametrize("suite", SUITES)
def test_linux_agrees_with_itself(world, suite):
    assert_same(on_linux(world, suite), play(world, suite))


def test_the_random_calls_use_the_link(world):
    transcript = on_linux(world, "random")
    assert transcript.count("at the peer") > 200
    assert all(f"<{size} {peer} " in transcript for size, peer in ((16, PEERS), (28, PEERS6)))


@pytest.mark.parametrize("stack", ["xdp", "packet", "shared"])
@pytest.mark.parametrize("suite", SUITES)
def test_udpdk_agrees_with_linux(world, suite, stack):
    process = play(world, suite, stack)
    assert_same(on_linux(world, suite), process)
    assert "the poller is a" in process.stderr


@pytest.mark.parametrize("suite", SUITES)
def test_with_the_poller_as_a_process(world, suite):
    process = play(world, suite, "process")
    assert_same(on_linux(world, suite), process)
    assert "the poller is a secondary process" in process.stderr


def test_as_a_client(world):
    process = play(world, "random", "member")
    assert_same(on_linux(world, "random"), process)
    assert "joined the instance as a client" in process.stderr


@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.tsan
def test_with_two_queues(world, suite):
    assert_same(on_linux(world, suite), play(world, suite, "xdp", queues=2))


@pytest.mark.parametrize("stack", ["preload", "loopback"])
@pytest.mark.parametrize("suite", SUITES)
def test_the_preload_agrees_with_linux(world, suite, stack):
    process = play(world, suite, stack)
    assert_same(on_linux(world, suite), process)
    assert min(paths_of(process)[0]) > 200 or CASES


@pytest.mark.parametrize("suite", SUITES)
def test_a_program_that_is_its_own_same_host_peer_agrees_with_linux(world, suite):
    assert_same(on_linux(world, suite), play(world, suite, "same-host"))


@pytest.mark.parametrize("stack", ["shared", "loopback", "only-loopback"])
def test_a_narrow_loopback_agrees_with_linux(world, stack):
    process = play(world, "narrow", stack)
    assert_same(on_linux(world, "narrow"), process, is_whole=False)
    assert "= EMSGSIZE" in process.stdout
    assert stack == "shared" or min(paths_of(process)[0]) > 20


def test_raw_sockets_agree_with_linux(world, device):
    process = play(world, "raw", device.partition(":")[0])
    assert_same(on_linux(world, "raw"), process, is_whole=False)
    assert process.stdout.count(" data=") > 30
