"""What processes use of the machine, from /proc."""

import os
import re
from collections.abc import Sequence
from pathlib import Path


def family(pid: int) -> list[int]:
    """A process, its poller, and its monitor, which is no child of it."""
    stats = (path for path in Path("/proc").glob("[0-9]*/stat"))
    children = []
    for path in stats:
        try:
            parent = int(path.read_text().rpartition(")")[2].split()[1])
            command = path.with_name("cmdline").read_bytes()
            if parent == pid or command == b"udpdk-monitor\0%d\0" % pid:
                children.append(int(path.parent.name))
        except OSError:
            continue
    return [pid, *children]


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
    """Of an instance with its poller. Both map the hugepages, which are in neither's RSS."""
    kilobytes = sum(status_kb(each, "VmRSS") for each in family(pid))
    return (kilobytes + status_kb(pid, "HugetlbPages")) * 1024 / 1e6
