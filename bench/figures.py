"""Draws the figures as SVG. Only this module needs matplotlib."""

from __future__ import annotations

from pathlib import Path
from statistics import mean, median

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from bench.cost_parts import FLOOR
from bench.curves import FRAME_SIZES
from bench.policy_parts import Report
from bench.stack import KERNEL, MEMIF, SPINNING, XDP, ZERO_COPY, Stack, with_gso

# There is no background, so all colours are of a middle lightness, to show on white and on dark.
INK = "#777f89"
LINES = {
    KERNEL: ("Kernel, blocking (veth)", {"color": "#d55e00", "marker": "s"}),
    SPINNING: ("Kernel, spinning (veth)", {"color": "#c98a00", "marker": "D"}),
    with_gso(SPINNING): (
        "The same with GSO",
        {"color": "#c98a00", "marker": "d", "linestyle": ":"},
    ),
    XDP: ("udpdk xdp: (veth)", {"color": "#b86bb0", "marker": "v"}),
    with_gso(XDP): ("The same with GSO", {"color": "#b86bb0", "marker": "1", "linestyle": ":"}),
    MEMIF: ("udpdk sendto (memif)", {"color": "#2f81f7", "marker": "o"}),
    ZERO_COPY: ("udpdk zero copy (memif)", {"color": "#009e73", "marker": "^"}),
    FLOOR: ("Bare DPDK (memif)", {"color": INK, "marker": "x", "linestyle": "--"}),
}
SIZE = (8, 3.6)  # inches
PLAIN_NUMBERS = "{x:g}"

matplotlib.rcParams.update(
    {
        **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "grid.color"), INK),
        **dict.fromkeys(("xtick.color", "ytick.color"), INK),
        "axes.grid": True,
        "axes.spines.right": False,
        "axes.spines.top": False,
        "figure.constrained_layout.use": True,
        "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
        "font.size": 11,
        "grid.alpha": 0.25,
        "legend.frameon": False,
        "lines.linewidth": 2,
        "lines.markersize": 5,
        "svg.fonttype": "none",
        "svg.hashsalt": "udpdk",  # or the ids would be random
    }
)


def _save(figure: Figure, path: Path) -> None:
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(path, transparent=True, metadata=no_metadata)


def draw_round_trips(samples: dict[Stack, list[float]], path: Path) -> None:
    """The cumulative distribution of sorted samples, from 0.1% to 99.5%."""
    figure = Figure(SIZE)
    axes = figure.subplots()
    shares = [0.001, *(step / 200 for step in range(1, 200))]
    for stack, values in samples.items():
        name, style = LINES[stack]
        middle, p99 = (values[int(share * len(values))] for share in (0.5, 0.99))
        times = [values[int(share * len(values))] for share in shares]
        label = f"{name}\nmedian {middle:.2f}, p99 {p99:.2f}"
        axes.plot(times, shares, label=label, markevery=[shares.index(0.5)], **style)
    axes.set(xscale="log", xlabel="Round trip of a 64-byte frame, µs", ylim=(0, 1))
    # A long tail would squeeze the rest. Its p99 is in the legend.
    fastest = min(values[0] for values in samples.values())
    slowest_median = max(values[len(values) // 2] for values in samples.values())
    axes.set(ylabel="Share of round trips", xlim=(0.8 * fastest, 4 * slowest_median))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter(PLAIN_NUMBERS))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), labelspacing=0.9)
    _save(figure, path)


def draw_throughput(rates: dict[Stack, dict[int, float]], path: Path) -> None:
    """`rates`: Mpps for each frame size."""
    figure = Figure(SIZE)
    packets, bits = figure.subplots(1, 2)
    for stack, curve in rates.items():
        name, style = LINES[stack]
        packets.plot([*curve], [*curve.values()], label=name, **style)
        bits.plot([*curve], [mpps * size * 8 / 1000 for size, mpps in curve.items()], **style)
    for axes, unit in (packets, "Delivered, Mpps"), (bits, "Delivered, Gbit/s of frames"):
        axes.set(xscale="log", yscale="log", xlabel="Frame size, bytes", ylabel=unit)
        axes.yaxis.set_major_formatter(StrMethodFormatter(PLAIN_NUMBERS))
        axes.set_xticks(FRAME_SIZES, [*map(str, FRAME_SIZES)], fontsize=9)
        axes.minorticks_off()
    figure.get_layout_engine().set(rect=(0, 0, 1, 0.84))
    figure.legend(loc="upper center", ncol=4, fontsize=9)
    _save(figure, path)


def draw_lanes(report: Report, path: Path) -> None:
    """Each lane's delay and loss, over all slices."""
    figure = Figure(SIZE)
    delays, losses = figure.subplots(1, 2)
    lanes = {lane: [each for each in report if each["lane"] == lane] for lane in range(7, -1, -1)}
    names = [*map(str, lanes)]
    for field, name, stack in ("p99_us", "p99", KERNEL), ("median_us", "Median", MEMIF):
        values = [[e[field] for e in lines if e["packets"]] for lines in lanes.values()]
        points = [median(each) if each else float("nan") for each in values]
        delays.plot(names, points, label=name, **LINES[stack][1])
    losses.bar(names, [mean(e["loss_percent"] for e in each) for each in lanes.values()], color=INK)
    delays.set(yscale="log", xlabel="Lane", ylabel="Delay of what arrives, µs")
    delays.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    delays.legend()
    losses.set(xlabel="Lane", ylabel="Lost, %", ylim=(0, 100))
    _save(figure, path)
