"""Compare an iterative engine's cross-validated accuracy with scikit-learn's on random subsets."""

from argparse import ArgumentParser
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
from cases import FOLD_COUNT, MODELS, SEED
from markdown_rows import print_header, print_row
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import scale

from distfs.core.folds import Folds
from distfs.core.problem import Problem
from distfs.engines import choose_engine

SUBSET_COUNT_BY_TABLE = {
    "sonar": 120,
    "ionosphere": 120,
    "wine": 120,
    "lsvt": 80,
    "colon": 80,
    "musk2": 16,
    "spambase": 16,
    "gesture32": 16,
}
MODEL_NAMES_BY_ENGINE = {"svm": ["svm", "scaled-svm"], "logistic": ["scaled-logistic"]}
SAMPLE_SIZE_BY_TABLE = {"gesture32": 3000}
MAX_SUBSET_SIZE = 30
MIN_AGREEMENT_TOLERANCE = 0.001
ROUNDING_TOLERANCE = 1e-12
HEADINGS = [
    "Table",
    "Rows",
    "Subsets",
    "Engine: equal",
    "Agree",
    "Worst",
    "scikit-learn reordered: equal",
    "Agree",
    "Worst",
]


def read_table(table_name: str, data_directory: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and the integer class labels of `table_name`."""
    frame = pd.read_parquet(data_directory / f"{table_name}.parquet")
    if table_name in SAMPLE_SIZE_BY_TABLE:
        frame = frame.sample(SAMPLE_SIZE_BY_TABLE[table_name], random_state=SEED)
    _, y = np.unique(frame.pop("target"), return_inverse=True)
    return frame.to_numpy(np.float64), y


def compute_score_differences(
    X: np.ndarray, y: np.ndarray, subset_count: int, engine_name: str
) -> Iterator[tuple[float, float]]:
    """Yield two absolute differences from scikit-learn's score for each of `subset_count` random subsets.

    The first is the engine's. The second is that of scikit-learn with the training rows permuted.
    """
    rng = np.random.default_rng(SEED)
    folds = list(StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=SEED).split(X, y))
    permuted_folds = [(rng.permutation(train_rows), test_rows) for train_rows, test_rows in folds]
    engines = [
        choose_engine(Problem(features, y, MODELS[model_name], None, Folds(folds)), "fast")[0]
        for features in (X, scale(X))
        for model_name in MODEL_NAMES_BY_ENGINE[engine_name]
    ]
    for engine in islice(cycle(engines), subset_count):
        subset_size = rng.integers(min(MAX_SUBSET_SIZE, X.shape[1])) + 1
        added_column, *base = rng.choice(X.shape[1], subset_size, replace=False).tolist()
        aggregates = engine.compute_aggregates(tuple(sorted(base)), [(added_column,)], range(engine.n_parts))
        engine_score = engine.compute_fold_scores(aggregates).mean()
        model = engine.problem.estimator
        X_subset = engine.X[:, sorted([*base, added_column])]
        reference_score = cross_val_score(model, X_subset, y, cv=folds).mean()
        permuted_score = cross_val_score(model, X_subset, y, cv=permuted_folds).mean()
        yield abs(engine_score - reference_score), abs(permuted_score - reference_score)


def summarize_differences(differences: np.ndarray, row_count: int) -> list[str]:
    """Return the count of `differences` that are zero, the count within tolerance, and their maximum."""
    # One prediction changes the mean accuracy the most in the smallest fold.
    max_row_weight = 1 / (FOLD_COUNT * (row_count // FOLD_COUNT))
    tolerance = max(MIN_AGREEMENT_TOLERANCE, max_row_weight) + ROUNDING_TOLERANCE
    equal_count = (differences < ROUNDING_TOLERANCE).sum()
    within_tolerance_count = (differences <= tolerance).sum()
    return [str(equal_count), str(within_tolerance_count), f"{differences.max():.4f}"]


def main() -> None:
    table_names = list(SUBSET_COUNT_BY_TABLE)
    parser = ArgumentParser(description=__doc__, epilog=f"Tables: {', '.join(table_names)}.")
    parser.add_argument("engine", choices=MODEL_NAMES_BY_ENGINE)
    parser.add_argument("tables", metavar="TABLE", nargs="*", default=table_names, help="default: all")
    parser.add_argument(
        "--data", metavar="DIR", type=Path, required=True, help="Parquet tables with the label in `target`"
    )
    options = parser.parse_args()
    if unknown_names := set(options.tables) - set(table_names):
        parser.error(f"unknown TABLE values: {', '.join(sorted(unknown_names))}")
    print_header(HEADINGS)
    for table_name in options.tables:
        X, y = read_table(table_name, options.data)
        differences = compute_score_differences(X, y, SUBSET_COUNT_BY_TABLE[table_name], options.engine)
        engine_differences, permutation_differences = np.array(list(differences)).T
        print_row(
            [
                table_name,
                f"{len(y):,}",
                str(len(engine_differences)),
                *summarize_differences(engine_differences, len(y)),
                *summarize_differences(permutation_differences, len(y)),
            ]
        )


if __name__ == "__main__":
    main()
