"""Distances, and their lower bounds, for all the candidates of a search step.

Each row has a *lower bound* on its distance under every candidate. For additions it is the distance on the
base subset. For removals it is that distance without the *max term*, the largest contribution of one feature
group.

Candidates are laid out in lane groups of eight. If they are *multi-column*, a lane group has one vector for
each column. If they add *one-hot* columns, it has two vectors: each row's category code, and the weight of
that code. The distance between rows with different codes is the sum of their weights.
"""

from typing import NamedTuple

import numpy as np

from distfs.engines.kernels.jit import Flag, inline
from distfs.engines.kernels.simd import Vec, maximum, minimum, splat
from distfs.engines.knn.kd_tree import BoundingBoxes
from distfs.engines.knn.packed_keys import KnnParameters, add_term, compute_term

ROUNDING_MARGIN = 1e-13  # relative

type Bound = tuple[Vec, Vec]  # the lower bound and the max term
type PartialBound = tuple[Vec, Vec, Vec]  # a `Bound`, and the partial sum of the current feature group
type QueryColumn = tuple[Vec, Vec]  # the query's value in a candidate column, and the column's weight


class Step(NamedTuple):
    """A batch of candidates on one fold. Weights have one row, or one per rank under leave-one-out."""

    ranks: np.ndarray  # [position]: SENTINEL_KEY for rows outside the training set
    base_weights: np.ndarray  # [row, column]
    candidate_values: np.ndarray  # [position, lane], flattened: the column that each lane adds or removes
    boxes: BoundingBoxes  # of `candidate_values`
    candidate_weights: np.ndarray  # [row, lane]: negative for removals
    group_offsets: np.ndarray  # [lane group + 1]: the first lane of each group
    move_count: int
    is_feature_group_end: np.ndarray  # [column]: read only by multi-column removals
    is_removal: Flag
    is_multi_column: Flag
    is_one_hot: Flag


@inline
def count_lanes(step: Step) -> int:
    return step.boxes.low.shape[1]


@inline
def make_zero_bound() -> PartialBound:
    return splat(0.0), splat(0.0), splat(0.0)


@inline
def add_base_column(
    bound: PartialBound, column: int, difference: Vec, weight: Vec, step: Step, params: KnnParameters
) -> PartialBound:
    """Return `bound` updated with the term of the base subset's `column`."""
    lower_bound, max_term, partial_sum = bound
    if not step.is_removal:
        return add_term(lower_bound, difference, weight, params), max_term, partial_sum
    term = compute_term(difference, weight, params)
    if step.is_multi_column:
        term = partial_sum + term
        if not step.is_feature_group_end[np.uint64(column)]:
            return lower_bound, max_term, term
    # Excluding the max term from the sum, instead of subtracting it later, avoids cancellation.
    return lower_bound + minimum(term, max_term), maximum(term, max_term), splat(0.0)


@inline
def initialize_distance(bound: Bound, step: Step) -> Vec:
    """Return the value to which a candidate's terms are added. The compiler eliminates adding to -0.0."""
    return splat(-0.0) if step.is_removal else bound[0]


@inline
def add_candidate_term(
    total: Vec, values: Vec, query_column: QueryColumn, step: Step, params: KnnParameters
) -> Vec:
    """Return `total` plus the term between `values` and `query_column`."""
    query_values, weights = query_column
    if step.is_removal:  # rounded like the max term, so that their difference is exactly 0
        return total + compute_term(values - query_values, weights, params)
    return add_term(total, values - query_values, weights, params)


@inline
def finalize_distance(total: Vec, bound: Bound, step: Step) -> Vec:
    """Return the distance to a row, from the `total` of a candidate's terms."""
    return total + bound[1] + bound[0] if step.is_removal else total


@inline
def finalize_box_distance(total: Vec, bound: Bound, step: Step) -> Vec:
    """Return a lower bound on the distance to the rows in a box, from the `total` of a candidate's terms."""
    # A removal subtracts, so rounding could raise the box's distance above that of its rows.
    return finalize_distance(total, bound, step) * (1 - ROUNDING_MARGIN) if step.is_removal else total
