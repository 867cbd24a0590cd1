"""Plot the JSON lines of budget.py, read from standard input, to an SVG file."""

import sys
from argparse import ArgumentParser
from pathlib import Path

import pandas as pd
from matplotlib import pyplot


def plot_runs(runs: pd.DataFrame, output_path: Path) -> None:
    """Write a plot of held-out accuracy against wall time for `runs` to `output_path`."""
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(6.5, 3.5), layout="constrained")
    for is_subsample, group in runs.sort_values("seconds").groupby("subsample"):
        label = "Exact search on a sample of the rows" if is_subsample else "--max-time"
        line_format = "s--" if is_subsample else "o-"
        axes.plot(group["seconds"], group["assessment"].str["score"], line_format, label=label)
    axes.set(xscale="log", xlabel="Seconds, for the whole command", ylabel="Held-out accuracy")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend()
    figure.savefig(output_path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("output_path", type=Path, help="the SVG file to write")
    options = parser.parse_args()
    plot_runs(pd.read_json(sys.stdin, lines=True), options.output_path)


if __name__ == "__main__":
    main()
