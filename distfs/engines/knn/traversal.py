"""A depth-first, nearest-child-first traversal of the base subset's tree, for all candidates of a step.

Eight adjacent queries traverse the tree together, one per *slot*, so they read the same rows while those are
in the CPU cache. A query's *radius* is the key at or above which a row is a neighbour under no candidate. A
candidate is *active* in a node unless the node's box is farther than its current k-th neighbour.
"""

from typing import Any, NamedTuple

import numpy as np

from distfs.engines.kernels.jit import inline
from distfs.engines.kernels.simd import (
    LANES,
    Vec,
    count_trailing_zeros,
    load,
    make_aligned_array,
    maximum,
    minimum,
    pack_mask,
    reduce_min,
    splat,
    store,
    where,
)
from distfs.engines.knn.distance_bounds import Step, add_base_column, make_zero_bound
from distfs.engines.knn.kd_tree import FANOUT, LEAF_SIZE, Tree
from distfs.engines.knn.packed_keys import SENTINEL_KEY, KnnParameters, pack_key
from distfs.engines.knn.top_k import BLOCK_SIZE

MAX_DEPTH = 12  # sufficient for 10**12 rows
QUEUE_CAPACITY = LEAF_SIZE + BLOCK_SIZE  # rows are queued until they fill a block
LANE_INDICES = np.arange(LANES)

type Record = Any  # a structured scalar; its fields are at constant offsets, so they need no registers
STACK_FRAME_DTYPE = np.dtype(  # the children of one node on the path from the root
    [
        ("lower_bounds", np.float64, (FANOUT, LANES)),  # [child, slot]
        ("max_terms", np.float64, (FANOUT, LANES)),
        ("keys", np.int64, (FANOUT, LANES)),  # of the lower bounds
        ("unvisited_keys", np.int64, FANOUT),  # each child's minimum key, or SENTINEL_KEY once visited
        ("active_masks", np.int64, LANES),  # [slot]: one bit per active candidate or lane group
    ]
)


class Scratch(NamedTuple):
    """The working memory of a traversal."""

    stack: np.ndarray  # [depth]
    queues: np.ndarray  # [slot]
    top_keys: np.ndarray  # the concatenated top-k lists, one per vector of lanes
    query_values: np.ndarray  # [base column, slot]
    column_weights: np.ndarray  # [base column, slot]
    targets: np.ndarray  # [k, lane]
    vote_weights: np.ndarray  # [k, lane]


def allocate_scratch(
    queue_dtype: np.dtype, list_count: int, column_count: int, params: KnnParameters
) -> Scratch:
    return Scratch(
        stack=make_aligned_array((MAX_DEPTH,), STACK_FRAME_DTYPE),
        queues=make_aligned_array((LANES,), queue_dtype),
        top_keys=make_aligned_array((list_count * params.list_size,), np.int64),
        query_values=make_aligned_array((column_count, LANES)),
        column_weights=make_aligned_array((column_count, LANES)),
        targets=make_aligned_array((params.k, LANES)),
        vote_weights=np.ones((params.k, LANES)),
    )


@inline
def replace_lane(vector: Vec, lane: Any, value: int) -> Vec:
    """Return a copy of `vector` with `value` in `lane`."""
    return where(load(LANE_INDICES, 0) == lane, value, vector)


@inline
def get_weight_row(position: int, step: Step, params: KnnParameters) -> int:
    """Return the row index into the weights of `step` for the query at `position`."""
    return step.ranks[position] if params.is_leave_one_out else 0


@inline
def start_traversal(
    positions: np.ndarray, active_count: int, tree: Tree, step: Step, params: KnnParameters, scratch: Scratch
) -> Vec:
    """Initialise `scratch` for the queries at up to eight `positions`, and return their radii."""
    for slot, position in enumerate(positions):
        for column in range(len(scratch.query_values)):
            scratch.query_values[column, slot] = tree.points[position, column]
            weight_row = get_weight_row(position, step, params)
            scratch.column_weights[column, slot] = step.base_weights[weight_row, column]
    for offset in range(0, len(scratch.top_keys), LANES):
        store(scratch.top_keys, offset, splat(SENTINEL_KEY))
    store(scratch.stack[0].active_masks, 0, splat((1 << active_count) - 1))
    radii = where(load(LANE_INDICES, 0) < len(positions), splat(SENTINEL_KEY), 0)
    compute_child_bounds(scratch.stack[0], 0, radii, tree, step, params, scratch)
    return radii


@inline
def compute_child_bounds(
    frame: Record, node: int, radii: Vec, tree: Tree, step: Step, params: KnnParameters, scratch: Scratch
) -> None:
    """Write to `frame` the lower bounds on the distances from the queries to each child of `node`."""
    first_child = FANOUT * node + 1
    unvisited_keys = splat(SENTINEL_KEY)
    for child in range(min(FANOUT, len(tree.min_ranks) - first_child)):
        child_node = np.uint64(first_child + child)
        bound = make_zero_bound()
        for column in range(len(scratch.query_values)):
            values = load(scratch.query_values, (column, 0))
            clipped_values = minimum(
                maximum(values, tree.boxes.low[child_node, column]), tree.boxes.high[child_node, column]
            )
            weights = load(scratch.column_weights, (column, 0))
            bound = add_base_column(bound, column, clipped_values - values, weights, step, params)
        keys = pack_key(bound[0], tree.min_ranks[child_node], params)
        keys = where(keys < radii, keys, SENTINEL_KEY)
        store(frame.lower_bounds, (child, 0), bound[0])
        store(frame.max_terms, (child, 0), bound[1])
        store(frame.keys, (child, 0), keys)
        unvisited_keys = replace_lane(unvisited_keys, child, reduce_min(keys))
    store(frame.unvisited_keys, 0, unvisited_keys)


@inline
def pop_nearest_child(stack: np.ndarray, depth: int, parent: int, radii: Vec) -> tuple[int, int, int]:
    """Return the depth, parent and index of the next child within `radii`. Depth -1 means none."""
    while depth >= 0:
        frame = stack[np.uint64(depth)]
        unvisited_keys = load(frame.unvisited_keys, 0)
        min_key = reduce_min(unvisited_keys)
        if pack_mask(radii > min_key):
            child = count_trailing_zeros(pack_mask(unvisited_keys == min_key))
            store(frame.unvisited_keys, 0, replace_lane(unvisited_keys, child, SENTINEL_KEY))
            return depth, parent, child
        depth -= 1
        parent = (parent - 1) // FANOUT
    return depth, parent, 0
