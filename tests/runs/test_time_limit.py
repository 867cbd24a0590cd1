"""Resuming a run with a time limit, under a fake clock that advances only when a task runs."""

from contextlib import suppress
from typing import NamedTuple

import pytest

from distfs.events import BatchStarted
from distfs.result import Result
from distfs.runs import RunDirectory
from tests.runs.attempts import CountingExecutor, create_plan, get_trace, stop_after
from tests.tables import make_classification

MAX_TIME = 30
ROW_COUNT = 2000
SECONDS_BETWEEN_ATTEMPTS = 5000  # which must not count against the time limit


class FakeClock:
    now = 1000.0


class TimedExecutor(CountingExecutor):
    """Advances `clock` by `cell_seconds` for each cell on all rows, and quadratically less on a sample."""

    def __init__(self, plan, clock, cell_seconds):
        super().__init__(plan)
        self._clock = clock
        self._cell_seconds = cell_seconds
        self._task_seconds = 0.0

    def submit(self, label, task):
        row_fraction = (task.problem_slice.rows or ROW_COUNT) / ROW_COUNT
        self._task_seconds = self._cell_seconds * len(task.moves) * len(task.parts) * row_fraction**2
        self._clock.now += self._task_seconds
        super().submit(label, task)

    def collect_results(self):
        return [
            (label, result._replace(seconds=self._task_seconds))
            for label, result in super().collect_results()
        ]


class Attempt(NamedTuple):
    result: Result | None
    batches: list[BatchStarted]
    seconds: float


def run_timed_attempt(clock, run, plan, cell_seconds, max_tile_count=None):
    result = None
    events = []
    clock.now += SECONDS_BETWEEN_ATTEMPTS
    started_at = clock.now
    executor = TimedExecutor(plan, clock, cell_seconds)
    with suppress(KeyboardInterrupt):
        result = run.execute(plan, executor, [events.append, stop_after(max_tile_count)], started_at)
    batches = [event for event in events if isinstance(event, BatchStarted)]
    return Attempt(result, batches, clock.now - started_at)


@pytest.fixture
def clock(monkeypatch):
    fake_clock = FakeClock()
    for module in ("coordinator.deadline", "runs.journal"):
        monkeypatch.setattr(f"distfs.{module}.monotonic", lambda: fake_clock.now)
    return fake_clock


@pytest.fixture
def plan():
    table = make_classification(ROW_COUNT, 20)
    return create_plan(table, search="sfs", n_features_to_select=5, max_time=MAX_TIME)


def test_resume_replays_decisions_then_uses_the_remaining_time(clock, plan, url):
    run = RunDirectory.open_or_create(url, plan, ROW_COUNT)
    interrupted_attempt = run_timed_attempt(clock, run, plan, cell_seconds=0.1, max_tile_count=16)
    resumed_attempt = run_timed_attempt(clock, run, plan, cell_seconds=0.15)  # on a slower machine
    assert interrupted_attempt.result is None
    assert MAX_TIME / 10 < interrupted_attempt.seconds < MAX_TIME * 3 / 4
    assert resumed_attempt.batches[: len(interrupted_attempt.batches)] == interrupted_attempt.batches
    assert resumed_attempt.result.screened
    assert len(resumed_attempt.result.selected.columns) == 5
    assert MAX_TIME * 3 / 4 < interrupted_attempt.seconds + resumed_attempt.seconds <= MAX_TIME
    replayed_attempt = run_timed_attempt(clock, run, plan, cell_seconds=7)
    assert get_trace(replayed_attempt.result) == get_trace(resumed_attempt.result)
    assert replayed_attempt.batches == resumed_attempt.batches
    assert replayed_attempt.seconds == 0


def test_time_in_an_unfinished_batch_counts_against_max_time(clock, plan, tmp_path):
    run = RunDirectory.open_or_create(tmp_path, plan, ROW_COUNT)
    result = None
    total_seconds = 0
    while not result:
        result, _, seconds = run_timed_attempt(clock, run, plan, cell_seconds=0.1, max_tile_count=2)
        total_seconds += seconds
    assert MAX_TIME * 3 / 4 < total_seconds <= MAX_TIME


def test_replay_prefers_the_finished_of_two_overlapping_attempts(clock, plan, tmp_path):
    finished_run = RunDirectory.open_or_create(tmp_path / "finished", plan, ROW_COUNT)
    interrupted_run = RunDirectory.open_or_create(tmp_path / "interrupted", plan, ROW_COUNT)
    finished_attempt = run_timed_attempt(clock, finished_run, plan, cell_seconds=0.001)
    interrupted_attempt = run_timed_attempt(clock, interrupted_run, plan, cell_seconds=0.1, max_tile_count=16)
    assert interrupted_attempt.seconds > finished_attempt.seconds
    for log_path in (tmp_path / "interrupted/journal").iterdir():
        log_path.rename(tmp_path / "finished/journal" / log_path.name)
    replayed_attempt = run_timed_attempt(clock, finished_run, plan, cell_seconds=1)
    assert get_trace(replayed_attempt.result) == get_trace(finished_attempt.result)
    assert replayed_attempt.seconds == 0


def test_run_with_a_truncated_journal_ends_within_max_time(clock, plan, tmp_path):
    run = RunDirectory.open_or_create(tmp_path, plan, ROW_COUNT)
    run_timed_attempt(clock, run, plan, cell_seconds=0.1)
    [log_path] = (tmp_path / "journal").iterdir()
    content = log_path.read_bytes()
    durations = []
    for length in range(1, len(content), len(content) // 6):
        for path in log_path.parent.iterdir():
            path.unlink()
        log_path.write_bytes(content[:length])
        attempt = run_timed_attempt(clock, run, plan, cell_seconds=0.1)
        assert len(attempt.result.selected.columns) == 5
        durations.append(attempt.seconds)
    assert MAX_TIME >= durations[0] > durations[3] > durations[-1]
