"""`distfs jobs`, `status`, `result` and `cancel`."""

import json
from argparse import Namespace
from math import inf
from time import monotonic
from typing import Any

from distfs.errors import ClusterError
from distfs.jobs.job import Job, list_jobs
from distfs.jobs.record import ACTIVE_STATES
from distfs.reporting.text import escape_control_characters, format_cautions, format_summary, print_to_stderr

PROGRESS_INTERVAL_SECONDS = 2


def run_jobs(options: Namespace) -> None:
    jobs = list_jobs(options.scheduler)
    if options.json:
        print(json.dumps(jobs))
    elif not jobs:
        print_to_stderr("The cluster has no jobs.")
    else:
        rows = [("ID", "STATE", "SUBMITTED", "DATA", "")]
        rows += [
            (job["id"], job["state"], job["submitted_at"], job["data"] or "", _get_status_detail(job))
            for job in jobs
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row, warning_lines in zip(rows, [[], *map(format_cautions, jobs)], strict=True):
            print(escape_control_characters("  ".join(map(str.ljust, row, widths, strict=False)).rstrip()))
            for line in warning_lines:
                print(f"  {line}")


def run_status(options: Namespace) -> None:
    job = Job(options.id, options.scheduler)
    _print_status(_follow_job(job) if options.follow else job.status(), options)


def run_result(options: Namespace) -> None:
    job = Job(options.id, options.scheduler)
    _follow_job(job, options.timeout)
    summary = job.result()
    print(json.dumps(summary) if options.json else format_summary(summary))
    if notice := summary.get("model", {}).get("note"):
        print_to_stderr(f"Note: {notice}")


def run_cancel(options: Namespace) -> None:
    _print_status(Job(options.id, options.scheduler).cancel(), options)


def _follow_job(job: Job, timeout: float | None = None) -> dict[str, Any]:
    """Print progress on standard error until `job` terminates, and return its final status."""
    last_printed_state = None
    last_print_time = -inf
    printed_warnings: list[str] = []
    try:
        for status in job.follow(timeout):
            if status["state"] not in ACTIVE_STATES:
                continue
            if status["cautions"] and status["cautions"] != printed_warnings:
                print_to_stderr(*format_cautions(status))
                printed_warnings = status["cautions"]
            state = status["state"], status["reason"]
            if state != last_printed_state or monotonic() - last_print_time > PROGRESS_INTERVAL_SECONDS:
                print_to_stderr(f"{status['state']}: {_get_status_detail(status) or 'starting'}")
                last_printed_state = state
                last_print_time = monotonic()
    except TimeoutError as error:
        raise ClusterError(str(error)) from error
    except KeyboardInterrupt:
        print_to_stderr(f"The job is still running. `distfs cancel {job.id}` stops it.")
        raise
    return status


def _get_status_detail(status: dict[str, Any]) -> str:
    return status["reason"] or status["progress"] or ""


def _print_status(status: dict[str, Any], options: Namespace) -> None:
    if options.json:
        print(json.dumps(status))
        return
    lines = [
        f"{name.replace('_at', ''):<10} {value}"
        for name, value in status.items()
        if value and name != "cautions"
    ]
    lines += format_cautions(status)
    if status["state"] in ("failed", "cancelled") and status["journal"]:
        lines.append(f"`distfs resume {status['id']} --scheduler {options.scheduler}` continues it.")
    print("\n".join(map(escape_control_characters, lines)))
