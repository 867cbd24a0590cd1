"""The executor interface, and the executor that runs tasks in the calling thread."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator

from distfs.execution.task_runner import TaskResult, TaskRunner
from distfs.execution.tasks import Task
from distfs.protocol import Move, Subset

# From a function that estimates a subset's score, to the base and moves of the current and future batches.
type BatchPrediction = Callable[[Callable[[Subset], float]], Iterator[tuple[Subset, list[Move]]]]


class Executor(ABC):
    round_trip_seconds = 0.0  # seconds; a shorter batch runs faster in the coordinator than on a worker
    looks_ahead = False  # whether the executor uses `set_batch_prediction`

    def __init__(self, task_runner: TaskRunner) -> None:
        self.task_runner = task_runner

    @property
    @abstractmethod
    def slots(self) -> int:
        """The number of tasks that can run concurrently."""

    @property
    @abstractmethod
    def has_capacity(self) -> bool:
        """Whether another task should be submitted before collecting."""

    @abstractmethod
    def submit(self, label: Hashable, task: Task) -> None:
        """Schedule `task`. `collect_results` returns its result with `label`."""

    @abstractmethod
    def collect_results(self) -> list[tuple[Hashable, TaskResult]]:
        """Wait with a short timeout, and return the label and result of each completed task."""

    def set_batch_prediction(self, predict_batches: BatchPrediction, max_score: float | None) -> None:  # noqa: B027
        """Set the source of speculative tasks. `max_score` is the upper bound of a fold's score, if any."""

    def submit_speculative(self, label: Hashable, task: Task) -> None:
        """Submit a speculative `task`, which may be dropped at its first failure."""
        self.submit(label, task)

    def pop_dropped_labels(self) -> list[Hashable]:
        """Return the labels of the speculative tasks that were dropped since the last call."""
        return []


class ExecutorProxy(Executor):
    """Forwards tasks to `inner`, and has the same capacity."""

    def __init__(self, inner: Executor, task_runner: TaskRunner) -> None:
        super().__init__(task_runner)
        self._inner = inner
        self.round_trip_seconds = inner.round_trip_seconds

    @property
    def slots(self) -> int:
        return self._inner.slots

    @property
    def has_capacity(self) -> bool:
        return self._inner.has_capacity


class InlineExecutor(Executor):
    """Runs each task in the calling thread."""

    slots = 1

    def __init__(self, task_runner: TaskRunner) -> None:
        super().__init__(task_runner)
        self._completed: list[tuple[Hashable, TaskResult]] = []

    @property
    def has_capacity(self) -> bool:
        return not self._completed

    def submit(self, label: Hashable, task: Task) -> None:
        self._completed.append((label, self.task_runner.run(task, "inline")))

    def collect_results(self) -> list[tuple[Hashable, TaskResult]]:
        task_results = self._completed
        self._completed = []
        return task_results
