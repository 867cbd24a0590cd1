"""Time exact forward k-NN steps on a large table, at sizes 1 to 17, against scikit-learn on one core.

Both score the first of five folds. distfs scores every candidate. scikit-learn's time is an estimate: the
mean time of `--candidates` random candidates, multiplied by the candidate count.
"""

from argparse import ArgumentParser
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from budget import load_split
from cases import FOLD_COUNT
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from distfs.core.folds import Folds
from distfs.core.problem import Problem
from distfs.engines.knn.engine import KnnEngine
from distfs.protocol import Subset

MAX_SUBSET_SIZE = 17


def time_forward_steps(X: np.ndarray, y: np.ndarray, sampled_move_count: int) -> None:
    """Print each step's time, and scikit-learn's as estimated from `sampled_move_count` moves."""
    train_rows, test_rows = next(StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0).split(X, y))
    model = KNeighborsClassifier()
    rng = np.random.default_rng(0)
    engine = KnnEngine(Problem(X, y, model, None, Folds([(train_rows, test_rows)])))
    engine.compute_aggregates((), [(0,), (0, 1)], range(1))  # compile the kernels before timing
    base: Subset = ()
    total_engine_seconds = 0.0
    total_sklearn_seconds = 0.0
    for subset_size in range(1, MAX_SUBSET_SIZE + 1):
        moves = [(column,) for column in range(X.shape[1]) if column not in base]
        start_time = perf_counter()
        scores = engine.compute_fold_scores(engine.compute_aggregates(base, moves, range(engine.n_parts)))
        engine_seconds = perf_counter() - start_time

        start_time = perf_counter()
        for move in rng.choice(moves, sampled_move_count):
            X_subset = X[:, [*base, *move]]
            model.fit(X_subset[train_rows], y[train_rows]).score(X_subset[test_rows], y[test_rows])
        sklearn_seconds = (perf_counter() - start_time) * len(moves) / sampled_move_count

        base = tuple(sorted(base + moves[scores.argmax()]))
        total_engine_seconds += engine_seconds
        total_sklearn_seconds += sklearn_seconds
        print(f"size {subset_size}: {engine_seconds:.2f} s against about {sklearn_seconds:.1f} s", flush=True)
    print(
        f"in all: {total_engine_seconds:.1f} s against about {total_sklearn_seconds:,.0f} s, "
        f"or {total_sklearn_seconds / total_engine_seconds:.0f} times as fast"
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument(
        "--candidates", type=int, default=1, help="the number of candidates timed in scikit-learn per step"
    )
    parser.add_argument("table", choices=["sensorless", "blogfeedback"])
    options = parser.parse_args()
    with threadpool_limits(1):
        frame = pd.concat(load_split(options.data, options.table))
        y = frame.pop("target").to_numpy()
        X = scale(frame.to_numpy(float))
        time_forward_steps(X, y, options.candidates)


if __name__ == "__main__":
    main()
