"""Neighbourhood mutual information (Hu et al., 2011), without iterating over pairs of rows.

On one column a neighbourhood is an interval of the sorted values, so a joint neighbourhood is a rectangle.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distfs.engines.kernels.jit import inline, kernel
from distfs.filters.stages import set_stage_id
from distfs.filters.table import Table

MAX_GRID_CELLS_PER_ROW = 8  # with more, a sweep is faster than a summed-area table
ZERO_TOLERANCE = 1e-12  # a smaller information is rounding error, which HFS must not divide by


class NeighbourhoodIndex(NamedTuple):
    """A column's distinct values, coded in ascending order. Code i has the neighbours [low[i], high[i])."""

    codes: np.ndarray  # [row]
    sorted_rows: np.ndarray  # in ascending order of code
    starts: np.ndarray  # each code's first index in `sorted_rows`, then the row count
    low: np.ndarray
    high: np.ndarray
    mean_log_size: float  # the mean over the rows of log2 of the neighbourhood size


def build_neighbourhood_index(values: np.ndarray, delta: float) -> NeighbourhoodIndex:
    """Index the neighbourhoods of radius `delta` among `values`."""
    distinct_values, codes, value_counts = np.unique(values, return_inverse=True, return_counts=True)
    starts = np.append(0, value_counts.cumsum())
    low, high = _find_neighbour_intervals(distinct_values, delta)
    mean_log_size = (value_counts * np.log2(starts[high] - starts[low])).sum() / len(values)
    arrays = codes, np.argsort(codes, kind="stable"), starts, low, high
    return NeighbourhoodIndex._make([*(array.astype(np.uint32) for array in arrays), float(mean_log_size)])


def compute_mutual_information(x: NeighbourhoodIndex, y: NeighbourhoodIndex) -> float:
    """Return the neighbourhood mutual information of `x` and `y`, in bits."""
    row_count = len(x.codes)
    if len(x.low) * len(y.low) <= MAX_GRID_CELLS_PER_ROW * row_count:
        log_size_sum = _sum_log_sizes_on_grid(x.codes, x.low, x.high, y.codes, y.low, y.high)
    else:
        if len(x.low) < len(y.low):
            x, y = y, x
        sizes = _count_neighbours_by_sweep(x.starts, x.low, x.high, y.codes[x.sorted_rows], y.low, y.high)
        log_size_sum = np.log2(sizes).sum()
    information = np.log2(row_count) + log_size_sum / row_count - x.mean_log_size - y.mean_log_size
    return information if abs(information) > ZERO_TOLERANCE else 0.0


def _build_column_index(table: Table, column: int | None, delta: float) -> NeighbourhoodIndex:
    """Index the neighbourhoods of `column`, or of the class if it is None."""
    if column is None:
        return build_neighbourhood_index(table.y.astype(np.float64), 0.0)
    return build_neighbourhood_index(table.scaled[column], delta)


@set_stage_id("neighbourhoods.information")
def compute_column_information(
    table: Table, columns: Sequence[int], other_column: int | None, delta: float
) -> list[float]:
    """Return the mutual information of each of `columns` with `other_column`, or the class if None."""
    other_index = table.get_cached(_build_column_index, other_column, delta)
    return [
        compute_mutual_information(table.get_cached(_build_column_index, column, delta), other_index)
        for column in columns
    ]


@kernel
def _find_neighbour_intervals(sorted_values: np.ndarray, delta: float) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each of `sorted_values`, the index range [low, high) of the values within `delta`.

    A binary search for value ± delta would round differently from a distance.
    """
    low = np.empty(len(sorted_values), np.int64)
    high = np.empty(len(sorted_values), np.int64)
    start = 0
    stop = 0
    for i, value in enumerate(sorted_values):
        while value - sorted_values[start] > delta:
            start += 1
        while stop < len(sorted_values) and sorted_values[stop] - value <= delta:
            stop += 1
        low[i] = start
        high[i] = stop
    return low, high


@kernel
def _sum_log_sizes_on_grid(
    x_codes: np.ndarray,
    x_low: np.ndarray,
    x_high: np.ndarray,
    y_codes: np.ndarray,
    y_low: np.ndarray,
    y_high: np.ndarray,
) -> float:
    """Return the sum over the rows of log2 of the joint neighbourhood size, using a summed-area table."""
    cell_counts = np.zeros((len(x_low), len(y_low)), np.int32)
    for row in range(len(x_codes)):
        cell_counts[x_codes[row], y_codes[row]] += 1
    prefix_sums = np.zeros((len(x_low) + 1, len(y_low) + 1), np.int32)
    for i in range(len(x_low)):
        running_sum = 0
        for j in range(len(y_low)):
            running_sum += cell_counts[i, j]
            prefix_sums[i + 1, j + 1] = prefix_sums[i, j + 1] + running_sum
    log_size_sum = 0.0
    for i in range(len(x_low)):
        upper_sums = prefix_sums[x_high[i]]
        lower_sums = prefix_sums[x_low[i]]
        for j in range(len(y_low)):
            if cell_counts[i, j]:
                neighbour_count = (
                    upper_sums[y_high[j]]
                    - upper_sums[y_low[j]]
                    - lower_sums[y_high[j]]
                    + lower_sums[y_low[j]]
                )
                log_size_sum += cell_counts[i, j] * np.log2(neighbour_count)
    return log_size_sum


@inline
def _update_count(tree: np.ndarray, code: int, increment: int) -> None:
    """Add `increment` to the count of `code` in the Fenwick `tree`."""
    node = np.int64(code) + 1
    while node < len(tree):
        tree[node] += increment
        node += node & -node


@inline
def _sum_prefix(tree: np.ndarray, code: int) -> int:
    """Return the total count of the codes below `code` in the Fenwick `tree`."""
    prefix_sum = 0
    node = np.int64(code)
    while node:
        prefix_sum += tree[node]
        node &= node - 1
    return prefix_sum


@kernel
def _count_neighbours_by_sweep(
    x_starts: np.ndarray,
    x_low: np.ndarray,
    x_high: np.ndarray,
    y_codes: np.ndarray,
    y_low: np.ndarray,
    y_high: np.ndarray,
) -> np.ndarray:
    """Return each row's joint neighbourhood size. `y_codes` and the result are in ascending order of x.

    A Fenwick tree over y counts the rows in a sliding window on x.
    """
    tree = np.zeros(len(y_low) + 1, np.int32)
    neighbour_counts = np.empty(len(y_codes))
    window_start = 0
    window_stop = 0
    for x_code in range(len(x_low)):
        while window_stop < x_starts[x_high[x_code]]:
            _update_count(tree, y_codes[window_stop], 1)
            window_stop += 1
        while window_start < x_starts[x_low[x_code]]:
            _update_count(tree, y_codes[window_start], -1)
            window_start += 1
        for i in range(x_starts[x_code], x_starts[x_code + 1]):
            neighbour_counts[i] = _sum_prefix(tree, y_high[y_codes[i]]) - _sum_prefix(tree, y_low[y_codes[i]])
    return neighbour_counts
