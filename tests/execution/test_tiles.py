from itertools import cycle

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from distfs.execution.tiles import Tile, TileSplitter


@settings(derandomize=True, deadline=None, database=None)
@given(
    move_count=st.integers(1, 40),
    part_count=st.integers(1, 40),
    keep_moves_together=st.booleans(),
    slot_count=st.integers(1, 16),
    cell_durations=st.lists(st.none() | st.floats(1e-7, 10), min_size=1, max_size=5),
)
def test_each_cell_is_in_exactly_one_tile(
    move_count, part_count, keep_moves_together, slot_count, cell_durations
):
    splitter = TileSplitter([Tile(range(move_count), range(part_count))], keep_moves_together)
    cell_durations = cycle(cell_durations)
    cover_counts = np.zeros((move_count, part_count))
    while splitter.remaining_cell_count:
        tile = splitter.take_tile(next(cell_durations), slot_count)
        assert tile.cells
        cover_counts[tile.index] += 1
    assert (cover_counts == 1).all()


def test_batch_with_few_moves_has_a_tile_for_every_worker():
    splitter = TileSplitter([Tile(range(2), range(40))], True)
    assert all(splitter.take_tile(0.02, 8).cells <= 80 / 8 for _ in range(8))
