"""What udpdk leaves to the kernel or reinjects into it, and what it says of that."""

import socket
import sys

import frames
import pytest
from beside import add_second_link, give_the_kernel_our_addresses
from firewalls import chain, counted, nft
from frames import OURS, OURS6, PEERS, PEERS6
from world import PATIENCE, Instance, add_address, inside

from bench.lab import program

OPEN = (OURS, 9000)


@pytest.fixture
def world(world):
    give_the_kernel_our_addresses(world)
    world.peer.run("ping", "-n", "-c1", "-W20", OURS)
    return world


HANDS_OVER = """
import select, socket, struct
udp = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
udp.bind(("::", 9000))
print("listening", flush=True)
select.select([udp], [], [])
udp.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, 1)
data, ((_, _, info),), _, _ = udp.recvmsg(65536, 99)
print(len(data), socket.if_indextoname(struct.unpack("16sI", info)[1]))
"""


@pytest.mark.parametrize(("ours", "peers"), [(OURS, PEERS), (OURS6, PEERS6)])
@pytest.mark.parametrize("size", [10, 60000])
def test_a_reinjected_datagram_arrives_on_its_interface(world, ours, peers, size):
    if ":" in ours:
        add_address(world.host, f"{OURS6}/64")
        world.add_ipv6()
    nft(world.host, chain("input", "iif lo counter drop"))
    process = world.run([program("run"), "-i", "eth0", sys.executable, "-c", HANDS_OVER])
    process.wait_for_text("listening")
    world.socket(peers).sendto(bytes(size), (ours, 9000))
    process.finish()
    assert process.stdout.split()[1:] == [str(size), "eth0"]
    assert counted(world.host) == 0


def test_a_reinjected_datagram_passes_a_generic_program(world):
    world.host.ip("address flush dev eth0")
    world.host.ip(f"link add br0 up address {frames.OUR_MAC.hex(':')} type bridge mcast_snooping 0")
    world.host.ip("link set eth0 master br0")
    world.host.ip(f"address add {OURS}/24 dev br0")
    agent = world.agent("xdp:br0", address=None)
    assert agent("connect", agent.socket(9000, shared=True), PEERS, 8) == 0
    with inside(world.host):
        kernels = world.stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    kernels.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    kernels.settimeout(PATIENCE)
    kernels.bind(OPEN)
    world.wire().send(frames.ipv4(frames.udp(b"stranger", 9, 9000)))
    assert kernels.recv(99) == b"stranger"
    assert agent.stats()["ports"][0]["rx_packets"] == 1


FALLS_BACK = """
import fcntl, os, socket
def new():
    return socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
kept = []
for _ in range(2):
    kept += [marked := new(), local := new(), udp := new()]
    marked.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, 7)
    local.bind(("127.0.0.1", 0))
    udp.sendto(b"x", ("198.51.100.2", 9))
    udp.sendto(b"x", ("127.0.0.1", 9))
    udp.sendto(b"x", socket.MSG_MORE, ("192.0.2.2", 9))
    udp.sendto(b"x", ("192.0.2.2", 9))
    udp.sendto(b"x", ("192.0.2.99", 9))
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    udp.sendto(b"x", ("192.0.2.255", 9))
    fcntl.fcntl(new(), fcntl.F_SETFL, os.O_ASYNC)
    ends = socket.socketpair()
    socket.send_fds(ends[0], [b"x"], [(passed := new()).fileno()])
udp = new()
udp.bind(("", 9000))
print("listening", flush=True)
udp.recvfrom(9)
udp.recvfrom(9)
"""


def test_each_fallback_is_said_once_in_words(world):
    add_second_link(world)
    process = world.run([program("run"), "-i", "eth0", sys.executable, "-c", FALLS_BACK])
    process.wait_for_text("listening")
    sockets = Instance(process.stderr.split(": ")[1], process.pid).stats()["sockets"]
    released = [each["reason"] for each in sockets if each["path"] == "kernel"]
    assert released.count("it has the option SO_MARK, which udpdk lacks") == 2
    assert released.count("it is bound to a loopback address") == 2
    udp = world.socket()
    udp.setsockopt(socket.SOL_IP, socket.IP_OPTIONS, bytes([1] * 4))
    for _ in range(2):
        udp.sendto(b"x", OPEN)
    process.finish()
    said = [line.partition("through the kernel: ")[2] for line in process.stderr.splitlines()[1:]]
    causes = ["SO_MARK", "loopback address", "does not share", "within this host", "MSG_MORE"]
    causes += ["neighbour", "broadcast", "O_ASYNC", "SCM_RIGHTS", "IP options"]
    assert len(said) == len(causes), said
    assert all(cause in line for cause, line in zip(causes, said, strict=True)), said
