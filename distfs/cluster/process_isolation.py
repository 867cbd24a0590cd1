"""Running fits in a child process, which distinguishes a crash from a worker failure and can be killed."""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from time import monotonic
from typing import Any
from weakref import finalize

import cloudpickle

from distfs.execution.task_runner import TaskResult, TaskRunner
from distfs.execution.tasks import Task

CHILD_SOURCE = f"from {__name__} import serve_requests; serve_requests()"
EXTERNAL_SIGNALS = ("SIGTERM", "SIGKILL")  # as sent by a machine that is shutting down
STDOUT_DESCRIPTOR = 1
STDERR_DESCRIPTOR = 2


class IsolatedFitError(Exception):
    """An isolated fit crashed or timed out. The message completes the sentence "The fit ..."."""


class IsolatedProcess:
    """A child process that is reused until it exits, and is then replaced."""

    def __init__(self, task_runner: TaskRunner) -> None:
        self._task_runner = task_runner
        self._child: Any = None
        self._is_closed = False

    def run_task(self, task: Task, timeout: float) -> TaskResult:
        """Run `task` for at most `timeout` seconds. Retry once if an external signal kills the child."""
        try:
            return self._run_task_once(task, timeout)
        except IsolatedFitError as error:
            if self._is_closed or not any(name in str(error) for name in EXTERNAL_SIGNALS):
                raise
        return self._run_task_once(task, timeout)

    def close(self) -> None:
        self._is_closed = True
        if self._child:
            self._child.kill()

    def _run_task_once(self, task: Task, timeout: float) -> TaskResult:
        if not self._child:
            self._start_child()
        start_time = monotonic()
        try:
            response = self._send_request((task, timeout))
        except EOFError, BrokenPipeError, pickle.UnpicklingError:
            exit_status = self._child.wait()
            self._child = None
            if monotonic() - start_time >= timeout:
                raise IsolatedFitError(f"did not return within {timeout:,.0f} seconds") from None
            cause = signal.Signals(-exit_status).name if exit_status < 0 else f"exit status {exit_status}"
            raise IsolatedFitError(f"crashed its process ({cause})") from None
        if isinstance(response, Exception):
            raise response
        return response

    def _start_child(self) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-c", CHILD_SOURCE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        finalize(self, _kill_child, self._child)
        self._send_request(self._task_runner)

    def _send_request(self, request: Any) -> Any:
        """Send `request` to the child and return its response."""
        _write_message(request, self._child.stdin)
        return pickle.load(self._child.stdout)


def _kill_child(child: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), child:
        child.kill()


def _write_message(message: Any, pipe: Any) -> None:
    pipe.write(cloudpickle.dumps(message))
    pipe.flush()


def serve_requests() -> None:
    """Run the child's main loop: read a task runner, then run tasks until standard input closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C signals the process group, and is not a crash
    request_pipe = sys.stdin.buffer
    response_pipe = os.fdopen(os.dup(STDOUT_DESCRIPTOR), "wb")
    os.dup2(STDERR_DESCRIPTOR, STDOUT_DESCRIPTOR)  # so that an estimator's output cannot corrupt responses
    with suppress(EOFError, BrokenPipeError), open(os.devnull, "w") as null_file:
        task_runner = pickle.load(request_pipe)
        response = None
        while True:
            _write_message(response, response_pipe)
            task, timeout = pickle.load(request_pipe)
            # This timer needs neither the GIL nor a running parent.
            faulthandler.dump_traceback_later(timeout, exit=True, file=null_file)
            try:
                response = task_runner.run(task, "")
            except Exception as error:
                response = error
            faulthandler.cancel_dump_traceback_later()
