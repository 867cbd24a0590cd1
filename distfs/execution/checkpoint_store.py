"""The interface through which a run saves its progress, and restores that of earlier attempts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from distfs.events import BatchTimed
from distfs.execution.tasks import Task
from distfs.execution.tiles import Tile


class CompletedTile(NamedTuple):
    tile: Tile
    aggregates: np.ndarray
    seconds: float


class CheckpointStore:
    """The base class stores nothing. A journal stores everything that a run's decisions depend on."""

    def begin_batch(self, batch: Task, part_count: int, /) -> Iterable[CompletedTile]:
        """Make `batch` the current batch, and return its stored tiles, which may overlap."""
        return ()

    def store_tile(self, completed: CompletedTile, /) -> None:
        """Store the tile `completed` of the current batch."""

    def resolve_timing(self, measured_timing: BatchTimed, /) -> BatchTimed:
        """Return the current batch's timing from the first attempt that scored it."""
        return measured_timing

    def resolve_elapsed_seconds(self, attempt_seconds: float, /) -> float:
        """Return the elapsed seconds of all attempts, given the current attempt's `attempt_seconds`."""
        return attempt_seconds
