"""The remaining time of a run with a time limit."""

from collections.abc import Callable
from time import monotonic

from distfs.execution.checkpoint_store import CheckpointStore

SHUTDOWN_SHARE = 0.015  # of the budget


class Deadline:
    """Expires `budget` seconds after `started_at`, less a reserve for shutdown.

    A journal replays the values of `get_remaining_seconds` in order. Adding or removing a call therefore
    changes how a stored run resumes.
    """

    def __init__(self, budget: float, started_at: float, checkpoint_store: CheckpointStore) -> None:
        self.budget = budget
        self._allowed_seconds = budget * (1 - SHUTDOWN_SHARE)
        self._started_at = started_at
        self._checkpoint_store = checkpoint_store

    def get_remaining_seconds(self) -> float:
        return self._allowed_seconds - self._checkpoint_store.resolve_elapsed_seconds(
            monotonic() - self._started_at
        )

    def extend_deadline(self, compile_seconds: float) -> None:
        """Extend the deadline by at most `compile_seconds`, until 50% of `budget` remains."""
        deficit_seconds = max(0.0, self.budget / 2 - self.get_remaining_seconds())
        self._allowed_seconds += min(compile_seconds, deficit_seconds)

    def run_warm_up(self, function: Callable[[], object]) -> None:
        """Call `function`, which may compile kernels, and treat its duration as compile time."""
        initial_remaining_seconds = self.get_remaining_seconds()
        function()
        self.extend_deadline(initial_remaining_seconds - self.get_remaining_seconds())
