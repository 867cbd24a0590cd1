"""Time distfs through each interface, against its fastest peer, and print a Markdown table."""

import warnings
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

from cases import CASES, SKLEARN_TABLE_NAMES, Case, LoadedCase, load_case
from commands import Cluster, run_select_command, start_cluster, time_job
from markdown_rows import print_header, print_row
from rivals import create_peers
from threadpoolctl import threadpool_limits
from timing import Timing, time_distfs, time_peer

from distfs.protocol import Subset

HEADINGS = ["Case", "Table", "Select", "Engine", "Library (s)", "Fastest peer", "Its time (s)", "Ratio"]
HEADINGS += ["Command (s)", "Peak (GB)", "Job (s)", "Held out", "With all"]
FILTER_SEARCHES = ("rsfs", "hfs")  # no peer implements these
REPORTED_PACKAGES = ("distfs", "scikit-learn", "mlxtend", "numba")


def parse_options() -> tuple[Namespace, list[Case]]:
    """Return the validated command-line options, and the cases that they select."""
    parser = ArgumentParser(description=__doc__, epilog=f"Cases: {', '.join(case.name for case in CASES)}.")
    parser.add_argument(
        "cases", metavar="CASE", nargs="*", default=[""], help="a case name or prefix (default: all)"
    )
    parser.add_argument(
        "--data", metavar="DIR", type=Path, required=True, help="Parquet tables with the label in `target`"
    )
    parser.add_argument(
        "--cores", metavar="N", type=int, default=1, help="cores for distfs and for each peer (default: 1)"
    )
    parser.add_argument("--repeats", metavar="N", type=int, default=5, help="timed distfs fits (default: 5)")
    parser.add_argument(
        "--peer-seconds",
        metavar="S",
        type=float,
        default=10,
        help="estimate a peer's time if it would exceed S (default: 10)",
    )
    parser.add_argument("--library-only", action="store_true", help="skip the command and the job")
    options = parser.parse_args()
    for option, value, minimum in [
        ("--repeats", options.repeats, 1),
        ("--cores", options.cores, 1),
        ("--peer-seconds", options.peer_seconds, 0),
    ]:
        if not value >= minimum:  # also rejects NaN
            parser.error(f"{option}={value} is invalid: it must be >= {minimum}")
    for prefix in options.cases:
        if not any(case.name.startswith(prefix) for case in CASES):
            parser.error(f"no case name starts with CASE={prefix!r}; --help lists the names")
    cases = [case for case in CASES if case.name.startswith(tuple(options.cases))]
    for case in cases:
        table_path = case.get_table_path(options.data)
        if case.table_name not in SKLEARN_TABLE_NAMES and not table_path.is_file():
            parser.error(f"case {case.name} requires the file {table_path}")
    return options, cases


def format_number(value: float, is_estimate: bool = False) -> str:
    """Format `value` with at least three digits of precision, prefixed by `~` if `is_estimate`."""
    text = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"~{text}" if is_estimate else text


def measure_peers(
    loaded_case: LoadedCase, distfs_timing: Timing, workload: list[Subset], max_seconds: float
) -> tuple[dict[str, str], float]:
    """Return the cells for the fastest peer, and the ratio of its time to `distfs_timing`."""
    timing_by_peer = {
        peer.name: time_peer(peer, loaded_case, workload, max_seconds) for peer in create_peers(loaded_case)
    }
    peer_name = min(timing_by_peer, key=lambda name: timing_by_peer[name].seconds)
    peer_seconds, peer_subset = timing_by_peer[peer_name]
    speedup = peer_seconds / distfs_timing.seconds
    is_estimate = not peer_subset
    cells = {
        "Fastest peer": peer_name,
        "Its time (s)": format_number(peer_seconds, is_estimate),
        "Ratio": format_number(speedup, is_estimate),
    }
    distfs_subset = distfs_timing.selected_subset
    if peer_subset and peer_subset != distfs_subset:
        score_difference = loaded_case.score_subset(peer_subset) - loaded_case.score_subset(distfs_subset)
        cells["Fastest peer"] += f" (other features, scoring {score_difference:+.3f})"
    return cells, speedup


def measure_commands(loaded_case: LoadedCase, cluster: Cluster) -> dict[str, str]:
    """Return the cells for `distfs select`, and for a job on `cluster`."""
    result = run_select_command(loaded_case, cluster.working_directory)
    assessment = result.output["assessment"]
    return {
        "Command (s)": format_number(result.seconds),
        "Peak (GB)": f"{result.peak_gigabytes:.2f}",
        "Job (s)": format_number(time_job(loaded_case, cluster)),
        "Held out": format_number(assessment["score"]),
        "With all": format_number(assessment["all_features_score"]),
    }


def measure_case(
    case: Case, options: Namespace, cluster: Cluster | None
) -> tuple[dict[str, str], float | None]:
    """Return the cells of `case`, and its speedup over the fastest peer, or None for a filter search."""
    loaded_case = load_case(case, options.data, options.cores)
    distfs_timing, engine_name, workload = time_distfs(loaded_case, options.repeats)
    cells = {
        "Case": case.name,
        "Table": "{:,} x {:,}".format(*loaded_case.X.shape),
        "Select": str(case.subset_size),
        "Engine": engine_name,
        "Library (s)": format_number(distfs_timing.seconds),
    }
    speedup = None
    if case.search not in FILTER_SEARCHES:
        peer_cells, speedup = measure_peers(loaded_case, distfs_timing, workload, options.peer_seconds)
        cells |= peer_cells
    if cluster is not None:
        cells |= measure_commands(loaded_case, cluster)
    return cells, speedup


def main() -> None:
    options, cases = parse_options()
    print_header(HEADINGS)
    speedups = []
    with ExitStack() as stack, threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        cluster = None if options.library_only else stack.enter_context(start_cluster(options.cores))
        for case in cases:
            cells, speedup = measure_case(case, options, cluster)
            print_row([cells.get(heading, "") for heading in HEADINGS])
            if speedup is not None and cells["Engine"] != "sklearn":
                speedups.append(speedup)
    if speedups:
        print(f"\nFast engines: geometric mean {geometric_mean(speedups):.0f}, least {min(speedups):.0f}.")
    print(", ".join(f"{package} {version(package)}" for package in REPORTED_PACKAGES))


if __name__ == "__main__":
    main()
