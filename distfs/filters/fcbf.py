"""The fast correlation-based filter (Yu and Liu, 2004)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from distfs.filters.ordering import Order, descending, extend_selection
from distfs.filters.stages import set_stage_id
from distfs.filters.table import Table
from distfs.protocol import Layout, Steps

ROUNDING_TOLERANCE = 1e-12
EXPECTED_STEP_COUNT = 20  # an estimate of the number of selected columns, for time budgets


def rank_columns(layout: Layout, unit_count: int | None, bin_count: int) -> Steps[Order]:
    """Select the relevant columns that no more relevant column makes redundant, up to `unit_count` units."""
    request = layout.compute(compute_uncertainties, None, None, bin_count, repeats=EXPECTED_STEP_COUNT)
    relevance = (yield request)[:, 0]
    ranking = descending(relevance)
    candidates = ranking[:1] + [column for column in ranking[1:] if relevance[column] > ROUNDING_TOLERANCE]
    selected_columns: list[int] = []
    while candidates and not (unit_count and layout.count_units(selected_columns) >= unit_count):
        selected_columns.append(candidates.pop(0))
        if candidates:
            redundancy = yield layout.compute(
                compute_uncertainties,
                candidates,
                selected_columns[-1],
                bin_count,
                repeats=EXPECTED_STEP_COUNT,
            )
            is_retained = redundancy[:, 0] < relevance[candidates] - ROUNDING_TOLERANCE
            candidates = np.compress(is_retained, candidates).tolist()
    return extend_selection(selected_columns, ranking)


def discretise_values(values: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the quantile bin of each of `values`.

    With at most `bin_count` distinct values, each has a separate bin: quantiles would merge a rare one.
    """
    distinct_values, codes = np.unique(values, return_inverse=True)
    if len(distinct_values) > bin_count:
        edges = np.unique(np.quantile(values, np.arange(1, bin_count) / bin_count))
        # A bin includes its upper edge, unless that edge is the maximum.
        codes = np.searchsorted(np.where(edges < distinct_values[-1], edges, distinct_values[-2]), values)
    return codes.astype(np.int32)


def _discretise_column(table: Table, column: int | None, bin_count: int) -> np.ndarray:
    """Return the bin codes of `column`, or the class codes if it is None."""
    return table.y if column is None else discretise_values(table.columns[column], bin_count)


def compute_symmetric_uncertainty(x: np.ndarray, y: np.ndarray) -> float:
    """Return 2 I(x; y) / (H(x) + H(y)) for the integer codes `x` and `y`."""
    x_code_count = x.max() + 1
    y_code_count = y.max() + 1
    joint_counts = np.bincount(x * y_code_count + y, minlength=x_code_count * y_code_count)
    joint_probabilities = joint_counts.reshape(x_code_count, y_code_count) / len(x)
    entropy_sum = entr(joint_probabilities.sum(axis=0)).sum() + entr(joint_probabilities.sum(axis=1)).sum()
    if entropy_sum <= ROUNDING_TOLERANCE:
        return 0.0
    return 2 * (entropy_sum - entr(joint_probabilities).sum()) / entropy_sum


@set_stage_id("fcbf.uncertainty")
def compute_uncertainties(
    table: Table, columns: Sequence[int], other_column: int | None, bin_count: int
) -> list[float]:
    """Return the symmetric uncertainty of each of `columns` with `other_column`, or the class if None."""
    other_codes = table.get_cached(_discretise_column, other_column, bin_count)
    return [
        compute_symmetric_uncertainty(table.get_cached(_discretise_column, column, bin_count), other_codes)
        for column in columns
    ]
