"""Estimating a search's remaining time from its throughput and its forecast of evaluations."""

import warnings
from time import monotonic

from distfs.events import (
    BatchStarted,
    Estimated,
    Event,
    FilterStarted,
    Finished,
    Forecast,
    Listener,
    TileFinished,
)
from distfs.execution.throughput import ThroughputEstimator

ESTIMATE_INTERVAL_SECONDS = 2.0  # the minimum seconds between estimates
LONG_RUN_SECONDS = 3600
PREVIOUS_WEIGHT = 0.7
LATEST_WEIGHT = 0.3
MAX_ESTIMATE_RATIO = 4  # to the latest measurement, so that a stall such as compilation is discarded quickly
EVALUATION = "evaluation"  # the only kind of work


def format_duration(seconds: float) -> str:
    """Return `seconds` in the largest unit in which the value is at least 2."""
    for unit, unit_seconds in [("days", 86400), ("hours", 3600), ("minutes", 60)]:
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:,.0f} {unit}"
    return f"{seconds:.0f} s"


def _smooth_seconds(previous_seconds: float, latest_seconds: float) -> float:
    """Return the exponential moving average, capped at `MAX_ESTIMATE_RATIO` times `latest_seconds`."""
    if not previous_seconds:
        return latest_seconds
    average_seconds = PREVIOUS_WEIGHT * previous_seconds + LATEST_WEIGHT * latest_seconds
    return min(average_seconds, MAX_ESTIMATE_RATIO * latest_seconds)


class RemainingTimeEstimator:
    """A listener for a run without a time limit. It emits `Estimated`, and warns once about a long run."""

    def __init__(self, emit: Listener) -> None:
        self._emit = emit
        self._has_warned = False
        self._throughput = ThroughputEstimator[str](_smooth_seconds)
        self._interval_start: float | None = None
        self._interval_evaluations = 0.0
        self._batch_evaluations = 0.0
        self._remaining_evaluations = 0.0

    def __call__(self, event: Event) -> None:
        match event:
            case Forecast():
                self._remaining_evaluations = event.evaluations
            case BatchStarted():
                self._batch_evaluations = len(event.moves) * event.share
            case FilterStarted():
                self._batch_evaluations = 0
            case Finished():
                self._remaining_evaluations = 0
            case TileFinished() if self._remaining_evaluations > 0 and self._batch_evaluations:
                self._record_progress(self._batch_evaluations * event.share)

    def _record_progress(self, evaluation_count: float) -> None:
        now = monotonic()
        self._remaining_evaluations -= evaluation_count
        if self._interval_start is None:  # the first task includes start-up and compilation
            self._interval_start = now
            return
        self._interval_evaluations += evaluation_count
        if now - self._interval_start >= ESTIMATE_INTERVAL_SECONDS:
            latest_seconds = (now - self._interval_start) / self._interval_evaluations
            self._interval_start = now
            self._interval_evaluations = 0.0
            self._update_estimate(latest_seconds)

    def _update_estimate(self, latest_seconds: float) -> None:
        """Emit a new estimate, given the last interval's `latest_seconds` per evaluation."""
        previous_seconds = self._throughput.seconds_per_unit.get(EVALUATION, 0.0)
        self._throughput.record_work(EVALUATION, latest_seconds)
        remaining_seconds = self._throughput.estimate_seconds(
            EVALUATION, max(0.0, self._remaining_evaluations)
        )
        self._emit(Estimated(remaining_seconds))
        is_long_run = self._remaining_evaluations * min(latest_seconds, previous_seconds) > LONG_RUN_SECONDS
        if is_long_run and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"At the current throughput, the search needs about {format_duration(remaining_seconds)}. "
                "Set a time limit (max_time) to shorten it.",
                stacklevel=2,
            )
