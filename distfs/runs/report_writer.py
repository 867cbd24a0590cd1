"""A run's report.html, and report.json, which contains the report's data other than the result."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from distfs.errors import InputError
from distfs.events import Event
from distfs.reporting.contributions import build_final_report_data
from distfs.reporting.history import ReportData, SearchHistory
from distfs.result import Result
from distfs.runs.ownership import write_output
from distfs.runs.storage import StorageDirectory
lazy from distfs.reporting.report import render_report

REPORT_DATA_FILE = "report.json"
REPORT_PAGE_FILE = "report.html"
REPORT_FORMAT = 1
FIRST_WRITE_DELAY_SECONDS = 2
WRITE_INTERVAL_SECONDS = 10


class ReportWriter:
    """A listener that periodically writes report.json, so that even a killed run has a report."""

    def __init__(self, directory: StorageDirectory, command: str | None) -> None:
        self._directory = directory
        self._command = command
        self._result = Result()
        self._history = SearchHistory(self._result)
        self._next_write_time = monotonic() + FIRST_WRITE_DELAY_SECONDS
        self.html_url: str | None = None  # the URL of report.html, once it has been written
        with suppress(InputError, OSError):
            self._command = _read_report_file(directory).get("command") or command

    def __call__(self, event: Event) -> None:
        self._result(event)
        if monotonic() > self._next_write_time:
            with suppress(Exception):  # the write in `close` reports a persistent failure
                self._write_report_data(self._history.build_report_data())
            self._next_write_time = monotonic() + WRITE_INTERVAL_SECONDS

    def close(self) -> None:
        """Write the final report data, unless the run never started."""
        if hasattr(self._result, "run"):
            self._write_report_data(build_final_report_data(self._history, self._result))

    def _write_report_data(self, report_data: ReportData) -> None:
        content = {"format": REPORT_FORMAT, "command": self._command, "facts": report_data}
        write_output(self._directory, REPORT_DATA_FILE, json.dumps(content).encode())


@contextmanager
def warn_on_report_failure() -> Iterator[None]:
    """Convert an exception to a warning, so that a failed report does not fail its run."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"The report was not written. {error} Run `distfs report` to retry.", stacklevel=1)


def write_report(directory: StorageDirectory, description: ReportData, summary: ReportData | None) -> str:
    """Render report.html from JSON files only, and return its URL."""
    report_file = _read_report_file(directory)
    try:
        html = render_report(summary, report_file.get("facts"), description, report_file.get("command"))
    except OSError, ImportError:
        raise
    except Exception as error:  # the files are untrusted input
        raise InputError(f"The run in {directory.url} has a corrupt JSON file: {error!r}.") from error
    write_output(directory, REPORT_PAGE_FILE, html.encode())
    return f"{directory.url}/{REPORT_PAGE_FILE}"


def _read_report_file(directory: StorageDirectory) -> ReportData:
    """Return the content of report.json, or an empty dict if there is no such file."""
    if not directory.has_entry(REPORT_DATA_FILE):
        return {}
    with suppress(ValueError, TypeError, KeyError):
        content = json.loads(directory.read(REPORT_DATA_FILE))
        if content["format"] == REPORT_FORMAT:
            return content
    raise InputError(
        f"{REPORT_DATA_FILE} in {directory.url} is corrupt, or its format is not {REPORT_FORMAT}."
    )
