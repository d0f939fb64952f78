"""A cgroup, to count all that a program uses: its workers, and udpdk's processes."""

from __future__ import annotations

import itertools
import os
from pathlib import Path

from bench.lab import wait_for

_serial = itertools.count()


class Cgroup:
    """Of version 2. What still runs in it at the end is killed."""

    def __init__(self) -> None:
        mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
        root = next(mount[1] for mount in mounts if mount[2] == "cgroup2")
        self._path = Path(root, f"udpdk-bench-{os.getpid()}-{next(_serial)}")
        self._path.mkdir()
        # Runs the command that follows it, in the cgroup.
        self.prefix = ["sh", "-c", f'echo $$ >{self._path}/cgroup.procs && exec "$@"', "sh"]

    def __enter__(self) -> Cgroup:
        return self

    def __exit__(self, *_: object) -> None:
        (self._path / "cgroup.kill").write_text("1")
        events = self._path / "cgroup.events"
        wait_for(lambda: "populated 0" in events.read_text(), "the cgroup to empty")
        self._path.rmdir()

    def pids(self) -> list[int]:
        return [*map(int, (self._path / "cgroup.procs").read_text().split())]

    def cpu_seconds(self) -> float:
        counts = dict(line.split() for line in (self._path / "cpu.stat").read_text().splitlines())
        return int(counts["usage_usec"]) / 1e6
