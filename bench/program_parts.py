"""Real programs, on the kernel and under udpdk-run. Their peers stay on the kernel."""

from __future__ import annotations

import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from bench.cgroup import Cgroup
from bench.lab import BUILD, Process, program, wait_for
from bench.measure import CLIENT, KERNEL_ADDRESSES, SERVER, Testbed
from bench.programs import SERVERS
from bench.stack import KERNEL, XDP, Stack
from bench.trials import Verdict, at_least, at_most, median_ratio, print_trials, run_trials

MAX_TRIALS = 5
ADDRESS = KERNEL_ADDRESSES[SERVER]
SECONDS = 1
SOCKETS = 8  # each with one request outstanding
DOWNLOAD_MB = 128
QUIC_PORT = "4433"
RUN = [program("run"), "-i", "eth0"]


@dataclass(frozen=True)
class Work:
    amount: float  # thousands of answers, or megabytes
    seconds: float
    cpu_seconds: float
    stderr: str  # of the program


def _await_port(testbed: Testbed, options: str) -> None:
    wait_for(lambda: testbed.hosts[SERVER].run("ss", options), "the server to listen")


def await_answer(name: str) -> None:
    """Runs on the client's host."""
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.settimeout(0.1)
        wait_for(lambda: SERVERS[name].answers(udp, ADDRESS), f"{name}'s answer")


def _requests(name: str, testbed: Testbed, group: Cgroup, prefix: list[str]) -> Work:
    server, folder = SERVERS[name], testbed.folder / name
    command = server.set_up(folder, ADDRESS)
    (folder / "request").write_bytes(server.request)
    load = [str(BUILD / "bench/udpdk-requests"), f"{ADDRESS}:{server.port}", str(SOCKETS)]

    def ask(seconds: float) -> dict[str, float]:
        with testbed.start(CLIENT, [*load, str(seconds), str(folder / "request")]) as client:
            client.popen.wait()  # with a timeout, Python would poll
            return client.finish()

    with testbed.start(SERVER, [*prefix, *command]) as process:
        check = f"import {__name__} as parts; parts.await_answer({name!r})"
        testbed.hosts[CLIENT].run(sys.executable, "-c", check)
        ask(SECONDS / 2)  # for compilers that work at run time
        before = group.cpu_seconds()
        result = ask(SECONDS)
        cpu = group.cpu_seconds() - before
        return Work(result["answers"] / 1000, result["seconds"], cpu, _end(process))


def _end(process: Process) -> str:
    process.popen.send_signal(signal.SIGTERM)
    process.popen.wait(20)
    return process.stderr


def quic_commands(testbed: Testbed) -> tuple[list[str], list[str]]:
    folder = testbed.folder / "quic"
    key, certificate = str(folder / "key"), str(folder / "certificate")
    if not folder.exists():
        folder.mkdir()
        (folder / "file").write_bytes(bytes(DOWNLOAD_MB * 10**6))
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        paths = ["-keyout", key, "-out", certificate]
        subprocess.run([*make.split(), *paths], check=True, capture_output=True)
    client = ["gtlsclient", "-q", "--exit-on-all-streams-close", ADDRESS, QUIC_PORT]
    server = ["gtlsserver", "-q", "-d", str(folder), ADDRESS, QUIC_PORT, key, certificate]
    return [*client, "https://test/file"], server


def _download(end: int, testbed: Testbed, group: Cgroup, prefix: list[str]) -> Work:
    """`end` is the one that is measured."""
    commands = [*quic_commands(testbed)]
    commands[end] = [*prefix, *commands[end]]
    # A program that is over in a second would otherwise be timed with the daemon's start.
    hold = [*(prefix if end == CLIENT else []), "sh", "-c", "echo ready; exec sleep 60"]
    with testbed.start(SERVER, commands[SERVER]) as server, testbed.start(CLIENT, hold) as holder:
        _await_port(testbed, "-Hlnu")
        holder.wait_for_text("ready")
        started, before = time.monotonic(), group.cpu_seconds()
        with testbed.start(CLIENT, commands[CLIENT]) as client:
            client.popen.wait()
            seconds, cpu = time.monotonic() - started, group.cpu_seconds() - before
            client.finish()
            return Work(DOWNLOAD_MB, seconds, cpu, [client.stderr, _end(server)][end])


def _iperf(is_sender: bool, testbed: Testbed, group: Cgroup, prefix: list[str]) -> Work:
    options = ["--udp", "--bitrate=0", "--length=1400", f"--time={SECONDS}", "--json"]
    with testbed.start(SERVER, [*prefix, "iperf3", "--server", "--one-off"]) as server:
        _await_port(testbed, "-Hlnt")
        before = group.cpu_seconds()
        command = ["iperf3", "-c", ADDRESS, *options, *(["--reverse"] if is_sender else [])]
        with testbed.start(CLIENT, command) as client:
            client.popen.wait()
            cpu = group.cpu_seconds() - before
            received = json.loads(client.stdout)["end"]["sum_received"]
        server.popen.wait(20)
        return Work(received["bytes"] / 1e6, received["seconds"], cpu, server.stderr)


Load = Callable[[Testbed, Cgroup, list[str]], Work]

LOADS: dict[str, Load] = {
    **{name: partial(_requests, name) for name in SERVERS},
    "ngtcp2-server": partial(_download, SERVER),
    "ngtcp2-client": partial(_download, CLIENT),
    "iperf3-sending": partial(_iperf, True),
    "iperf3-receiving": partial(_iperf, False),
}


def _work(testbed: Testbed, load: Load, run: list[str]) -> Work:
    with Cgroup() as group:
        return load(testbed, group, [*group.prefix, *run])


def _shares_on_udpdk(testbed: Testbed, name: str) -> list[Verdict]:
    """From a run of its own, since counting costs time."""
    lines = _work(testbed, LOADS[name], [*RUN, "--json", "--"]).stderr.splitlines()
    counts = json.loads(next(line for line in reversed(lines) if line.startswith('{"udpdk"')))
    return [
        Verdict(f"{name}, share {way} through udpdk", ours / max(ours + counts["kernel"][way], 1))
        for way, ours in counts["udpdk"].items()
    ]


def _compare(testbed: Testbed, wanted: int, name: str) -> list[Verdict]:
    cpu_ms: dict[Stack, list[float]] = {KERNEL: [], XDP: []}

    def measure(stack: Stack) -> float:
        work = _work(testbed, LOADS[name], [*RUN, "--"] if stack == XDP else [])
        cpu_ms[stack].append(1000 * work.cpu_seconds / work.amount)
        return work.amount / work.seconds

    unit = "1,000 answers" if name in SERVERS else "MB"
    speeds = run_trials(f"{name}, {unit} a second", [*cpu_ms], measure, [], wanted)
    costs = print_trials(f"CPU time for {unit}, ms", cpu_ms)
    return [
        *_shares_on_udpdk(testbed, name),
        at_least(f"{name}, speed / kernel", median_ratio(speeds, XDP, KERNEL), 0.9),
        at_most(f"{name}, CPU time / kernel", median_ratio(costs, XDP, KERNEL), 1.5),
    ]


def _is_installed(name: str) -> bool:
    others = {"ngtcp2": "gtlsserver", "iperf3": "iperf3"}
    command = SERVERS[name].command.split()[0] if name in SERVERS else others[name.split("-")[0]]
    if not shutil.which(command):
        print(f"\n{name} is left out: {command} is not installed")
    return bool(shutil.which(command))


def programs(testbed: Testbed, wanted: int, names: Sequence[str] = (*LOADS,)) -> list[Verdict]:
    """Nothing is installed for this, since the packages would start their servers on the host."""
    testbed.folder.chmod(0o755)
    return [
        v
        for name in filter(_is_installed, names)
        for v in _compare(testbed, min(wanted, MAX_TRIALS), name)
    ]
