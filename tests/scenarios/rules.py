"""Changing an instance's rules, and datagrams for them to match."""

import json
import struct
import subprocess

from bench.lab import program


def ctl(instance, words, text=None):
    command = [program("ctl"), "--name", instance.name, *words.split()]
    return subprocess.run(command, input=text, capture_output=True, text=True)


def change(instance, words, text=None):
    result = ctl(instance, f"--json {words}", text)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def gtpu(teid, payload=b"data"):
    return struct.pack("!BBHI", 0x30, 0xFF, len(payload), teid) + payload
