"""Execution of a run in the foreground."""

import json
import os
import shlex
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer

import dask

from distfs.cli.stored_command import format_command
from distfs.cluster.backend import ExecutionBackend
from distfs.data.sources import redact_credentials
from distfs.errors import INTERRUPTED_EXIT_STATUS, is_input_error
from distfs.events import Event, Started
from distfs.reporting.text import format_summary, print_to_stderr
from distfs.runner import Display, RunOutput, run_plan
from distfs.runs import RunDirectory
from distfs.runs.storage import open_directory
from distfs.selection.plan import Plan

SHUTDOWN_TIMEOUT_SECONDS = 3  # after Ctrl-C; a thread that is blocked in a fit cannot be stopped
# A terminal interrupts the worker processes too, and each would print a traceback and be restarted.
WORKER_PRELOAD = """
import signal, threading
if threading.current_thread() is threading.main_thread():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    from distfs.cli.messages import deduplicate_warnings
    deduplicate_warnings()
"""


@contextmanager
def open_backend(options: Namespace) -> Iterator[ExecutionBackend]:
    """Yield the backend that `options` specify. After SIGINT, exit if its shutdown times out."""
    # If `dask.config.set` created this key, its exit would delete the defaults that later imports add.
    dask.config.update_defaults({"distributed": {"worker": {"preload": []}}})
    exit_timer = Timer(SHUTDOWN_TIMEOUT_SECONDS, os._exit, [INTERRUPTED_EXIT_STATUS])
    preload = [*dask.config.get("distributed.worker.preload", []), WORKER_PRELOAD]
    with (
        dask.config.set({"distributed.worker.preload": preload}),
        ExecutionBackend(options.workers, options.scheduler) as backend,
    ):
        backend.callback(exit_timer.cancel)
        try:
            yield backend
        except KeyboardInterrupt:
            exit_timer.start()
            raise


@contextmanager
def suggest_resume_on_failure(url: str, is_resumable: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """On an interrupt or a recoverable error, print the command that resumes `url`."""
    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        if not is_input_error(error) and is_resumable():
            print_to_stderr(f"To continue: distfs resume {shlex.quote(url)}")
        raise


def run_in_foreground(plan: Plan, output: RunOutput | RunDirectory, options: Namespace) -> RunDirectory:
    """Run `plan` with a progress display, and print the locations of its directory and report."""
    url = open_directory(output.url).url

    def print_run_directory(event: Event) -> None:
        if isinstance(event, Started):
            print_to_stderr(
                f"The run is stored in {url}.",
                "Until the run finishes, that directory contains a copy of the table.",
            )

    is_new_run = options.command == "select"
    display = Display(
        title=redact_credentials(options.data if is_new_run else url),
        command=format_command(options.arguments) if is_new_run else None,
        shows_progress=True,
    )
    with open_backend(options) as backend, suggest_resume_on_failure(url, lambda: RunDirectory.exists(url)):
        outcome = run_plan(
            plan,
            backend,
            output,
            display=display,
            listeners=[print_run_directory],
            started_at=options.started_at,
        )
    if outcome.report_url:
        print_to_stderr(f"The report is {outcome.report_url}")
    assert outcome.directory
    return outcome.directory


def print_result(directory: RunDirectory, options: Namespace) -> None:
    summary = directory.read_summary()
    assert summary
    directory.discard_plan()  # an attempt may have been killed just after it stored the result
    print(json.dumps(summary) if options.json else format_summary(summary))
    if notice := directory.describe_stored_rows():
        print_to_stderr(f"Note: {notice}")
