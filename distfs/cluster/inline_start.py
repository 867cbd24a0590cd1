"""Running a run's first tasks in this process, since a short run ends before worker processes can start."""

import io
import pickle
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from functools import partial
from math import inf
from time import monotonic
from typing import Any, NamedTuple

from distfs.cluster.evaluation import count_cells, run_evaluation
from distfs.cluster.timeouts import get_duration_setting
from distfs.execution.executor import BatchPrediction, Executor
from distfs.execution.task_runner import TaskResult, TaskRunner
from distfs.execution.tasks import Task
from distfs.execution.threads import run_in_background

DEFAULT_TIME_LIMIT = "3s"  # about the start-up time of a local cluster of processes
POLL_SECONDS = 0.4
# The projection assumes that at least one more 5-fold cross-validation follows, so slow fits switch early.
MIN_PROJECTED_FIT_COUNT = 5
# Other code could crash or block the calling process, so it starts on workers, where it can be isolated.
TRUSTED_PACKAGES = frozenset(
    {"builtins", "collections", "copyreg", "functools"}
    | {"distfs", "numpy", "pandas", "scipy", "sklearn", "lightgbm", "xgboost"}
)


def get_inline_time_limit() -> float:
    """Return the setting `distfs.head-start` in seconds. 0 disables the inline start."""
    return get_duration_setting("head-start", DEFAULT_TIME_LIMIT)


def has_user_code(*objects: Any) -> bool:
    """Return whether `objects` refer to a class or function from outside `TRUSTED_PACKAGES`."""
    scanner = _UserCodeScanner(io.BytesIO())
    scanner.dump(objects)
    return scanner.has_user_code


class _UserCodeScanner(pickle.Pickler):
    """Traverses an object graph by pickling it, and detects modules outside `TRUSTED_PACKAGES`."""

    has_user_code = False

    def persistent_id(self, visited_object: Any) -> bool | None:
        module_name = str(getattr(visited_object, "__module__", None) or type(visited_object).__module__)
        if module_name.partition(".")[0] not in TRUSTED_PACKAGES:
            self.has_user_code = True
        return True if self.has_user_code else None  # a persistent ID stops the recursion


class _InlineTask(NamedTuple):
    label: Hashable
    task: Task
    future: Future[TaskResult]


class InlineStartExecutor(Executor):
    """Runs tasks in this process until the projected time exceeds `time_limit`, and then on a cluster.

    An inline task runs in a daemon thread, so listeners and Ctrl-C work during a fit. If it is still running
    at the time limit, its thread is abandoned and the task is resubmitted to the cluster, which applies the
    fit timeout.
    """

    looks_ahead = True  # on behalf of the cluster's executor

    def __init__(
        self, task_runner: TaskRunner, time_limit: float, start_cluster: Callable[[], Executor]
    ) -> None:
        super().__init__(task_runner)
        self._time_limit = time_limit
        self._start_cluster = start_cluster
        self._deadline = inf  # set by the first task, so that replaying a journal does not count
        self._seconds_per_cell: dict[Hashable, float] = {}  # by task kind
        self._inline_task: _InlineTask | None = None
        self._cluster_executor: Executor | None = None
        self._lookahead_arguments: tuple[BatchPrediction, float | None] | None = None

    @property
    def slots(self) -> int:
        return self._cluster_executor.slots if self._cluster_executor else 1

    @property
    def has_capacity(self) -> bool:
        return self._cluster_executor.has_capacity if self._cluster_executor else self._inline_task is None

    def set_batch_prediction(self, predict_batches: BatchPrediction, max_score: float | None) -> None:
        self._lookahead_arguments = (predict_batches, max_score)
        if self._cluster_executor:
            self._cluster_executor.set_batch_prediction(predict_batches, max_score)

    def submit(self, label: Hashable, task: Task) -> None:
        self._deadline = min(self._deadline, monotonic() + self._time_limit)
        if self._cluster_executor:
            self._cluster_executor.submit(label, task)
        elif self._inline_task or self._project_end_time(task) > self._deadline:
            self._switch_to_cluster().submit(label, task)
        else:
            run_task = partial(self.task_runner.run, task, "inline")
            future = run_in_background(partial(run_evaluation, run_task))
            self._inline_task = _InlineTask(label, task, future)

    def collect_results(self) -> list[tuple[Hashable, TaskResult]]:
        if self._cluster_executor:
            return self._cluster_executor.collect_results()
        if self._inline_task is None:
            return []
        label, task, future = self._inline_task
        if wait([future], POLL_SECONDS).done:
            self._inline_task = None
            result = future.result()
            self._seconds_per_cell[task.timing_key] = result.seconds / count_cells(task)
            return [(label, result)]
        if monotonic() > self._deadline:
            self._switch_to_cluster()
        return []

    def _project_end_time(self, task: Task) -> float:
        """Return the earliest time at which the run could end inline, given that `task` is next."""
        cell_count = max(count_cells(task), MIN_PROJECTED_FIT_COUNT)
        return monotonic() + cell_count * self._seconds_per_cell.get(task.timing_key, 0)

    def _switch_to_cluster(self) -> Executor:
        """Start the cluster, resubmit the unfinished inline task to it, and return its executor."""
        executor = self._start_cluster()
        self._cluster_executor = executor
        if self._lookahead_arguments:
            executor.set_batch_prediction(*self._lookahead_arguments)
        if self._inline_task:
            executor.submit(self._inline_task.label, self._inline_task.task)
            self._inline_task = None
        return executor
