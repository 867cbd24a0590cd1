"""Pearson's correlation, mRMR on it, and the modified t-test."""

from collections.abc import Sequence

import numpy as np

from distfs.filters.ordering import Order, descending, find_max_index
from distfs.filters.stages import set_stage_id
from distfs.filters.table import Table, standardise_columns
from distfs.protocol import Layout, Steps


def _standardise_targets(table: Table) -> np.ndarray:
    return standardise_columns(table.targets)


@set_stage_id("correlation.relevance")
def compute_target_correlations(table: Table, columns: Sequence[int]) -> np.ndarray:
    """Return the absolute correlation of each of `columns` with the target, maximised over the classes."""
    products = np.vecdot(table.standardised[columns, None], table.get_cached(_standardise_targets))
    return abs(products).max(axis=1) / table.n_rows


@set_stage_id("correlation.correlation")
def compute_column_correlations(table: Table, columns: Sequence[int], other_column: int) -> np.ndarray:
    """Return the absolute correlation of each of `columns` with `other_column`."""
    return abs(np.vecdot(table.standardised[columns], table.standardised[other_column])) / table.n_rows


@set_stage_id("correlation.t_statistic")
def compute_t_statistics(table: Table, columns: Sequence[int]) -> list[float]:
    """Return, for each of `columns`, the largest t statistic of a class mean against the overall mean."""
    _, first_rows, y, class_sizes = np.unique(
        table.y, return_index=True, return_inverse=True, return_counts=True
    )
    degrees_of_freedom = max(1, len(y) - len(class_sizes))
    statistics = []
    for column in columns:
        values = table.standardised[column]
        offsets = values - values[first_rows][y]  # so that a constant class has a variance of exactly 0
        mean_offsets = np.bincount(y, offsets) / class_sizes
        pooled_deviation = np.sqrt(np.square(offsets - mean_offsets[y]).sum() / degrees_of_freedom)
        class_means = mean_offsets + values[first_rows]
        max_difference = (abs(class_means) / np.sqrt(1 / class_sizes + 1 / len(y))).max()
        if pooled_deviation:
            statistics.append(max_difference / pooled_deviation)
        else:
            statistics.append(np.inf if max_difference else 0.0)
    return statistics


def rank_by_pearson(layout: Layout) -> Steps[Order]:
    """Rank the columns by their absolute correlation with the target."""
    correlations = yield layout.compute(compute_target_correlations)
    return Order(descending(correlations[:, 0]))


def rank_by_t_test(layout: Layout) -> Steps[Order]:
    """Rank the columns by the modified t statistic."""
    statistics = yield layout.compute(compute_t_statistics)
    return Order(descending(statistics[:, 0]))


def rank_by_mrmr(layout: Layout, unit_count: int) -> Steps[Order]:
    """Select columns greedily by relevance minus mean redundancy, until they cover `unit_count` units."""
    relevance = (yield layout.compute(compute_target_correlations))[:, 0]
    # Constant columns are excluded: with a redundancy of 0, they would outrank informative columns.
    candidates = np.flatnonzero(layout.non_constant_mask)
    redundancy = np.zeros(len(relevance))
    selected_columns: list[int] = []
    while len(candidates) and layout.count_units(selected_columns) < unit_count:
        if selected_columns:
            correlations = yield layout.compute(
                compute_column_correlations, candidates.tolist(), selected_columns[-1], repeats=unit_count
            )
            redundancy[candidates] += correlations[:, 0]
        scores = relevance[candidates] - redundancy[candidates] / max(1, len(selected_columns))
        selected_columns.append(int(candidates[find_max_index(scores)]))
        candidates = candidates[candidates != selected_columns[-1]]
    return Order(selected_columns)
