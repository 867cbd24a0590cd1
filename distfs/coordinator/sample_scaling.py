"""Running a task on samples of increasing size, up to the largest within a time limit."""

from collections.abc import Callable, Sequence

from distfs.coordinator.deadline import Deadline
from distfs.execution.throughput import extrapolate_seconds

MAX_GROWTH_FACTOR = 4.5  # sample sizes double, so at most one is skipped
MIN_RUN_SECONDS = 1e-6  # added to a measured duration, to keep it positive
MIN_COLD_RUN_SECONDS = 1e-3
COLD_RUNS_PER_LIMIT = 50  # a run that may have compiled counts as at most 1/50 of the time limit


class SampleTimings:
    """The measured durations of one task on a subset of `sample_sizes`."""

    def __init__(self, sample_sizes: Sequence[int]) -> None:
        self._sample_sizes = sample_sizes
        self._seconds_by_size: dict[int, float] = {}

    def record_run(self, row_count: int, seconds: float) -> None:
        self._seconds_by_size[row_count] = seconds

    def list_affordable_sizes(self, time_limit: float) -> list[int]:
        """Return the sizes above the largest measured one, whose estimated duration is below `time_limit`."""
        max_measured_size = max(self._seconds_by_size)
        return [
            size
            for size in self._sample_sizes
            if size > max_measured_size and extrapolate_seconds(self._seconds_by_size, size) < time_limit
        ]


def run_on_largest_sample[T](
    task: Callable[[int | None], T],
    sample_sizes: Sequence[int],
    deadline: Deadline | None,
    time_limit: float,
    is_compiled: bool = False,
) -> tuple[T, int]:
    """Run `task` on increasing `sample_sizes` within `time_limit`. Return the last result and row count.

    `task` takes a sample size, or None for all rows. Without a `deadline`, it runs once, on all rows.
    """
    if not deadline:
        return task(None), sample_sizes[-1]
    row_count = sample_sizes[0]
    timings = SampleTimings(sample_sizes)
    reserved_seconds = deadline.get_remaining_seconds() - time_limit
    may_compile = not is_compiled and len(sample_sizes) > 1
    while True:
        initial_remaining_seconds = deadline.get_remaining_seconds()
        result = task(row_count if row_count < sample_sizes[-1] else None)
        remaining_seconds = deadline.get_remaining_seconds()
        duration = initial_remaining_seconds - remaining_seconds
        if may_compile:
            capped_duration = min(duration, max(time_limit, 0) / COLD_RUNS_PER_LIMIT)
            timings.record_run(row_count, capped_duration + MIN_COLD_RUN_SECONDS)
            deadline.extend_deadline(duration)
            reserved_seconds -= duration
            may_compile = False
        else:
            timings.record_run(row_count, duration + MIN_RUN_SECONDS)
        feasible_sizes = timings.list_affordable_sizes(remaining_seconds - reserved_seconds)
        next_sizes = [size for size in feasible_sizes if size < MAX_GROWTH_FACTOR * row_count]
        if not next_sizes:
            return result, row_count
        row_count = next_sizes[-1]
