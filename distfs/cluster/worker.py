"""The code that runs on a Dask worker."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from distributed import Reschedule, Status, WorkerPlugin, get_worker, worker_client
from distributed.worker import thread_state

from distfs.cluster.evaluation import is_evaluating, run_evaluation
from distfs.cluster.process_isolation import IsolatedFitError, IsolatedProcess
from distfs.cluster.versions import get_local_versions, require_same_versions
from distfs.engines.estimator.engine import SklearnEngine
from distfs.errors import ClusterError, FitError
from distfs.execution.task_runner import TaskResult, TaskRunner
from distfs.execution.tasks import FilterTask, Task
from distfs.execution.threads import run_in_background
from distfs.protocol import Move

CANCELLATION_POLL_SECONDS = 0.2


class WorkerState(NamedTuple):
    """A worker's state for one run."""

    task_runner: TaskRunner
    idle_processes: list[IsolatedProcess]


class TaskResponse(NamedTuple):
    result: TaskResult
    failure_messages: dict[Move, str]  # for each move whose isolated fit crashed or timed out


in_process_states: dict[str, WorkerState] = {}  # by plugin name, for workers that are threads of the client
_load_lock = Lock()


def create_plugin(task_runner: TaskRunner) -> WorkerPlugin:
    """Return a plugin that transfers `task_runner` once to each worker, including those that join later.

    It is Dask's base class with plain values only, since a plugin that fails to load stops a worker.
    """
    plugin = WorkerPlugin()
    buffers: list[pickle.PickleBuffer] = []
    pickled_runner = cloudpickle.dumps(task_runner, protocol=5, buffer_callback=buffers.append)
    vars(plugin).update(
        versions=get_local_versions(),
        pickled=pickled_runner,
        buffers=[buffer.raw().tobytes() for buffer in buffers],
    )
    return plugin


def _load_state(worker: Any, plugin_name: str) -> WorkerState:
    """Return the state in the plugin `plugin_name`, which is unpickled at its first use."""
    plugin = worker.plugins[plugin_name]
    with _load_lock:
        if not hasattr(plugin, "worker_state"):
            require_same_versions(plugin.versions, get_local_versions(), worker.address)
            try:  # arrays are read-only views of the buffers
                plugin.worker_state = WorkerState(pickle.loads(plugin.pickled, buffers=plugin.buffers), [])
            except Exception as error:
                raise ClusterError(
                    f"The worker {worker.address} cannot load the model or the scorer: {error}. "
                    "Install the same code on every worker."
                ) from error
    return plugin.worker_state


def run_task(
    plugin_name: str, task: Task, isolation_timeout: float | None, skipped_moves: list[Move]
) -> TaskResponse:
    """Run `task` on this worker.

    With an `isolation_timeout`, each fit runs in an isolated process with that timeout in seconds, and
    `skipped_moves` are scored as NaN without a fit.
    """
    worker = get_worker()
    task_runner, idle_processes = in_process_states.get(plugin_name) or _load_state(worker, plugin_name)
    if isolation_timeout is None:
        return TaskResponse(_run_cancellable_function(partial(task_runner.run, task, str(worker.name))), {})
    try:
        process = idle_processes.pop()
    except IndexError:
        process = IsolatedProcess(task_runner)
    try:
        response = _run_cancellable_function(
            partial(_run_task_in_isolation, task_runner, process, task, isolation_timeout, skipped_moves)
        )
    except BaseException:
        process.close()
        raise
    idle_processes.append(process)
    return response


def is_in_task() -> bool:
    """Return whether the calling thread is running a Dask task."""
    # Not `get_worker`, which also succeeds in any thread that inherits a worker's context.
    return hasattr(thread_state, "execution_state")


@contextmanager
def release_task_slot() -> Iterator[None]:
    """Release the slot of the calling Dask task, if any, which could otherwise deadlock on its subtasks."""
    with ExitStack() as stack:
        if is_in_task() and not is_evaluating():
            stack.enter_context(worker_client())
        yield


def _run_cancellable_function[T](function: Callable[[], T]) -> T:
    """Return `function()`, or release the task's slot if the task is cancelled first.

    Dask cannot stop a thread, so `function` runs in a separate thread that can be abandoned.
    """
    worker = get_worker()
    task_thread_state = dict(vars(thread_state))
    task_state = worker.state.tasks[worker.get_current_task()]

    def run_function() -> T:
        vars(thread_state).update(task_thread_state)
        return run_evaluation(function)

    future = run_in_background(run_function)
    while not wait([future], CANCELLATION_POLL_SECONDS).done:
        if task_state.state == "cancelled" or worker.status in (Status.closing, Status.closed):
            raise Reschedule
    return future.result()


def _run_task_in_isolation(
    task_runner: TaskRunner, process: IsolatedProcess, task: Task, timeout: float, skipped_moves: list[Move]
) -> TaskResponse:
    """Run `task` in `process` one move and part at a time, so that a failure identifies its subset."""
    aggregates_by_move = []
    failure_messages = {}
    total_seconds = 0.0
    for move in task.moves:
        move_task = replace(task, moves=[move])
        aggregates_by_part = []
        try:
            for part in [] if move in skipped_moves else task.parts:
                result = process.run_task(replace(move_task, parts=range(part, part + 1)), timeout)
                aggregates_by_part.append(result.aggregates)
                total_seconds += result.seconds
        except IsolatedFitError as error:
            failure_messages[move] = f"The fit on {move_task.describe_work()} {error}."
            # Only the scikit-learn engine's aggregates are scores, in which NaN means failure.
            has_scores = task_runner.engine_type is SklearnEngine and not isinstance(task, FilterTask)
            if task_runner.problem.error_score == "raise" or not has_scores:
                raise FitError(failure_messages[move]) from None
        if len(aggregates_by_part) == len(task.parts):
            aggregates_by_move.append(np.concatenate(aggregates_by_part, axis=1))
        else:
            aggregates_by_move.append(np.full((1, len(task.parts), 1), np.nan))
    result = TaskResult(np.concatenate(aggregates_by_move), total_seconds, str(get_worker().name))
    return TaskResponse(result, failure_messages)
