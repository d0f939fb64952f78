"""What processes use of the machine, from /proc."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


def _in_namespace(kind: str, of: int) -> list[int]:
    namespace = os.readlink(f"/proc/{of}/ns/{kind}")
    pids = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(path / "ns" / kind) == namespace:
                pids.append(int(path.name))
    return pids


def family(pid: int) -> list[int]:
    """All on the process's host: itself, and its poller, monitor and daemon."""
    return _in_namespace("net", pid)


def daemon_is_running() -> bool:
    """In this lab."""
    for pid in _in_namespace("mnt", os.getpid()):
        with suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "udpdk-daemon\n":
                return True
    return False


def cpu_seconds(pids: list[int]) -> float:
    tasks = (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def idle_seconds(cores: Sequence[int]) -> float:
    """Since boot, in steps of a clock tick."""
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    names = {f"cpu{core}" for core in cores}
    idle, iowait = 4, 5
    ticks = sum(int(row[idle]) + int(row[iowait]) for row in rows if row[0] in names)
    return ticks / os.sysconf("SC_CLK_TCK")


def status_kb(pid: int, key: str) -> int:
    found = re.search(rf"{key}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) if found else 0


def megabytes(pid: int) -> float:
    """Of a process and its family. A page that they share counts once, as do the hugepages."""
    pids = family(pid)
    rollups = "".join(Path(f"/proc/{each}/smaps_rollup").read_text() for each in pids)
    kilobytes = sum(map(int, re.findall(r"^Pss:\s+(\d+)", rollups, re.MULTILINE)))
    return (kilobytes + max(status_kb(each, "HugetlbPages") for each in pids)) * 1024 / 1e6
