"""Measure the optimistic bias of random folds on Musk, against folds grouped by molecule.

python benchmarks/groups.py MUSK2.parquet GROUPS.parquet
"""

import io
import json
from argparse import ArgumentParser
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from distfs.cli.main import make_parser, run_cli
from distfs.cli.planning import plan_selection

SEEDS = range(5)
HEADINGS = ["straddling", "selection", "held out", "all features"]


def count_leaked_groups(arguments: list[str], groups: np.ndarray) -> int:
    """Return the count of `groups` that occur in both the train and test rows of any split."""
    plan, _, _ = plan_selection(make_parser().parse_args(arguments))
    problem = plan.task_runner.problem
    leaked_groups = set()
    for train_rows, test_rows in [*problem.folds, *(problem.holdout or ())]:
        leaked_groups |= set(groups[train_rows]) & set(groups[test_rows])
    return len(leaked_groups)


def measure_selection(arguments: list[str], groups: np.ndarray, output_directory: str) -> list[float]:
    """Run `distfs` with `arguments`, and return one value for each of `HEADINGS`."""
    with redirect_stdout(io.StringIO()) as stdout:
        run_cli([*arguments, "--out", output_directory, "--json"])
    result = json.loads(stdout.getvalue())
    return [
        count_leaked_groups(arguments, groups),
        result["selection_score"],
        result["assessment"]["score"],
        result["assessment"]["all_features_score"],
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the Parquet file of Musk")
    parser.add_argument("groups", type=Path, help="a Parquet file with the column `molecule`")
    options = parser.parse_args()
    frame = pd.read_parquet(options.groups).join(pd.read_parquet(options.table))
    groups = frame["molecule"].to_numpy()
    with TemporaryDirectory() as directory:
        table_path = f"{directory}/musk.parquet"
        frame.to_parquet(table_path)
        for option in ("--drop", "--groups"):
            arguments = ["select", table_path, option, "molecule", "--search", "sfs", "-k", "5"]
            rows = [
                measure_selection([*arguments, "--seed", str(seed)], groups, f"{directory}/{option}{seed}")
                for seed in SEEDS
            ]
            summary = pd.DataFrame(rows, columns=HEADINGS).agg(["mean", "min", "max"])
            print(option, summary.round(3), sep="\n", flush=True)


if __name__ == "__main__":
    main()
