"""Running a plan: the one place that opens a run directory, an executor and the listeners."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

from distfs.cluster.backend import ExecutionBackend
from distfs.events import Listener
from distfs.execution.executor import Executor, InlineExecutor
from distfs.result import Result
from distfs.selection.plan import Plan
lazy from distfs.reporting.dashboard_publisher import publish_progress
lazy from distfs.reporting.progress import show_progress
lazy from distfs.runs import RunDirectory, match_run_format


@dataclass(frozen=True)
class RunOutput:
    """Where and how to store a run."""

    url: Any  # a path or an fsspec URL
    row_count: int  # the number of input rows, including held-out rows
    read_report: dict[str, Any] | None = None  # the report on reading the input file


@dataclass(frozen=True)
class Display:
    """How to show a run."""

    title: str = ""
    command: str | None = None  # the command line that repeats the run, for its report
    job_id: str | None = None
    shows_progress: bool = False  # on standard error, with the address of the dashboard
    publishes: bool = False  # to the dashboard, even without `shows_progress`


class RunOutcome(NamedTuple):
    result: Result
    directory: RunDirectory | None
    report_url: str | None


def run_plan(
    plan: Plan,
    backend: ExecutionBackend,
    output: RunOutput | RunDirectory | None = None,
    *,
    display: Display = Display(),
    listeners: Iterable[Listener] = (),
    started_at: float | None = None,
    is_trial: bool = False,
    on_finish: Callable[[Plan, Result, Executor], None] | None = None,
) -> RunOutcome:
    """Execute `plan` on `backend`, and continue or replay its run if `output` already contains it.

    An `output` that is a `RunDirectory` is the one that `plan` was loaded from. `max_time` counts from
    `started_at`, a value of `time.monotonic`. `on_finish` is called while the executor is still open.
    A comparison's trial stores neither a model nor an HTML report.
    """
    directory = None if output is None or isinstance(output, RunOutput) else output
    if isinstance(output, RunOutput) and RunDirectory.exists(output.url):
        plan = match_run_format(output.url, plan)
        directory = RunDirectory.open_or_create(output.url, plan, output.row_count)
    is_finished = directory is not None and directory.read_summary() is not None
    run_listeners = list(listeners)
    report_writer = None
    with ExitStack() as stack:
        executor: Executor = InlineExecutor(plan.task_runner)  # replaying a journal needs no cluster
        if not is_finished:
            # `max_time` cannot account for the latency of starting a cluster during the run.
            allow_inline_start = not (plan.max_time or plan.outer or is_trial)
            executor = stack.enter_context(backend.open_executor(plan.task_runner, allow_inline_start))
            # Created after the executor, so that an unreachable cluster leaves no files.
            if directory is None and isinstance(output, RunOutput):
                directory = RunDirectory.open_or_create(
                    output.url, plan, output.row_count, output.read_report
                )
            if directory:
                report_writer = stack.enter_context(
                    directory.open_report_writer(display.command, writes_html=not is_trial)
                )
                run_listeners.append(report_writer)
            if display.shows_progress or display.publishes:
                publisher = publish_progress(
                    lambda: backend.client,
                    plan,
                    display.title,
                    display.job_id,
                    announce=display.shows_progress,
                )
                run_listeners.append(stack.enter_context(publisher))
        if display.shows_progress:
            run_listeners.append(stack.enter_context(show_progress(display.title if is_trial else None)))
        if directory:
            result = directory.execute(plan, executor, run_listeners, started_at, keeps_model=not is_trial)
        else:
            result = plan.execute(executor, run_listeners, started_at)
        if on_finish:
            on_finish(plan, result, executor)
    return RunOutcome(result, directory, report_writer.html_url if report_writer else None)
