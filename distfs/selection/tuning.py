"""Choosing the model's hyperparameters for a subset, on the search's folds."""

import warnings
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from distfs.coordinator.deadline import Deadline
from distfs.coordinator.sample_scaling import MIN_RUN_SECONDS, run_on_largest_sample
from distfs.core.problem import ParameterSet, Problem, ProblemSlice, take_columns, take_rows
from distfs.engines.estimator.column_adapter import ColumnAdapter
from distfs.engines.fast import split_pipeline
from distfs.errors import InputError
from distfs.events import Tuned
from distfs.execution.batches import BatchScorer
from distfs.execution.tasks import TuningTask
from distfs.protocol import Subset, round_score

type Grid = tuple[ParameterSet, ...]

BUDGET_SHARE = 0.25
KNN_GRID = {"n_neighbors": [1, 3, 5, 7, 11, 15, 21, 31, 51]}
ALPHA = {"alpha": [0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0]}
LINEAR_C = {"C": [0.001, 0.01, 0.1, 1.0, 10.0, 100.0]}
LINEAR_KERNEL = {"C": [0.001, 0.01, 0.1, 1.0, 10.0]}  # libsvm takes minutes beyond that
KERNEL = {"C": [0.1, 1.0, 10.0, 100.0], "gamma": [1 / 16, 1 / 4, 1, 4, 16]}  # gamma in multiples of "scale"
GRIDS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(["KNeighborsClassifier", "KNeighborsRegressor"], KNN_GRID),
    **dict.fromkeys(["SVC", "SVR"], KERNEL),
    **dict.fromkeys(["Ridge", "RidgeClassifier", "Lasso", "ElasticNet", "LogisticRegression"], ALPHA),
    **dict.fromkeys(["LinearSVC", "LinearSVR"], LINEAR_C),
}
MAX_VARIANCE_ROWS = 2000


def get_parameter_grid(estimator: Any) -> dict[str, Any]:
    """Return the candidate values of each tuned parameter of `estimator`, or of its last pipeline step."""
    model = split_pipeline(estimator)[1]
    class_name = next((base.__name__ for base in type(model).__mro__ if base.__name__ in GRIDS), None)
    if class_name is None or not GRIDS[class_name].keys() <= model.get_params().keys():
        raise InputError(
            f"There is nothing to tune in {type(model).__name__}. Tuning chooses k for k-NN, C and gamma for "
            "an SVM, and alpha for logistic regression, ridge, the lasso and the elastic net."
        )
    if class_name == "LogisticRegression" and model.C != "deprecated":  # its fit rejects C with alpha
        return LINEAR_C
    return LINEAR_KERNEL if getattr(model, "kernel", None) == "linear" else GRIDS[class_name]


def warm_up_tuning(scorer: BatchScorer, columns: Subset, sample_sizes: Sequence[int]) -> None:
    """Run one small tuning task, so that dask-ml is imported before a timed search plans its steps."""
    _score_grid(scorer, columns, ((),), sample_sizes[0])


def tune_subsets(
    scorer: BatchScorer,
    problem: Problem,
    subsets: Sequence[Subset],
    sample_sizes: Sequence[int],
    deadline: Deadline | None,
    time_limit: float,
) -> list[Tuned]:
    """Tune a model for each of `subsets`. With a `deadline`, all use the same rows and grid size."""
    grids = {columns: _build_grid(problem, columns) for columns in subsets}

    def score_grids(row_count: int | None) -> dict[Subset, np.ndarray]:
        return {columns: _score_grid(scorer, columns, grid, row_count) for columns, grid in grids.items()}

    if deadline:  # keep as many evenly spaced grid points as `time_limit` allows on the smallest sample
        initial_remaining_seconds = deadline.get_remaining_seconds()
        for columns, grid in grids.items():
            _score_grid(scorer, columns, grid[:1], sample_sizes[0])
        seconds_per_point = initial_remaining_seconds - deadline.get_remaining_seconds() + MIN_RUN_SECONDS
        time_limit -= seconds_per_point
        max_point_count = max(1, int(time_limit / seconds_per_point))
        grids = {columns: _subsample_grid(grid, max_point_count) for columns, grid in grids.items()}
    scores, row_count = run_on_largest_sample(
        score_grids, sample_sizes, deadline, time_limit, is_compiled=True
    )
    return [_choose_parameters(grids[columns], scores[columns], row_count) for columns in subsets]


def _subsample_grid(grid: Grid, max_point_count: int) -> Grid:
    point_count = min(max_point_count, len(grid))
    return tuple(grid[index * len(grid) // point_count] for index in range(point_count))


def _choose_parameters(grid: Grid, scores: np.ndarray, row_count: int) -> Tuned:
    # The first point has the user's parameters, so they are preferred in a tie.
    comparable_scores = [round_score(score) if np.isfinite(score) else -np.inf for score in scores.tolist()]
    best_index = int(np.argmax(comparable_scores))
    return Tuned(grid[best_index], float(scores[best_index]), float(scores[0]), len(grid), row_count)


def _score_grid(scorer: BatchScorer, columns: Subset, grid: Grid, row_count: int | None) -> np.ndarray:
    """Return the mean cross-validation score of each point of `grid`."""
    task = TuningTask(ProblemSlice(rows=row_count), columns, [()], range(len(grid)), grid)
    return scorer.run_batch(task)[0, :, 0]


def _build_grid(problem: Problem, columns: Subset) -> Grid:
    """Return the parameter sets to score on `columns`, starting with the estimator's current values."""
    estimator = problem.estimator
    model = split_pipeline(estimator)[1]
    prefix = next((f"{name}__" for name, value in estimator.get_params().items() if value is model), "")
    values_by_name = dict(get_parameter_grid(estimator))
    if "gamma" in values_by_name:
        scale_gamma = _estimate_scale_gamma(problem, columns)
        values_by_name["gamma"] = [float(f"{factor * scale_gamma:.3g}") for factor in values_by_name["gamma"]]
    current_values = tuple(np.asarray(getattr(model, name)).item() for name in values_by_name)
    names = [prefix + name for name in values_by_name]
    unique_points = dict.fromkeys([current_values, *product(*values_by_name.values())])
    return tuple(tuple(zip(names, values, strict=True)) for values in unique_points)


def _estimate_scale_gamma(problem: Problem, columns: Subset) -> float:
    """Estimate the value of gamma="scale": the reciprocal of the total variance of the SVM's input."""
    rows = problem.sample_order[:MAX_VARIANCE_ROWS]
    X = take_columns(take_rows(problem.X, rows), columns)
    estimator = ColumnAdapter(problem.estimator, problem.X).adapt_estimator(columns)
    transformers = split_pipeline(estimator)[0]
    if transformers:
        with warnings.catch_warnings(action="ignore"):
            X = make_pipeline(*map(clone, transformers)).fit_transform(X, take_rows(problem.y, rows))
    variance = X.multiply(X).mean() - X.mean() ** 2 if issparse(X) else np.asarray(X, np.float64).var()
    return float(1 / (X.shape[1] * variance)) if variance > 0 else 1.0
