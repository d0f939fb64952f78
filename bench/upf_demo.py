"""Runs udpdk-ran through udpdk-upf to a mirror, on memif. Run by `scripts/demo upf`."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from bench.lab import Process
from bench.user_plane import UserPlane

DEFAULTS = "--uplink 100k --churn 5k --duration 5"


def pinned(cores: list[int], command: list[str]) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores)), *command]


def run(plane: UserPlane, options: list[str], stack: ExitStack) -> int:
    cores = sorted(os.sched_getaffinity(0))
    # Two processes that poll on one core would wait for each other.
    function = "load" if len(cores) > 2 else "both"
    # Ctrl-C is for the generator, which needs the others in order to end its sessions.
    apart = ["setsid", "setpriv", "--pdeathsig", "TERM"]
    upf_cores = cores[2:] or cores[-1:]
    helpers = [stack.enter_context(Process([*apart, *pinned(upf_cores, plane.upf())]))]
    if function == "load":
        mirror = pinned(cores[1:2], plane.ran("mirror"))
        helpers.append(stack.enter_context(Process([*apart, *mirror])))
    for helper in helpers:
        helper.wait_for_text("listening")

    generator = subprocess.Popen(
        pinned(cores[:1], [*plane.ran(function), *DEFAULTS.split(), *options])
    )
    signal.signal(signal.SIGINT, lambda *_: None)
    status = generator.wait()
    for helper in helpers:
        helper.interrupt()
    if status != 2 and {"-h", "--help"}.isdisjoint(options):
        print(f"\nudpdk-upf: {helpers[0].stdout}", end="", file=sys.stderr)
    return status


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="udpdk-demo-") as folder, ExitStack() as stack:
        try:
            return run(UserPlane(Path(folder)), sys.argv[1:], stack)
        except (RuntimeError, TimeoutError) as error:
            print(error, file=sys.stderr)
            return 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
