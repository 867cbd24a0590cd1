"""The timeout of a fit, and durations in Dask's configuration."""

from collections.abc import Hashable

import dask
from dask.utils import parse_timedelta

TIMEOUT_MULTIPLIER = 100  # of the slowest completed fit
MIN_TIMEOUT_SECONDS = 10 * 60
INITIAL_TIMEOUT_SECONDS = 6 * 60 * 60  # until a fit has completed, there is no reference duration
WARNING_FRACTION = 0.1  # of the timeout


def get_duration_setting(name: str, default: str | None) -> float:
    """Return Dask's setting `distfs.<name>` in seconds. A file or an environment variable can set it."""
    return parse_timedelta(dask.config.get(f"distfs.{name}", default) or 0)


class TimeoutPolicy:
    """Derives timeouts from `distfs.fit-limit`, or else from the slowest completed fit."""

    def __init__(self) -> None:
        self._configured_timeout = get_duration_setting("fit-limit", None)
        # By task kind, since a duration on a sample does not predict the duration on more rows.
        self._max_seconds_per_cell: dict[Hashable, float] = {}

    def record_duration(self, task_kind: Hashable, seconds_per_cell: float) -> None:
        previous_maximum = self._max_seconds_per_cell.get(task_kind, 0)
        self._max_seconds_per_cell[task_kind] = max(seconds_per_cell, previous_maximum)

    def get_timeout(self, task_kind: Hashable, cell_count: int = 1) -> float:
        """Return the timeout in seconds of a task of `task_kind` with `cell_count` fits."""
        seconds_per_cell = self._max_seconds_per_cell.get(task_kind)
        if self._configured_timeout:
            if cell_count == 1 or seconds_per_cell is None:
                return self._configured_timeout
            return self._configured_timeout + cell_count * seconds_per_cell
        if seconds_per_cell is None:
            return INITIAL_TIMEOUT_SECONDS
        return max(MIN_TIMEOUT_SECONDS, TIMEOUT_MULTIPLIER * cell_count * seconds_per_cell)
