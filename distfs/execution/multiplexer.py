"""Running several searches concurrently on one executor.

Each has a thread, but they are scheduled cooperatively: one runs until it waits for results. So the executor,
the journal and the listeners need no locks, and no search occupies a worker's slot.
"""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from functools import partial
from threading import Semaphore
from typing import Any, cast

from distfs.execution.executor import Executor
from distfs.execution.task_runner import TaskResult
from distfs.execution.tasks import Task
from distfs.execution.threads import run_in_background


class SearchCancelledError(BaseException):
    """Another of the searches has failed, or the run was interrupted."""


class MultiplexedExecutor(Executor):
    """Runs `search` in a thread, and forwards its tasks to `shared_executor`."""

    def __init__(self, shared_executor: Executor, search: Callable[[Executor], Any]) -> None:
        super().__init__(shared_executor.task_runner)
        self._shared_executor = shared_executor
        self._resume_signal = Semaphore(0)
        self._pause_signal = Semaphore(0)
        self._is_cancelled = False
        self.round_trip_seconds = shared_executor.round_trip_seconds
        self.pending_results: list[tuple[Hashable, TaskResult]] = []
        self.is_waiting_for_capacity = True
        self.future: Future[Any] = run_in_background(partial(self._run_search, search))
        self.future.add_done_callback(lambda future: self._pause_signal.release())

    @property
    def slots(self) -> int:
        return self._shared_executor.slots

    @property
    def has_capacity(self) -> bool:
        self.is_waiting_for_capacity = not self._shared_executor.has_capacity
        return not self.is_waiting_for_capacity

    def submit(self, label: Hashable, task: Task) -> None:
        self._shared_executor.submit((self, label), task)

    def collect_results(self) -> list[tuple[Hashable, TaskResult]]:
        self._pause_signal.release()
        self._wait_until_resumed()
        results = self.pending_results
        self.pending_results = []
        return results

    def resume_search(self) -> None:
        """Run the search's thread, and block until it waits for results or returns."""
        self._resume_signal.release()
        self._pause_signal.acquire()

    def cancel_search(self) -> None:
        """Raise `SearchCancelledError` in the search's thread, unless it has returned."""
        self._is_cancelled = True
        self._resume_signal.release()

    def _wait_until_resumed(self) -> None:
        self._resume_signal.acquire()
        if self._is_cancelled:
            raise SearchCancelledError

    def _run_search(self, search: Callable[[Executor], Any]) -> Any:
        self._wait_until_resumed()
        return search(self)


def run_concurrently[T](
    executor: Executor, searches: Sequence[Callable[[Executor], T]], on_idle: Callable[[], object]
) -> list[T]:
    """Return the result of each of `searches`. The first exception cancels the others."""
    channels = [MultiplexedExecutor(executor, search) for search in searches]
    active_channels = deque(channels)
    try:
        while True:
            for channel in list(active_channels):
                if channel.pending_results or (channel.is_waiting_for_capacity and executor.has_capacity):
                    active_channels.remove(channel)
                    channel.resume_search()
                    if channel.future.done():
                        channel.future.result()  # raises the search's exception, if any
                    else:
                        active_channels.append(channel)
            if not active_channels:
                return [channel.future.result() for channel in channels]
            task_results = executor.collect_results()
            for routed_label, result in task_results:
                channel, label = cast(tuple[MultiplexedExecutor, Hashable], routed_label)
                channel.pending_results.append((label, result))
            if not task_results:
                on_idle()
    finally:
        for channel in channels:
            channel.cancel_search()
