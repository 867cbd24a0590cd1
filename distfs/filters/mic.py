"""The maximal information coefficient (Reshef et al., 2011).

A grid divides the x axis into x bins and the y axis into y bins. "Clump" is the paper's term for a maximal
run of points, consecutive in x, that lie in one y bin.
"""

from collections.abc import Sequence

import numpy as np

from distfs.engines.kernels.jit import kernel
from distfs.filters.ordering import Order, descending
from distfs.filters.stages import set_stage_id
from distfs.filters.table import Table
from distfs.protocol import Layout, Steps

GRID_SIZE_EXPONENT = 0.6  # a grid on n points has at most n ** GRID_SIZE_EXPONENT cells
MIN_GRID_SIZE = 4.0  # a 2 by 2 grid is always allowed
MAX_CLUMPS_PER_BIN = 15
MIXED_BINS = -1  # the y bin of a run of equal x values that spans several y bins


def compute_mic(x: np.ndarray, y: np.ndarray) -> float:
    """Return the maximal information coefficient of `x` and `y`."""
    x_order = np.argsort(x)
    y_order = np.argsort(y)
    max_grid_size = max(len(x) ** GRID_SIZE_EXPONENT, MIN_GRID_SIZE)
    x_score = _compute_max_grid_score(x, x_order, y, y_order, max_grid_size)
    y_score = _compute_max_grid_score(y, y_order, x, x_order, max_grid_size)
    return min(1.0, max(x_score, y_score))


@set_stage_id("mic.with_target")
def compute_target_mic(table: Table, columns: Sequence[int]) -> list[float]:
    """Return the MIC of each of `columns` with the target, maximised over the classes."""
    return [max(compute_mic(table.columns[column], target) for target in table.targets) for column in columns]


def rank_columns(layout: Layout, max_rows: int | None) -> Steps[Order]:
    """Rank the columns by their MIC with the target, on at most `max_rows` rows."""
    scores = yield layout.compute(compute_target_mic, max_rows=max_rows)
    return Order(descending(scores[:, 0]))


@kernel
def _find_run_ends(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return the end index of each run of equal elements in `values[order]`."""
    run_ends = np.empty(len(order), np.int64)
    run_count = 0
    for i in range(1, len(order) + 1):
        if i == len(order) or values[order[i]] != values[order[i - 1]]:
            run_ends[run_count] = i
            run_count += 1
    return run_ends[:run_count]


@kernel
def _equipartition_runs(run_ends: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the end indices of about `bin_count` bins of equal size, none of which splits a run."""
    point_count = run_ends[-1]
    bin_ends = np.empty(len(run_ends), np.int64)
    bin_index = 0
    target_size = point_count / bin_count
    bin_size = 0
    start = 0
    for end in run_ends:
        if bin_size and abs(bin_size + end - start - target_size) >= abs(bin_size - target_size):
            bin_ends[bin_index] = start
            bin_index += 1
            target_size = (point_count - start) / (bin_count - bin_index)
            bin_size = 0
        bin_size = bin_size + end - start
        start = end
    bin_ends[bin_index] = point_count
    return bin_ends[: bin_index + 1]


@kernel
def _find_clump_ends(x_run_ends: np.ndarray, y_bins: np.ndarray) -> np.ndarray:
    """Return the end index of each clump. Equal x values that span several `y_bins` form a separate clump."""
    clump_ends = np.empty(len(x_run_ends), np.int64)
    clump_count = 0
    start = 0
    previous_bin = MIXED_BINS
    for end in x_run_ends:
        y_bin = y_bins[start]
        for i in range(start + 1, end):
            if y_bins[i] != y_bins[start]:
                y_bin = MIXED_BINS
        clump_count += y_bin < 0 or y_bin != previous_bin
        clump_ends[clump_count - 1] = end
        start = end
        previous_bin = y_bin
    return clump_ends[:clump_count]


@kernel
def _compute_min_entropies(
    clump_ends: np.ndarray, y_bins: np.ndarray, y_bin_count: int, max_x_bin_count: int, xlogx: np.ndarray
) -> np.ndarray:
    """Return, at index k - 1, the point count times the minimum entropy of `y_bins` given k x bins."""
    clump_count = len(clump_ends)
    cumulative_counts = np.zeros((clump_count + 1, y_bin_count), np.int64)  # [clump count, y bin]
    edges = np.zeros(clump_count + 1, np.int64)
    for clump in range(clump_count):
        edges[clump + 1] = clump_ends[clump]
        for y_bin in range(y_bin_count):
            cumulative_counts[clump + 1, y_bin] = cumulative_counts[clump, y_bin]
        for i in range(edges[clump], clump_ends[clump]):
            cumulative_counts[clump + 1, y_bins[i]] += 1
    # The layout [clump count, x bin count - 1] leaves the inner loop without a loop-carried dependency.
    min_costs = np.full((clump_count + 1, max_x_bin_count), np.inf)
    for stop in range(1, clump_count + 1):
        prefix_costs = min_costs[stop]
        for start in range(stop):
            bin_cost = xlogx[np.uint64(edges[stop] - edges[start])]
            for y_bin in range(y_bin_count):
                bin_cost -= xlogx[np.uint64(cumulative_counts[stop, y_bin] - cumulative_counts[start, y_bin])]
            if start == 0:
                prefix_costs[:] = bin_cost
            else:
                for k in range(max_x_bin_count - 1):
                    cost = min_costs[start, k] + bin_cost
                    prefix_costs[k + 1] = cost if cost < prefix_costs[k + 1] else prefix_costs[k + 1]
    return min_costs[clump_count]


@kernel
def _compute_max_grid_score(
    x: np.ndarray, x_order: np.ndarray, y: np.ndarray, y_order: np.ndarray, max_grid_size: float
) -> float:
    """Return the maximum normalised mutual information of grids that equipartition `y` and optimise `x`."""
    point_count = len(x)
    max_score = 0.0
    x_run_ends = _find_run_ends(x, x_order)
    y_run_ends = _find_run_ends(y, y_order)
    xlogx = np.zeros(point_count + 1)
    y_bins_by_point = np.empty(point_count, np.int64)
    y_bins = np.empty(point_count, np.int64)  # in ascending order of x
    for i in range(1, point_count + 1):
        xlogx[i] = i * np.log(i)
    for requested_bin_count in range(2, int(max_grid_size / 2) + 1):
        y_bin_ends = _equipartition_runs(y_run_ends, requested_bin_count)
        y_bin_count = len(y_bin_ends)
        max_x_bin_count = int(max_grid_size / requested_bin_count)
        if y_bin_count == 1:
            continue
        y_bin = 0
        for i in range(point_count):
            y_bin += i == y_bin_ends[y_bin]
            y_bins_by_point[y_order[i]] = y_bin
        for i in range(point_count):
            y_bins[i] = y_bins_by_point[x_order[i]]
        clump_ends = _find_clump_ends(x_run_ends, y_bins)
        if len(clump_ends) > MAX_CLUMPS_PER_BIN * max_x_bin_count:
            clump_ends = _equipartition_runs(clump_ends, MAX_CLUMPS_PER_BIN * max_x_bin_count)
        entropies = _compute_min_entropies(clump_ends, y_bins, y_bin_count, max_x_bin_count, xlogx)
        for x_bin_count in range(2, max_x_bin_count + 1):
            normaliser = point_count * np.log(min(x_bin_count, y_bin_count))
            max_score = max(max_score, (entropies[0] - entropies[x_bin_count - 1]) / normaliser)
    return max_score
