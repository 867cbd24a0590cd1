"""Executing a plan partially or completely, and counting the cells that were scored."""

from contextlib import suppress

from sklearn.neighbors import KNeighborsClassifier

from distfs import FeatureSelector
from distfs.events import TileFinished
from distfs.execution.executor import InlineExecutor
from tests.plans import plan_selector
from tests.tables import make_classification


def create_plan(table=None, estimator=None, **settings):
    X, y = table or make_classification()
    selector = FeatureSelector(KNeighborsClassifier() if estimator is None else estimator, **settings)
    return plan_selector(selector, X, y, [f"x{column}" for column in range(X.shape[1])])


class CountingExecutor(InlineExecutor):
    """Counts the submitted cells. `slots` affects only how batches are split into tiles."""

    def __init__(self, plan, slots=1):
        super().__init__(plan.task_runner)
        self.submitted_cell_count = 0
        self.slots = slots

    def submit(self, label, task):
        self.submitted_cell_count += len(task.moves) * len(task.parts)
        super().submit(label, task)


def stop_after(max_tile_count):
    """Return a listener that raises KeyboardInterrupt once `max_tile_count` tiles have finished."""
    finished_count = 0

    def count_tile(event):
        nonlocal finished_count
        if isinstance(event, TileFinished):
            finished_count += 1
            if finished_count == max_tile_count:
                raise KeyboardInterrupt

    return count_tile


def run_attempt(run, plan, max_tile_count=None, slots=1, listeners=()):
    """Return the result, or None if interrupted at `max_tile_count`, and the number of scored cells."""
    executor = CountingExecutor(plan, slots)
    result = None
    with suppress(KeyboardInterrupt):
        result = run.execute(plan, executor, [*listeners, stop_after(max_tile_count)])
    return result, executor.submitted_cell_count


def run_uninterrupted(plan):
    """Return the result of `plan` without a run directory, and the number of scored cells."""
    executor = CountingExecutor(plan)
    return plan.execute(executor), executor.submitted_cell_count


def get_trace(result):
    """Return the batches, steps and stop reason of `result`, for exact comparison."""
    batches = [(batch.base, batch.moves, batch.n_rows, batch.scores.tolist()) for _, batch in result.batches]
    steps = [(step.columns, step.fold_scores.tolist()) for _, step in result.steps]
    return batches, steps, result.stop_reason
