"""Draws each plot whose cases have all been measured."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from lossy import LOSS_PERCENTS
from report import Result
from speed import QP_COUNTS, SIZES


class Plot(NamedTuple):
    file: str
    title: str
    across: str
    # The name of the case at each position.
    cases: Mapping[float, str]
    up: str
    against: str


PLOTS = [
    Plot("speed-by-size.svg", "WRITE on memif", "Bytes in a message",
         {size: f"size-{size}" for size in SIZES}, "Gb/s", "link limit"),
    Plot("speed-by-qps.svg", "64-byte WRITE on memif", "Active QPs",
         {count: f"qps-{count}" for count in QP_COUNTS}, "Million messages a second",
         "uroce on 16 QPs"),
    Plot("goodput-by-loss.svg", "64 KiB WRITE, simulated: 100 Gb/s, 10 µs", "Loss each way, %",
         {percent: f"sim-write-{percent}%" for percent in LOSS_PERCENTS},
         "Goodput, % of lossless", "textbook go-back-N"),
]


def draw(plot: Plot, results: list[Result], path: Path) -> None:
    # It takes a second to import, and most runs draw nothing.
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.2), layout="tight")
    axes = figure.subplots()
    places = list(plot.cases)
    ours, theirs = zip(*(result.median_round() for result in results))
    axes.plot(places, ours, "o-", label="uroce")
    axes.plot(places, theirs, "s--", color="gray", label=plot.against)
    axes.set(title=plot.title, xlabel=plot.across, ylabel=plot.up, xscale="log", ylim=(0, None))
    axes.set_xticks(places, [f"{place:,}" for place in places])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "uroce"}):
        figure.savefig(path, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


def draw_all(results: list[Result], folder: Path) -> list[Path]:
    measured = {result.case.name: result for result in results if result.measured}
    ready = [plot for plot in PLOTS if measured.keys() >= set(plot.cases.values())]
    for plot in ready:
        draw(plot, [measured[name] for name in plot.cases.values()], folder / plot.file)
    return [folder / plot.file for plot in ready]
