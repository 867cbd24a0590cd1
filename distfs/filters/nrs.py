"""Neighbourhood rough sets (Hu, Yu and Xie, 2008)."""

from collections.abc import Sequence

import numpy as np

from distfs.engines.kernels.jit import kernel
from distfs.filters.ordering import Order, descending, extend_selection
from distfs.filters.stages import set_stage_id
from distfs.filters.table import Table
from distfs.protocol import Layout, Steps

PART_COUNT = 16  # part i has the rows i, i + PART_COUNT, ...
EXPECTED_STEP_COUNT = 30  # an estimate of the number of selected columns, for time budgets


def rank_columns(layout: Layout, unit_count: int | None, delta: float, max_rows: int | None) -> Steps[Order]:
    """Select columns greedily while the positive region grows, up to `unit_count` units."""
    candidates = np.flatnonzero(layout.non_constant_mask).tolist() or [0]
    selected: list[int] = []
    univariate_ranking: list[int] = []
    best_pure_count = 0
    while candidates and not (unit_count and layout.count_units(selected) >= unit_count):
        part_totals = yield layout.compute(
            compute_purity,
            range(PART_COUNT),
            tuple(selected),
            delta,
            max_rows=max_rows,
            repeats=EXPECTED_STEP_COUNT,
        )
        pure_counts, purity_sums = part_totals.sum(axis=0).reshape(2, -1)[:, candidates]
        order = descending(pure_counts, purity_sums)
        univariate_ranking = univariate_ranking or [candidates[index] for index in order]
        if best_pure_count and pure_counts[order[0]] <= best_pure_count:
            break
        best_pure_count = pure_counts[order[0]]
        selected.append(candidates.pop(order[0]))
    return extend_selection(selected, univariate_ranking)


@set_stage_id("nrs.purity")
def compute_purity(table: Table, parts: Sequence[int], base: Sequence[int], delta: float) -> list[np.ndarray]:
    """Return, for each of `parts`, two totals for each column added to `base`, flattened.

    A row's purity is the fraction of its neighbours within `delta` that have its class. The totals are the
    number of rows of purity 1, and the sum of the purities.
    """
    X = table.scaled_rows
    base_columns = table.scaled[list(base)]
    return [_compute_part_purity(X, base_columns, table.y, part, delta**2).ravel() for part in parts]


@kernel
def _compute_part_purity(
    X: np.ndarray, base_columns: np.ndarray, y: np.ndarray, part: int, squared_radius: float
) -> np.ndarray:
    """Return the totals of `compute_purity` for the rows of `part`, as [total, column]."""
    row_count, column_count = X.shape
    totals = np.zeros((2, column_count))
    base_distances = np.empty(row_count)  # squared
    neighbour_counts = np.empty((2, column_count))  # [is_same_class, column]
    for query in range(part, row_count, PART_COUNT):
        base_distances[:] = 0
        for values in base_columns:
            for row in range(row_count):
                base_distances[row] += (values[row] - values[query]) ** 2
        neighbour_counts[:] = 0
        query_values = X[query]
        for is_same_class in range(2):
            column_counts = neighbour_counts[is_same_class]
            for row in range(row_count):
                base_distance = base_distances[row]
                if base_distance <= squared_radius and (y[row] == y[query]) == is_same_class:
                    for column in range(column_count):
                        distance = base_distance + (X[row, column] - query_values[column]) ** 2
                        column_counts[column] += 1.0 if distance <= squared_radius else 0.0
        for column in range(column_count):
            other_class_count = neighbour_counts[0, column]
            same_class_count = neighbour_counts[1, column]
            totals[0, column] += other_class_count == 0
            totals[1, column] += same_class_count / (other_class_count + same_class_count)
    return totals
