"""The directory of one run."""

import json
import os
import shlex
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from time import monotonic
from typing import Any, Self
from uuid import uuid4

from distfs.errors import InputError
from distfs.events import Listener
from distfs.execution.executor import Executor
from distfs.reporting.summary import summarize_result
from distfs.result import Result
from distfs.runs.fingerprint import Identity, find_changes, identify_plan
from distfs.runs.journal import JOURNAL_DIRECTORY, open_journal
from distfs.runs.migration import FORMAT_1, load_format_1_plan, migrate_identities
from distfs.runs.model import MODEL_FILE, TRAINING_ROWS_MESSAGE, save_model
from distfs.runs.ownership import (
    RUN_FILES,
    TRIAL_FILE,
    check_absent,
    check_replaceable,
    is_written_by_distfs,
    write_output,
)
from distfs.runs.report_writer import ReportWriter, warn_on_report_failure, write_report
from distfs.runs.snapshot import get_file_names, load_snapshot, remove_snapshot, save_snapshot
from distfs.runs.storage import StorageDirectory, StorageError, open_directory, resolve_run_url
from distfs.runs.training import FinalFit
from distfs.runs.versions import get_core_versions
from distfs.selection.plan import Plan

RUN_FORMAT = 2
MIN_FINAL_FIT_SECONDS = 0.5  # the minimum timeout, even if the search has used all of max_time
DESCRIPTION_FILE = "run.json"
RESULT_FILE = "result.json"
RUN_NAME_SUFFIX_LENGTH = 6

type Location = str | os.PathLike[str]


def create_run_url() -> str:
    """Return a unique URL for a new run, under the default root directory."""
    suffix = uuid4().hex[:RUN_NAME_SUFFIX_LENGTH]
    return resolve_run_url(f"{datetime.now():%Y%m%d-%H%M%S}-{suffix}")


class RunDirectory:
    """An existing run, at a path or an fsspec URL. Only `load_plan` may load a pickle."""

    def __init__(self, url: Location) -> None:
        self._storage = open_directory(url)
        self.url = self._storage.url
        self._description = _read_description(self._storage)
        self._is_format_1 = self._description["format"] == FORMAT_1

    @staticmethod
    def exists(url: Location) -> bool:
        return open_directory(url).has_entry(DESCRIPTION_FILE)

    @classmethod
    def open_or_create(
        cls,
        url: Location,
        plan: Plan,
        row_count: int,
        read_report: dict[str, Any] | None = None,
        resume_url: str | None = None,
    ) -> Self:
        """Return the run of `plan` at `url`. Raise InputError if `url` contains the run of another plan.

        `read_report` is the report on reading the input file. `resume_url` is the directory to name in the
        error message, if the run is part of a comparison.
        """
        is_created = _create_run(open_directory(url), plan, row_count, read_report)
        run = cls(url)
        if not is_created:
            run._check_same_plan(plan, resume_url or run.url)
        return run

    def _check_same_plan(self, plan: Plan, resume_url: str) -> None:
        changes = find_changes(*self._get_identities(plan))
        if not changes:
            return
        advice = "Revert the changes to continue the run, or choose another directory."
        if self._is_format_1:
            advice += (
                " An earlier distfs, with other defaults, stored this run. To continue with its stored "
                f"settings: distfs resume {shlex.quote(resume_url)}"
            )
        raise InputError(
            f"{self.url} contains a run with other data or settings. Changed: {'; '.join(changes)}. {advice}"
        )

    def check_model_code(self, plan: Plan) -> None:
        """Raise InputError if a module that the loaded `plan` imports its estimator from has been edited."""
        if self._is_format_1:
            return
        stored_identity, plan_identity = self._get_identities(plan)
        if (
            stored_identity.versions.get("Python") != plan_identity.versions["Python"]
        ):  # bytecode is not comparable
            return
        if changes := [
            change
            for change in find_changes(stored_identity, plan_identity)
            if change.startswith("estimator")
        ]:
            raise InputError(
                f"The model's code has changed since the run in {self.url} began: {'; '.join(changes)}. "
                "Revert the change to continue the run, or start a new run in another directory."
            )

    def _get_identities(self, plan: Plan) -> tuple[Identity, Identity]:
        """Return the identity of this run, and that of `plan`."""
        description = self._description
        if self._is_format_1:
            return migrate_identities(description, plan)
        stored_identity = Identity(
            description["settings"], description.get("defaults", {}), description["versions"]
        )
        return stored_identity, identify_plan(plan)

    def load_plan(self) -> Plan:
        """Rebuild the run's plan. If the directory contains a pickle, this executes its code."""
        load_function = load_format_1_plan if self._is_format_1 else load_snapshot
        return load_function(
            self._storage, self._description["snapshot"], self._description["versions"].get("Python")
        )

    def discard_plan(self) -> None:
        """Delete the snapshot, including its copy of the data, which a finished run does not need."""
        remove_snapshot(self._storage, self._description["snapshot"])

    @contextmanager
    def open_report_writer(
        self, command: str | None = None, writes_html: bool = True
    ) -> Iterator[ReportWriter]:
        """Yield a listener that writes a report on exit. The first attempt's `command` takes precedence."""
        report_writer = ReportWriter(self._storage, command)
        try:
            yield report_writer
        finally:
            with warn_on_report_failure():
                report_writer.close()
                report_writer.html_url = self.write_report() if writes_html else None

    def write_report(self) -> str:
        """Write report.html, and return its URL."""
        return write_report(self._storage, self._description, self.read_summary())

    def execute(
        self,
        plan: Plan,
        executor: Executor,
        listeners: Iterable[Listener] = (),
        started_at: float | None = None,
        keeps_model: bool = True,
    ) -> Result:
        """Replay the journal, continue from its end, store the result and delete the snapshot.

        `listeners` receive the events of the entire run, including the replayed part.
        """
        final_fit = None
        all_listeners = list(listeners)
        if self.read_summary() is None:
            check_replaceable(self._storage, RESULT_FILE, MODEL_FILE)
            self._warn_about_version_changes()
            if keeps_model:
                final_fit = FinalFit(plan, executor)
                all_listeners.append(final_fit)
        if final_fit and final_fit.reserved_seconds:  # `reserved_seconds` count as elapsed time
            started_at = (started_at or monotonic()) - final_fit.reserved_seconds
        try:
            with open_journal(self._storage, has_time_limit=bool(plan.max_time)) as journal:
                result = plan.execute(executor, all_listeners, started_at, journal)
            if self.read_summary() is None:
                self._store_result(plan, result, final_fit, journal.used_seconds)
            else:
                self.discard_plan()
        except StorageError as error:
            raise StorageError(
                f"{error} The work in its journal is kept, and the run can be resumed."
            ) from error
        return result

    def _store_result(
        self, plan: Plan, result: Result, final_fit: FinalFit | None, used_seconds: float
    ) -> None:
        summary = summarize_result(result, self._description["n_rows"], self._description.get("reading"))
        if final_fit:
            timeout = None
            if plan.max_time:
                remaining_seconds = plan.max_time + final_fit.reserved_seconds - used_seconds
                timeout = max(remaining_seconds, MIN_FINAL_FIT_SECONDS)
            summary["model"] = save_model(self._storage, plan, result, final_fit, timeout)
        write_output(self._storage, RESULT_FILE, _serialize_json(summary))
        self.discard_plan()
        if final_fit and not summary["model"]["is_stored"]:
            warnings.warn(summary["model"]["note"], stacklevel=4)

    def read_summary(self) -> dict[str, Any] | None:
        """Return the content of result.json, or None if the run is unfinished."""
        if not self._storage.has_entry(RESULT_FILE):
            return None
        content = self._storage.read(RESULT_FILE)
        with suppress(ValueError):  # a corrupt file is regenerated from the journal
            if is_written_by_distfs(RESULT_FILE, content):
                return json.loads(content)
        return None

    def describe_stored_rows(self) -> str | None:
        """Return a message about the training rows that this finished run stores, or None if it has none."""
        if not self._storage.has_entry(MODEL_FILE):
            return None
        if model_summary := (self.read_summary() or {}).get("model"):
            return model_summary["note"]
        return f"{TRAINING_ROWS_MESSAGE}, because an earlier distfs stored it unfitted."

    def _warn_about_version_changes(self) -> None:
        for library, stored_version in self._description["versions"].items():
            installed_version = get_core_versions().get(library, stored_version)
            if installed_version != stored_version:
                warnings.warn(
                    f"The run began with {library} {stored_version} and continues with {installed_version}, "
                    "whose scores may differ.",
                    stacklevel=3,
                )


def _read_description(directory: StorageDirectory) -> dict[str, Any]:
    """Return the validated content of run.json."""
    url = directory.url
    if not directory.has_entry(DESCRIPTION_FILE):
        raise InputError(f"There is no run in {url}: it has no {DESCRIPTION_FILE}.")
    description = None
    with suppress(ValueError):
        description = json.loads(directory.read(DESCRIPTION_FILE))
    if not isinstance(description, dict):
        raise InputError(f"{DESCRIPTION_FILE} in {url} is corrupt: it contains no JSON object.")
    if "format" not in description:
        raise InputError(f"There is no run in {url}: its {DESCRIPTION_FILE} is not from distfs.")
    if description["format"] not in (FORMAT_1, RUN_FORMAT):
        raise InputError(
            f"The run in {url} has format {description['format']!r}, "
            f"and this distfs reads up to {RUN_FORMAT}."
        )
    for key in ("settings", "versions", "snapshot"):
        if not isinstance(description.get(key), dict):
            raise InputError(f"{DESCRIPTION_FILE} in {url} is corrupt: it has no {key!r} object.")
    get_file_names(directory, description["snapshot"])  # validates the names
    return description


def _create_run(
    directory: StorageDirectory, plan: Plan, row_count: int, read_report: dict[str, Any] | None
) -> bool:
    """Store a new run and return True, or return False if `directory` already contains a run.

    run.json is written last, so its presence implies a complete snapshot.
    """
    if directory.has_entry(DESCRIPTION_FILE):
        return False
    try:
        check_absent(directory, *RUN_FILES, TRIAL_FILE, JOURNAL_DIRECTORY)
    except InputError:
        if directory.has_entry(DESCRIPTION_FILE):  # a concurrent attempt has created the run
            return False
        raise
    identity = identify_plan(plan)
    manifest = save_snapshot(directory, plan)
    description = {
        "format": RUN_FORMAT,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "n_rows": row_count,
        "reading": read_report,
        "settings": identity.settings,
        "defaults": identity.defaults,
        "versions": identity.versions,
        "snapshot": manifest,
    }
    try:
        directory.create(DESCRIPTION_FILE, [_serialize_json(description)])
    except OSError as error:
        remove_snapshot(directory, manifest)
        if not isinstance(error, FileExistsError):
            raise
        return False
    return True


def _serialize_json(content: dict[str, Any]) -> bytes:
    return json.dumps(content, indent=1).encode() + b"\n"
