"""Running tasks as Dask futures, and retrying them when workers fail."""

import asyncio
import concurrent.futures
import warnings
from collections.abc import Hashable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count, repeat
from queue import Empty, SimpleQueue
from time import monotonic, time
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from distributed import Client, Future, KilledWorker

from distfs.cluster import worker
from distfs.cluster.evaluation import count_cells
from distfs.cluster.table_plugin import register_table_plugin
from distfs.cluster.timeouts import WARNING_FRACTION, TimeoutPolicy
from distfs.cluster.versions import (
    check_scheduler,
    check_workers,
    get_local_versions,
    run_on_scheduler,
    submit_pickled,
    translate_connection_errors,
    translate_version_error,
)
from distfs.cluster.worker_monitor import WorkerMonitor
from distfs.core.problem import ProblemSlice
from distfs.errors import ClusterError, ClusterWarning
from distfs.execution.executor import Executor
from distfs.execution.lookahead import Lookahead
from distfs.execution.task_runner import TaskResult, TaskRunner
from distfs.execution.tasks import Task
from distfs.execution.threads import run_in_background
from distfs.protocol import Move, Subset, apply_move

POLL_SECONDS = 0.4
ROUND_TRIP_SECONDS = 0.015
SHORT_TASK_SECONDS = 0.25  # longer tasks gain little from a queue, and could wait there while a slot is idle
SHORT_TASKS_PER_SLOT = 2
MAX_RETRIES = 10  # of one task, before the run fails
OPTIONAL_REQUEST_TIMEOUT_SECONDS = 5
MAX_HEARTBEAT_INTERVAL_SECONDS = 5  # of a Dask worker


@dataclass
class Attempt:
    """A task and the state of its current submission."""

    label: Hashable
    task: Task
    is_speculative: bool = False  # dropped at its first failure
    retry_count: int = 0
    allowed_workers: frozenset[str] = frozenset()  # empty if any worker is allowed
    is_isolated: bool = False
    submitted_at: float = 0
    has_warned: bool = False


class DaskExecutor(Executor):
    """Submits tasks to workers that store the table in the plugin `plugin_name`."""

    def __init__(self, task_runner: TaskRunner, client: Client, plugin_name: str) -> None:
        super().__init__(task_runner)
        self.worker_monitor = WorkerMonitor(client)
        self._client = client
        self._plugin_name = plugin_name
        # Not derived from `plugin_name`, which two coordinators may share.
        self._task_keys = zip(repeat(f"distfs-{uuid4().hex}"), count())
        self._timeout_policy = TimeoutPolicy()
        self._pending: list[Attempt] = []  # until a worker is available
        self._running: dict[Future, Attempt] = {}
        self._responses: SimpleQueue[tuple[Future, Any]] = SimpleQueue()
        self._dropped_labels: list[Hashable] = []
        self._failed_subsets: set[tuple[ProblemSlice, Subset]] = set()  # crashed or timed out in isolation
        self._are_tasks_short = False
        self._checked_at = monotonic()
        self._run_times_request: concurrent.futures.Future[dict[str, float]] | None = None

    @property
    def slots(self) -> int:
        return max(1, sum(self.worker_monitor.thread_counts.values()))

    @property
    def has_capacity(self) -> bool:
        tasks_per_slot = SHORT_TASKS_PER_SLOT if self._are_tasks_short else 1
        return len(self._running) + len(self._pending) < self.slots * tasks_per_slot

    def submit(self, label: Hashable, task: Task) -> None:
        self._pending.append(Attempt(label, task))
        self._dispatch_pending()

    def submit_speculative(self, label: Hashable, task: Task) -> None:
        self._pending.append(Attempt(label, task, is_speculative=True))
        self._dispatch_pending()

    def pop_dropped_labels(self) -> list[Hashable]:
        labels = self._dropped_labels
        self._dropped_labels = []
        return labels

    def collect_results(self) -> list[tuple[Hashable, TaskResult]]:
        self.worker_monitor.poll_scheduler()
        if monotonic() - self._checked_at > POLL_SECONDS:
            self._checked_at = monotonic()
            self._retry_unschedulable_tasks()
            self._enforce_timeouts()
        self._dispatch_pending()
        results = []
        for future, response in self._wait_for_responses():
            attempt = self._running.pop(future, None)
            if attempt is None:  # it was cancelled or resubmitted
                continue
            if isinstance(response, worker.TaskResponse):
                self._record_response(attempt.task, response)
                results.append((attempt.label, response.result))
            else:
                self._handle_error(attempt, future, response)
        return results

    def cancel_tasks(self) -> None:
        futures = list(self._running)
        self._running = {}
        if futures:
            self._client.cancel(futures)

    def _dispatch_pending(self) -> None:
        while self._pending and self.worker_monitor.thread_counts:
            self._submit_attempt(self._pending.pop())

    def _submit_attempt(self, attempt: Attempt) -> None:
        task = attempt.task
        monitor = self.worker_monitor
        attempt.is_isolated = bool(attempt.retry_count or self._failed_subsets)
        attempt.allowed_workers = frozenset(() if monitor.are_all_eligible else monitor.thread_counts)
        attempt.submitted_at = monotonic()
        timeout = self._timeout_policy.get_timeout(task.timing_key) if attempt.is_isolated else None
        function = partial(worker.run_task, self._plugin_name, task, timeout, self._find_failed_moves(task))
        try:
            # Not `allow_other_workers`, which would let an idle coordinator worker steal the task.
            future = submit_pickled(
                self._client,
                function,
                key=next(self._task_keys),
                workers=list(attempt.allowed_workers) or None,
            )
        except Exception:
            monitor.poll_scheduler()  # raises a clearer error if the connection has closed
            raise
        self._running[future] = attempt
        event_loop = self._client.loop.asyncio_loop  # type: ignore[union-attr]
        asyncio.run_coroutine_threadsafe(self._fetch_response(future), event_loop)

    def _find_failed_moves(self, task: Task) -> list[Move]:
        if not self._failed_subsets:
            return []
        return [move for move in task.moves if _get_subset_key(task, move) in self._failed_subsets]

    async def _fetch_response(self, future: Future) -> None:
        """Queue the result or error of `future`. Fetches are concurrent, so slow workers do not block."""
        try:
            response = await self._client.gather(future, asynchronous=True)
        except (Exception, asyncio.CancelledError) as error:
            response = error
        self._responses.put((future, response))

    def _wait_for_responses(self) -> list[tuple[Future, Any]]:
        try:
            first_response = self._responses.get(timeout=POLL_SECONDS)
        except Empty:
            return []
        return [first_response, *(self._responses.get() for _ in range(self._responses.qsize()))]

    def _record_response(self, task: Task, response: worker.TaskResponse) -> None:
        for move, message in response.failure_messages.items():
            self._failed_subsets.add(_get_subset_key(task, move))
            warnings.warn(f"{message} The subset has no score.", ClusterWarning, stacklevel=1)
        result = response.result
        if not np.isnan(result.aggregates).all():
            self._timeout_policy.record_duration(task.timing_key, result.seconds / count_cells(task))
        self._are_tasks_short = result.seconds < SHORT_TASK_SECONDS

    def _handle_error(self, attempt: Attempt, future: Future, error: BaseException) -> None:
        """Retry `attempt` if `error` is a worker failure, and raise otherwise."""
        if not attempt.is_speculative:
            if version_error := translate_version_error(error):
                raise version_error from error
            if isinstance(error, ModuleNotFoundError) and (error.name or "").startswith("distfs"):
                raise ClusterError(f"A worker lacks this version of distfs: {error}.") from error
            if future.status == "error" and not isinstance(error, KilledWorker):
                raise error
            self.worker_monitor.poll_scheduler()
            if future.cancelled():
                raise ClusterError(f"The cluster cancelled the search's tasks. {error}") from error
        self._schedule_retry(attempt)

    def _schedule_retry(self, attempt: Attempt) -> None:
        """Queue `attempt` for an isolated retry, since Dask attributes a worker crash to all its tasks."""
        if attempt.is_speculative:
            self._dropped_labels.append(attempt.label)
            return
        attempt.retry_count += 1
        if attempt.retry_count > MAX_RETRIES:
            raise ClusterError(
                f"Workers failed {attempt.retry_count} times while fitting {attempt.task.describe_work()}. "
                "They may be running out of memory."
            )
        self._pending.append(attempt)

    def _cancel_and_retry(self, future: Future) -> None:
        self._schedule_retry(self._running.pop(future))
        run_in_background(future.cancel)

    def _retry_unschedulable_tasks(self) -> None:
        """Retry each task whose allowed workers have all disconnected."""
        for future, attempt in list(self._running.items()):
            allowed_workers = attempt.allowed_workers
            if allowed_workers and allowed_workers.isdisjoint(self.worker_monitor.thread_counts):
                self._cancel_and_retry(future)

    def _enforce_timeouts(self) -> None:
        """Warn about slow tasks and retry timed-out tasks. The scheduler's run times exclude queue time."""
        run_times: dict[str, float] = {}
        if request := self._run_times_request:
            if not request.done():
                return
            self._run_times_request = None
            if not request.exception():
                run_times = request.result()
        for future, attempt in list(self._running.items()):
            timeout = self._timeout_policy.get_timeout(attempt.task.timing_key, count_cells(attempt.task))
            warning_threshold = timeout * WARNING_FRACTION
            run_time = run_times.get(str(future.key), 0)
            if run_time > warning_threshold and not attempt.has_warned:
                attempt.has_warned = True
                _warn_about_slow_task(attempt.task, run_time, timeout)
            if run_time > timeout and not attempt.is_isolated:  # an isolated process enforces the timeout
                self._cancel_and_retry(future)
            elif not self._run_times_request and monotonic() - attempt.submitted_at > warning_threshold:
                self._run_times_request = run_in_background(partial(_fetch_run_times, self._client))


def _get_subset_key(task: Task, move: Move) -> tuple[ProblemSlice, Subset]:
    return task.problem_slice, apply_move(task.base, move)


def _warn_about_slow_task(task: Task, run_time: float, timeout: float) -> None:
    message = (
        f"The fit on {task.describe_work()} has run for {run_time:,.0f} seconds, and may be stuck. "
        f"After {timeout:,.0f} seconds (distfs.fit-limit) it will be retried once, in an isolated process."
    )
    warnings.warn(message, ClusterWarning, stacklevel=1)


def _fetch_run_times(client: Client) -> dict[str, float]:
    """Return the seconds for which each task has been executing, by key."""

    def get_run_times(dask_scheduler: Any) -> dict[str, float]:  # nested, to be pickled by value
        run_times = {}
        for worker_state in dask_scheduler.workers.values():
            # A fit that holds the GIL blocks its worker's heartbeat, so add the heartbeat's delay.
            overdue_seconds = max(0, time() - worker_state.last_seen - MAX_HEARTBEAT_INTERVAL_SECONDS)
            for task in worker_state.processing:
                run_times[str(task.key)] = worker_state.executing.get(task, 0) + overdue_seconds
        return run_times

    return run_on_scheduler(client, get_run_times)


def _check_versions(client: Client) -> None:
    """Check the versions on `client`'s cluster. Slow or new workers are checked at their first task."""
    with translate_connection_errors(client):
        check_scheduler(client)
    worker_check = run_in_background(partial(check_workers, client, get_local_versions()))
    is_complete = bool(wait([worker_check], OPTIONAL_REQUEST_TIMEOUT_SECONDS).done)
    if is_complete and isinstance(worker_check.exception(), ClusterError):
        worker_check.result()


def _send_table(task_runner: TaskRunner, client: Client, plugin_name: str, monitor: WorkerMonitor) -> None:
    plugin = worker.create_plugin(task_runner)
    for _ in range(MAX_RETRIES):
        registration = run_in_background(partial(register_table_plugin, client, plugin, plugin_name))
        while not wait([registration], POLL_SECONDS).done:
            monitor.poll_scheduler()
        if not isinstance(registration.exception(), OSError):  # OSError: a worker exited during the transfer
            return registration.result()
    raise ClusterError(f"Cannot send the table to the workers: {registration.exception()}")


@contextmanager
def open_dask_executor(
    task_runner: TaskRunner, client: Client, is_in_process: bool = False, plugin_name: str | None = None
) -> Iterator[Executor]:
    """Yield an executor on `client`, whose workers store the table in the plugin `plugin_name`.

    With `is_in_process`, the workers are threads of this process and share `task_runner` instead.
    """
    plugin_name = plugin_name or f"distfs-{uuid4().hex}"
    executor = DaskExecutor(task_runner, client, plugin_name)
    # This process loads the kernels anyway, so it can score a small batch without a round trip.
    if task_runner.engine_type.releases_gil and (is_in_process or worker.is_in_task()):
        executor.round_trip_seconds = ROUND_TRIP_SECONDS

    def release_resources() -> None:
        executor.cancel_tasks()
        if not worker.in_process_states.pop(plugin_name, None):
            client.unregister_worker_plugin(plugin_name)

    try:
        if is_in_process:
            worker.in_process_states[plugin_name] = worker.WorkerState(task_runner, [])
        else:
            _check_versions(client)
            _send_table(task_runner, client, plugin_name, executor.worker_monitor)
        yield Lookahead(executor) if dask.config.get("distfs.lookahead", True) else executor
    finally:  # an unreachable cluster must neither mask nor delay the original error
        wait([run_in_background(release_resources)], OPTIONAL_REQUEST_TIMEOUT_SECONDS)
