"""Network namespaces, and programs running in them. For use under scripts/lab."""

from __future__ import annotations

import itertools
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

BUILD = Path(os.environ.get("UDPDK_BUILD", Path(__file__).parent.parent / "build")).resolve()
LAB = os.environ.get("UDPDK_LAB", "none")

_serial = itertools.count()


def program(name: str) -> str:
    return str(BUILD / "bin" / f"udpdk-{name}")


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = 20) -> T:
    """Return the first true value of `condition`."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        if waited > seconds:
            raise TimeoutError(f"waited {seconds} s for {what}")
        # Many conditions run a program, and would take a core from what they wait for.
        time.sleep(min(0.002 + waited / 8, 0.05))
    return value


class Host:
    """A network namespace."""

    def __init__(self) -> None:
        self.name = f"udpdk{os.getpid()}-{next(_serial)}"
        self.path = f"/run/netns/{self.name}"
        self.prefix = ["nsenter", f"--net={self.path}"]
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        # So that the kernel sends nothing of its own accord.
        self.run("sh", "-c", "echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6 || true")
        self.ip("link set lo up")

    def run(self, *command: str) -> str:
        return subprocess.run(
            [*self.prefix, *command], check=True, stdout=subprocess.PIPE, text=True, timeout=60
        ).stdout

    def ip(self, arguments: str) -> str:
        return self.run("ip", *arguments.split())

    def connect(self, other: Host, link: str = "eth0", other_link: str = "eth0") -> None:
        """Join the two hosts by a veth pair."""
        self.ip(f"link add {link} type veth peer name {other_link} netns {other.name}")
        self.ip(f"link set {link} up")
        other.ip(f"link set {other_link} up")

    def close(self) -> None:
        subprocess.run(["ip", "netns", "delete", self.name], check=True)


class Process:
    """A program whose output is kept in files, so that it never blocks on a pipe."""

    def __init__(self, command: Sequence[str], host: Host | None = None) -> None:
        self.command = [*(host.prefix if host else []), *command]
        self._folder = tempfile.TemporaryDirectory(prefix="udpdk-output-")
        self._out, self._err = Path(self._folder.name, "out"), Path(self._folder.name, "err")
        with self._out.open("w") as out, self._err.open("w") as err:
            self.popen = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        self.pid = self.popen.pid

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._folder.cleanup()

    @property
    def stdout(self) -> str:
        return self._out.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self._err.read_text(errors="replace")

    def _failure(self) -> RuntimeError:
        status = self.popen.returncode
        return RuntimeError(f"{' '.join(self.command)} ended with {status}:\n{self.stderr}")

    def wait_for_text(self, text: str, seconds: float = 20) -> Process:
        def seen() -> bool:
            ended = self.popen.poll() is not None
            found = text in self.stderr or text in self.stdout
            if ended and not found:
                raise self._failure()
            return found

        wait_for(seen, f"{text!r} from {' '.join(self.command)}", seconds)
        return self

    def json_lines(self) -> list[dict[str, Any]]:
        *whole, _ = self.stdout.split("\n")  # the last may be in the middle of being written
        return [json.loads(line) for line in whole if line.startswith("{")]

    def finish(self, seconds: float = 120) -> dict[str, Any]:
        """Wait for a clean end, and return the last line of JSON."""
        if self.popen.wait(seconds) != 0:
            raise self._failure()
        return (self.json_lines() or [{}])[-1]

    def interrupt(self) -> dict[str, Any]:
        self.popen.send_signal(signal.SIGINT)
        return self.finish(20)

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()
