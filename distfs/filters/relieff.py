"""ReliefF."""

from collections.abc import Sequence

import numpy as np

from distfs.engines.kernels.jit import kernel
from distfs.filters.ordering import Order, descending
from distfs.filters.stages import set_stage_id
from distfs.filters.table import Table
from distfs.protocol import Layout, Steps

PART_COUNT = 64  # part i has the rows i, i + PART_COUNT, ...
QUERY_BATCH_SIZE = 16  # the rows whose distances one pass over the table computes


def rank_columns(layout: Layout, neighbour_count: int, max_rows: int | None) -> Steps[Order]:
    """Rank the columns by their ReliefF weight. Constant columns come last."""
    part_weights = yield layout.compute(
        compute_weights, range(PART_COUNT), neighbour_count, max_rows=max_rows
    )
    return Order(descending(np.where(layout.non_constant_mask, part_weights.sum(axis=0), -np.inf)))


@set_stage_id("relieff.weights")
def compute_weights(table: Table, parts: Sequence[int], neighbour_count: int) -> np.ndarray:
    """Return the contributions [part, column] of `parts`. A column's weight is the sum over all parts."""
    X = table.scaled_rows
    class_sizes = np.bincount(table.y)
    k = min(neighbour_count, table.n_rows)
    weights = np.zeros((len(parts), table.n_columns))
    for part, part_weights in zip(parts, weights, strict=True):
        rows = np.arange(part, table.n_rows, PART_COUNT)
        for start in range(0, len(rows), QUERY_BATCH_SIZE):
            queries = rows[start : start + QUERY_BATCH_SIZE].copy()
            batch_distances = _compute_manhattan_distances(table.scaled, queries)
            for query, distances in zip(queries, batch_distances, strict=True):
                _update_weights(X, table.y, class_sizes, query, distances, k, part_weights)
    return weights / table.n_rows


@kernel
def _compute_manhattan_distances(columns: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the distances [query, row] from the rows `queries` to all rows."""
    distances = np.zeros((len(queries), columns.shape[1]))
    for values in columns:
        for i in range(len(queries)):
            query_value = values[queries[i]]
            query_distances = distances[i]
            for row in range(len(values)):
                query_distances[row] += abs(values[row] - query_value)
    return distances


@kernel
def _update_weights(
    X: np.ndarray,
    y: np.ndarray,
    class_sizes: np.ndarray,
    query: int,
    distances: np.ndarray,
    k: int,
    weights: np.ndarray,
) -> None:
    """Add to `weights` the contribution of the `k` nearest hits and misses of the row `query`."""
    neighbours = np.zeros((len(class_sizes), k), np.int64)
    neighbour_distances = np.full((len(class_sizes), k), np.inf)
    for row in range(len(y)):
        label = y[row]
        rank = k - 1
        if row != query and distances[row] < neighbour_distances[label, rank]:
            while rank and distances[row] < neighbour_distances[label, rank - 1]:
                neighbours[label, rank] = neighbours[label, rank - 1]
                neighbour_distances[label, rank] = neighbour_distances[label, rank - 1]
                rank -= 1
            neighbours[label, rank] = row
            neighbour_distances[label, rank] = distances[row]
    for label in range(len(class_sizes)):
        neighbour_count = min(k, class_sizes[label] - (label == y[query]))
        class_weight = -1.0 if label == y[query] else class_sizes[label] / (len(y) - class_sizes[y[query]])
        for row in neighbours[label, :neighbour_count]:
            for column in range(len(weights)):
                weights[column] += class_weight / neighbour_count * abs(X[row, column] - X[query, column])
