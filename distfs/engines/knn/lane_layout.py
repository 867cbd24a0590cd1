"""The layout of a step's candidates in vector lanes, eight per lane group."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from distfs.engines.kernels.jit import kernel
from distfs.engines.kernels.simd import LANES, make_aligned_array
from distfs.protocol import Move

ONE_HOT_VECTOR_COUNT = 2  # per lane group: the category codes and their weights


class MoveKind(NamedTuple):
    """The properties that all moves of one traversal share."""

    sign: int = 1  # of a moved column's weight: 1 to add it, -1 to remove it, 0 to score the base itself
    is_multi_column: bool = False
    is_one_hot: bool = False


class LaneLayout(NamedTuple):
    columns: np.ndarray  # [lane]
    is_used: np.ndarray  # [lane]: False where a move has fewer columns than the widest of its group
    group_offsets: np.ndarray  # [lane group + 1]: the first lane of each group


def split_into_batches(moves: list[Move], kind: MoveKind, max_lanes: int) -> Iterator[list[Move]]:
    """Yield batches of complete lane groups, of about `max_lanes` lanes. `moves` must be sorted by length."""
    start = 0
    lane_count = 0
    for stop in range(LANES, len(moves) + LANES, LANES):
        width = ONE_HOT_VECTOR_COUNT if kind.is_one_hot else len(moves[min(stop, len(moves)) - 1])
        lane_count += LANES * (1 if kind.sign < 0 else width)  # removals only copy the base's columns
        if lane_count >= max_lanes or stop >= len(moves):
            yield moves[start:stop]
            start = stop
            lane_count = 0


def assign_lanes(moves: Sequence[Move]) -> LaneLayout:
    """Assign a lane to each column of `moves`, which must be sorted by length."""
    padded_moves = [*moves, *[moves[-1]] * (-len(moves) % LANES)]
    groups = [padded_moves[start : start + LANES] for start in range(0, len(padded_moves), LANES)]
    vectors = [vector for group in groups for vector in zip_longest(*group, fillvalue=-1)]
    columns = np.array(vectors).ravel()
    group_offsets = np.cumsum([0, *(LANES * len(group[-1]) for group in groups)])
    return LaneLayout(np.maximum(columns, 0), columns >= 0, group_offsets)


def decode_one_hot(values: np.ndarray) -> np.ndarray | None:
    """Return the 1-based index of the 1 in each row of `values`, or 0 for a row of zeros.

    Return None if `values` is not one-hot.
    """
    if ((values != 0) & (values != 1)).any() or values.sum(axis=1).max() > 1:
        return None
    column_count = values.shape[1]
    return (values @ np.arange(1.0, column_count + 1)).astype(np.min_scalar_type(column_count))


def build_one_hot_lanes(moves: Sequence[Move], codes: np.ndarray, column_weights: np.ndarray) -> np.ndarray:
    """Return the values [row, lane] for `codes` [move, row]: each lane group's codes, then their weights."""
    move_indices = np.minimum(np.arange(len(moves) + -len(moves) % LANES), len(moves) - 1)
    code_weights = np.zeros((len(moves), 1 + len(moves[-1])))
    for move_weights, move in zip(code_weights, moves, strict=True):
        move_weights[1 : 1 + len(move)] = column_weights[list(move)]
    lane_values = make_aligned_array((codes.shape[1], ONE_HOT_VECTOR_COUNT * len(move_indices)))
    _fill_one_hot_lanes(codes[move_indices].astype(np.int32), code_weights[move_indices], lane_values)
    return lane_values


@kernel
def _fill_one_hot_lanes(codes: np.ndarray, code_weights: np.ndarray, lane_values: np.ndarray) -> None:
    for row in range(len(lane_values)):
        for move in range(len(codes)):
            lane = move + move // LANES * LANES
            code = codes[move, row]
            weight = code_weights[move, code]
            lane_values[row, lane] = code
            lane_values[row, lane + LANES] = weight
