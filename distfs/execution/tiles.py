"""Splitting a batch into tiles of moves by parts, each sized from the throughput of earlier tiles."""

from collections import deque
from itertools import groupby
from math import ceil
from typing import NamedTuple

import numpy as np

MIN_TILE_SECONDS = 0.05  # Dask's overhead is milliseconds per task
MAX_TILE_SECONDS = 1.0  # a longer task delays progress reports
MIN_IDLE_TILE_SECONDS = 0.004  # for a worker that would otherwise be idle


class Tile(NamedTuple):
    moves: range
    parts: range

    @property
    def cells(self) -> int:
        return len(self.moves) * len(self.parts)

    @property
    def index(self) -> tuple[slice, slice]:  # type: ignore[override]
        return slice(self.moves.start, self.moves.stop), slice(self.parts.start, self.parts.stop)


def cover_with_tiles(mask: np.ndarray) -> list[Tile]:
    """Return tiles that contain exactly the cells [move, part] where `mask` is true."""
    if mask.all():
        return [Tile(*map(range, mask.shape))]
    tiles = []
    for _, move_group in groupby(range(len(mask)), key=lambda move: mask[move].tobytes()):
        moves = list(move_group)
        edges = np.flatnonzero(np.diff(mask[moves[0]], prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            tiles.append(Tile(range(moves[0], moves[-1] + 1), range(start, stop)))
    return tiles


class TileSplitter:
    """Splits `regions` into tiles, which shrink towards the end so that the workers finish together."""

    def __init__(self, regions: list[Tile], keep_moves_together: bool) -> None:
        self._regions = deque(regions)
        self._keep_moves_together = keep_moves_together
        self._total_cell_count = sum(region.cells for region in regions)
        self.remaining_cell_count = self._total_cell_count

    def take_tile(self, seconds_per_cell: float | None, slot_count: int) -> Tile:
        """Remove and return the next tile. `seconds_per_cell` is None until it has been measured."""
        cell_count = self._choose_cell_count(seconds_per_cell, slot_count) if seconds_per_cell else 1
        moves, parts = self._regions.popleft()
        if self._keep_moves_together:
            cell_count = max(cell_count, min(len(moves), ceil(self._total_cell_count / (2 * slot_count))))
            tiles = [Tile(moves, parts) for parts, moves in _split_rectangle(parts, moves, cell_count)]
        else:
            tiles = [Tile(moves, parts) for moves, parts in _split_rectangle(moves, parts, cell_count)]
        self._regions.extendleft(tile for tile in reversed(tiles[1:]) if tile.cells)
        self.remaining_cell_count -= tiles[0].cells
        return tiles[0]

    def _choose_cell_count(self, seconds_per_cell: float, slot_count: int) -> int:
        remaining_seconds = self.remaining_cell_count * seconds_per_cell
        seconds_per_slot = max(MIN_IDLE_TILE_SECONDS, self._total_cell_count * seconds_per_cell / slot_count)
        tapered_seconds = max(MIN_TILE_SECONDS, remaining_seconds / (2 * slot_count - 1))
        tile_seconds = min(MAX_TILE_SECONDS, seconds_per_slot, tapered_seconds)
        return ceil(self.remaining_cell_count / max(1, round(remaining_seconds / tile_seconds)))


def _split_rectangle(rows: range, columns: range, cell_count: int) -> list[tuple[range, range]]:
    """Return a rectangle of about `cell_count` cells, in full rows if possible, and then the remainder."""
    if cell_count >= len(columns):
        row_count = round(cell_count / len(columns))
        return [(rows[:row_count], columns), (rows[row_count:], columns)]
    return [(rows[:1], columns[:cell_count]), (rows[:1], columns[cell_count:]), (rows[1:], columns)]
