"""What a program pays for being a client of udpdk-daemon."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import median

from bench.cost_parts import FLOOD_SECONDS
from bench.lab import BUILD, program, wait_for
from bench.measure import CLIENT, KERNEL_ADDRESSES, SERVER, Testbed, stop
from bench.stack import KERNEL, XDP, Stack
from bench.trials import Verdict, at_least, at_most, median_ratio, print_trials, run_trials

LONE_CLIENT = Stack("udpdk", "xdp", is_client=True)
PORTS = (10001, 10002)


@contextmanager
def _daemon(testbed: Testbed, end: int, *options: str) -> Iterator[None]:
    with testbed.start(end, [program("daemon"), *options]) as daemon:
        daemon.wait_for_text("the poller is")
        yield
        daemon.interrupt()


def lone_client(testbed: Testbed, wanted: int) -> list[Verdict]:
    """Both ends have the same file as owners and as clients."""

    def compare(title: str, measure: Callable[[Stack], float]) -> float:
        def with_daemons(stack: Stack) -> float:
            with ExitStack() as running:
                for end in (CLIENT, SERVER) if stack.is_client else ():
                    config = str(testbed.config_for(stack, end))
                    running.enter_context(_daemon(testbed, end, "-c", config))
                return measure(stack)

        trials = run_trials(title, [XDP, LONE_CLIENT], with_daemons, [], wanted)
        return median_ratio(trials, LONE_CLIENT, XDP)

    trip = compare("Median round trip, us", lambda s: testbed.round_trips(s, 20_000)["median_us"])
    rate = compare("Delivered, Mpps", lambda stack: testbed.delivered_mpps(stack, FLOOD_SECONDS))
    return [
        at_most("round trip on xdp, lone client / owner", trip, 1.05),
        at_least("delivered on xdp, lone client / owner", rate, 0.95),
    ]


def two_clients(testbed: Testbed, wanted: int) -> list[Verdict]:
    """Two echoes on one core, each with a pinger of its own on the kernel, on the other."""
    quicker: dict[Stack, list[float]] = {KERNEL: [], XDP: []}

    def measure(stack: Stack) -> float:
        run = [program("run"), "-i", "eth0", "--"] if stack == XDP else []
        echo = [*run, str(BUILD / "bench/udpdk-busy-echo")]
        ping = [program("pingpong"), "--kernel", "--json", "-f", "ping", "-n", "20000", "-d", "0"]
        with ExitStack() as running:
            servers = [
                running.enter_context(testbed.start(SERVER, [*echo, str(port), "0", "127.0.0.1:9"]))
                for port in PORTS
            ]
            for server in servers:
                server.wait_for_text("listening")
            peers = (f"{KERNEL_ADDRESSES[SERVER]}:{port}" for port in PORTS)
            pingers = [
                running.enter_context(testbed.start(CLIENT, [*ping, "-p", p])) for p in peers
            ]
            for pinger in pingers:
                pinger.popen.wait()  # with a timeout, Python would poll
            medians = [float(pinger.finish()["median_us"]) for pinger in pingers]
            for server in servers:
                stop(server)
        quicker[stack].append(min(medians))
        return max(medians)

    title = "Median round trip of the slower of two echoes, us"
    slower = run_trials(title, [*quicker], measure, [], wanted)
    trials = print_trials("Of the quicker, us", quicker)
    ratio = median(ours[XDP] / theirs[KERNEL] for ours, theirs in zip(slower, trials, strict=True))
    return [at_most("round trip, the slower of two clients / kernel", ratio, 1)]


def join(testbed: Testbed, wanted: int) -> list[Verdict]:
    command = [str(BUILD / "bench/udpdk-join"), "xdp:eth0", f"{KERNEL_ADDRESSES[CLIENT]}:9"]
    runs = []
    with _daemon(testbed, SERVER, "-i", "eth0"):
        wait_for(lambda: "xdp" in testbed.hosts[SERVER].ip("link show eth0"), "the daemon")
        for _ in range(wanted):
            with testbed.start(SERVER, command) as process:
                process.popen.wait()
                runs.append(process.finish())
    return [
        at_most("joining and a first send, ms", median(run["ms"] for run in runs), 5),
        at_most("joining, private memory, MB", median(run["megabytes"] for run in runs), 2),
    ]
