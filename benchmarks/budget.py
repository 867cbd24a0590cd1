"""Run FFSR under a time limit on the two large tables, through the command line.

    python benchmarks/budget.py --data DIR sensorless knn 10 60 600

With `--subsample`, the budgets are row counts, for the baseline: exact FFSR on a random sample of the
training rows. Each run prints one line of JSON, which plot_budget.py plots.
"""

import json
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from commands import run_command
from sklearn.model_selection import train_test_split

COMMENT_COUNT_BIN_EDGES = [1, 2, 4, 8, 16, 32, 64]  # BlogFeedback's classes: 0, 1, 2-3, ..., 64 and more
TEST_FRACTION = 0.2
REPLICA_COUNT = 10
REPLICA_NOISE_SCALE = 0.01
UNUSED_ASSESSMENT_ROW_COUNT = 100
REPORTED_KEYS = ("seconds", "gigabytes", "assessment", "n_selection_rows", "screening", "features")


def read_blogfeedback(path: Path) -> pd.DataFrame:
    """Return the table at `path`, with its comment counts binned into classes."""
    frame = pd.read_parquet(path)
    return frame.assign(target=np.digitize(frame["target"], COMMENT_COUNT_BIN_EDGES))


def load_split(data_directory: Path, table_name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the training frame and the test frame of `table_name`."""
    if table_name == "blogfeedback":
        return (
            read_blogfeedback(data_directory / "blogfeedback_train.parquet"),
            read_blogfeedback(data_directory / "blogfeedback_test.parquet"),
        )
    frame = pd.read_parquet(data_directory / "sensorless.parquet")
    train_frame, test_frame = train_test_split(
        frame, test_size=TEST_FRACTION, stratify=frame["target"], random_state=0
    )
    if table_name == "sensorless-x10":
        train_frame = pd.concat([train_frame] * REPLICA_COUNT)
        feature_names = train_frame.columns[:-1]
        # The noise prevents the replicas from being merged as duplicate rows.
        noise_shape = (len(train_frame), len(feature_names))
        train_frame[feature_names] *= np.random.default_rng(0).normal(1, REPLICA_NOISE_SCALE, noise_shape)
    return train_frame, test_frame


def run_selection(train_frame: pd.DataFrame, test_frame: pd.DataFrame, *arguments: Any) -> dict[str, Any]:
    """Return the JSON output of `distfs select` with `arguments`, plus its wall time and peak memory."""
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        train_frame.to_parquet(directory / "train.parquet", index=False)
        test_frame.to_parquet(directory / "test.parquet", index=False)
        result = run_command(directory, "select", "train.parquet", "--test", "test.parquet", *arguments)
        return result.output | {"seconds": result.seconds, "gigabytes": result.peak_gigabytes}


def run_subsample_baseline(
    train_frame: pd.DataFrame, test_frame: pd.DataFrame, row_count: int, *arguments: Any
) -> dict[str, Any]:
    """Select on `row_count` rows, then assess a model trained on all rows. Time only the selection."""
    sample = train_frame.sample(row_count, random_state=0)
    selection = run_selection(sample, test_frame[:UNUSED_ASSESSMENT_ROW_COUNT], *arguments)
    columns = [*selection["features"], "target"]
    fixed_arguments = [f"--fixed={name}" for name in selection["features"]]
    refit_result = run_selection(
        train_frame[columns], test_frame[columns], *arguments, "--cv", 2, *fixed_arguments
    )
    return selection | {"assessment": refit_result["assessment"]}


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--workers", default=2)
    parser.add_argument("--subsample", action="store_true")
    parser.add_argument("table", choices=["sensorless", "sensorless-x10", "blogfeedback"])
    parser.add_argument("model")
    parser.add_argument("size")
    parser.add_argument("budgets", type=int, nargs="+")
    options = parser.parse_args()
    train_frame, test_frame = load_split(options.data, options.table)
    arguments = ["--search", "ffsr", "--model", options.model, "-k", options.size]
    arguments += ["--workers", options.workers]
    for budget in options.budgets:
        if options.subsample:
            result = run_subsample_baseline(train_frame, test_frame, budget, *arguments)
        else:
            result = run_selection(train_frame, test_frame, *arguments, "--max-time", budget)
        parameters = {
            "table": options.table,
            "model": options.model,
            "budget": budget,
            "subsample": options.subsample,
        }
        print(json.dumps(parameters | {key: result[key] for key in REPORTED_KEYS}), flush=True)


if __name__ == "__main__":
    main()
