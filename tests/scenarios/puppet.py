"""An unchanged program that runs each line of its input as Python, and prints the value.

test_same_host.py starts it. `udp` is its socket, and datagrams begin with a number.
"""

import ast
import contextlib
import ctypes
import errno
import fcntl
import os
import select
import socket
import struct
import sys
import threading
import time

udp = None
number = 0


def by_peers():
    """How many datagrams this thread has sent and received through rings."""
    return ctypes.CDLL("libudpdk.so.1").udpdk_peer_datagrams()


def bind(address, port, *options):
    global udp
    udp = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
    for level, name, value in options:
        udp.setsockopt(level, name, value)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 20, 0))
    udp.bind((address, port))


def send(to, count=1, size=8, gap=0):
    """Returns the numbers."""
    global number
    for _ in range(count):
        number += 1
        udp.sendto((b"%8d" % number).ljust(size, bytes([number % 251])), to)
        if gap:
            time.sleep(gap)
    return [*range(number - count + 1, number + 1)]


def receive(count):
    return [int(udp.recv(65536)[:8]) for _ in range(count)]


def drain(quiet=0):
    numbers = []
    while select.select([udp], [], [], quiet)[0]:
        with contextlib.suppress(BlockingIOError):  # another process may have been quicker
            numbers.append(int(udp.recv(65536, socket.MSG_DONTWAIT)[:8]))
    return numbers


def next_length():
    return struct.unpack("i", fcntl.ioctl(udp, 0x541B, bytes(4)))[0]  # FIONREAD


def in_threads(count, work):
    results = []
    threads = [threading.Thread(target=lambda: results.append(work())) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return results


for line in iter(sys.stdin.readline, ""):
    *statements, last = ast.parse(ast.literal_eval(line)).body
    try:
        if not isinstance(last, ast.Expr):
            statements, last = [*statements, last], ast.parse("None").body[0]
        exec(compile(ast.Module(statements, []), "", "exec"))
        value = eval(compile(ast.Expression(last.value), "", "eval"))
    except OSError as error:
        value = errno.errorcode[error.errno]
    os.write(1, f"{value!r}\n".encode())
