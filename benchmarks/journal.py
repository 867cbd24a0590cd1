"""Measure the journal's overhead: inline k-NN fits with and without one, on a local disk."""

from argparse import ArgumentParser
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import time_call

from distfs import FeatureSelector

BYTES_PER_KILOBYTE = 1000


class JournalCase(NamedTuple):
    table_name: str
    search: str
    subset_size: int
    cv: int | LeaveOneOut
    repeat_count: int


CASES = [
    JournalCase("sonar", "sffs", subset_size=20, cv=5, repeat_count=15),
    JournalCase("musk2", "sfs", subset_size=8, cv=5, repeat_count=3),
    JournalCase("musk2", "sfs", subset_size=8, cv=LeaveOneOut(), repeat_count=3),
]


def format_total_size(directory: str, pattern: str) -> str:
    """Return the total size of the files in `directory` that match `pattern`, in kilobytes."""
    byte_count = sum(path.stat().st_size for path in Path(directory).glob(pattern))
    return f"{byte_count / BYTES_PER_KILOBYTE:,.0f} kB"


def measure_case(case: JournalCase, data_directory: Path) -> str:
    """Return a line with the median fit times of `case`: unjournaled, journaled and replayed."""
    X = pd.read_parquet(data_directory / f"{case.table_name}.parquet")
    y = X.pop("target")
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    baseline_selector = FeatureSelector(model, case.search, n_features_to_select=case.subset_size, cv=case.cv)
    batch_count = len(baseline_selector.fit(X, y).result_.batches)  # also compiles the kernels
    durations = []
    for _ in range(case.repeat_count):
        with TemporaryDirectory() as run_directory:
            journaled_selector = clone(baseline_selector).set_params(checkpoint_dir=run_directory)
            # The second fit with the same checkpoint_dir replays the journal.
            selectors = (baseline_selector, journaled_selector, journaled_selector)
            durations.append([time_call(selector.fit, X, y)[0] for selector in selectors])
            journal_size = format_total_size(run_directory, "journal/*")
            data_size = format_total_size(run_directory, "data-*")
    baseline_seconds, journaled_seconds, replay_seconds = map(median, zip(*durations, strict=True))
    return (
        f"{case.table_name}, {case.search} to {case.subset_size}, cv={case.cv}, {batch_count} batches: "
        f"{baseline_seconds:.3f} s without, {journaled_seconds:.3f} s with, "
        f"{replay_seconds:.3f} s to replay; journal {journal_size}, data {data_size}"
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    options = parser.parse_args()
    for case in CASES:
        print(measure_case(case, options.data), flush=True)


if __name__ == "__main__":
    main()
