"""Scoring the selected subset with the user's k-NN estimator, where tied distances affect its predictions."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from distfs.coordinator.deadline import Deadline
from distfs.coordinator.sample_scaling import run_on_largest_sample
from distfs.core.problem import SEARCH, Problem, ProblemSlice, take_columns
from distfs.engines.estimator.rescoring import count_rescored_folds
from distfs.engines.fast import split_pipeline
from distfs.engines.knn.engine import KnnEngine
from distfs.engines.preprocessing import SCALERS
from distfs.events import Rescored
from distfs.execution.batches import BatchScorer
from distfs.execution.task_runner import TaskRunner
from distfs.execution.tasks import RescoringTask
from distfs.protocol import Subset
from distfs.result import Result
from distfs.selection.table_sample import draw_sample, encode_rows

BUDGET_SHARE = 0.05
MAX_QUERIES = 100
MIN_QUERIES = 20
MAX_DISTANCES = 2**22  # the maximum number of distances in memory
MAX_DISTANCE_CHUNKS = 4  # unless `MIN_QUERIES` needs more
MAX_CATEGORIES = 32  # per text column
MIN_REPEATED_SHARE = 0.5  # the fraction of duplicate values in a column above which ties are likely
MIN_TIED_SHARE = 0.015  # the minimum fraction of queries with a tie
TIE_TOLERANCE = 1e-9  # a relative tolerance


def get_budget_share(task_runner: TaskRunner) -> float:
    """Return the fraction of the time limit to reserve for `rescore_if_tied`, or 0 if ties are unlikely."""
    problem = task_runner.problem
    if not _is_tie_averaging_engine(task_runner):
        return 0.0
    sample_rows = draw_sample(problem.folds.rows, problem.X.shape[1])
    sorted_values = np.sort(encode_rows(problem.X, sample_rows)[0], axis=0)
    duplicate_fractions = (sorted_values[1:] == sorted_values[:-1]).mean(axis=0)
    return BUDGET_SHARE if duplicate_fractions.max() > MIN_REPEATED_SHARE else 0.0


def rescore_if_tied(
    scorer: BatchScorer,
    task_runner: TaskRunner,
    result: Result,
    sample_sizes: Sequence[int],
    deadline: Deadline | None,
    reserved_seconds: float,
    pools_folds: bool,
) -> Rescored | None:
    """Cross-validate the estimator on the selected subset, ending `reserved_seconds` before `deadline`."""
    assert result.selected
    columns = result.selected.columns
    if not (_is_tie_averaging_engine(task_runner) and has_decisive_ties(task_runner.problem, columns)):
        return None

    def score_folds(row_count: int | None) -> np.ndarray:
        problem_slice = ProblemSlice(rows=row_count)
        parts = range(count_rescored_folds(task_runner.get_problem(problem_slice)))
        return scorer.run_batch(RescoringTask(problem_slice, columns, [()], parts))[0, :, 0]

    time_limit = deadline.get_remaining_seconds() - reserved_seconds if deadline else 0
    fold_scores, row_count = run_on_largest_sample(
        score_folds, sample_sizes, deadline, time_limit, is_compiled=True
    )
    weights = None
    if pools_folds and len(fold_scores) == len(task_runner.problem.folds):
        weights = scorer.get_fold_weights(
            ProblemSlice(rows=row_count if row_count < sample_sizes[-1] else None)
        )
    return Rescored(float(np.average(fold_scores, weights=weights)), fold_scores, row_count)


def has_decisive_ties(problem: Problem, columns: Subset) -> bool:
    """Return whether tie-breaking changes the neighbours' targets for `MIN_TIED_SHARE` of sampled queries."""
    transformers, model = split_pipeline(problem.estimator)
    rows = problem.folds.rows
    neighbor_count = min(model.n_neighbors, len(rows) - 2)
    points = _embed_rows(problem, columns, any(type(step) in SCALERS for step in transformers))
    targets = np.unique(problem.y[rows], return_inverse=True)[1]
    is_manhattan = model.metric in ("manhattan", "cityblock", "l1") or model.p == 1
    query_count = min(
        len(rows), MAX_QUERIES, max(MIN_QUERIES, MAX_DISTANCE_CHUNKS * MAX_DISTANCES // len(rows))
    )
    query_indices = np.linspace(0, len(rows) - 1, query_count, dtype=int)
    tied_count = 0
    for chunk in np.array_split(
        query_indices, min(query_count, 1 + query_count * len(rows) // MAX_DISTANCES)
    ):
        distances = cdist(points[chunk], points, "cityblock" if is_manhattan else "sqeuclidean")
        distances[np.arange(len(chunk)), chunk] = np.inf
        partitioned_distances = np.partition(distances, neighbor_count, axis=1)
        kth_distances = partitioned_distances[:, :neighbor_count].max(axis=1)
        for index in np.flatnonzero(
            partitioned_distances[:, neighbor_count] <= kth_distances * (1 + TIE_TOLERANCE)
        ):
            is_tied = abs(distances[index] - kth_distances[index]) <= kth_distances[index] * TIE_TOLERANCE
            if np.ptp(targets[is_tied]) > 0:
                tied_count += 1
    return tied_count >= MIN_TIED_SHARE * query_count


def _is_tie_averaging_engine(task_runner: TaskRunner) -> bool:
    return task_runner.get_engine(SEARCH).name == KnnEngine.name and not task_runner.problem.single_tie_order


def _embed_rows(problem: Problem, columns: Subset, is_scaled: bool) -> np.ndarray:
    """Return `columns` as numeric points whose distance ties approximate those of the pipeline."""
    points, is_text = encode_rows(take_columns(problem.X, columns), problem.folds.rows)
    if is_text.any():
        # One-hot encode the text columns, so that all categories are equidistant.
        codes = points[:, is_text].T
        frequent_codes = [
            np.argsort(-np.bincount(column.astype(int) + 1))[:MAX_CATEGORIES] - 1 for column in codes
        ]
        indicators = [column[:, None] == values for column, values in zip(codes, frequent_codes, strict=True)]
        points = np.hstack([points[:, ~is_text], *indicators])
    points = np.nan_to_num(points)
    deviations = points.std(axis=0)
    return points / np.where(deviations > 0, deviations, 1) if is_scaled else points
