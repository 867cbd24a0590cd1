"""The coordinator's task. Dask reruns it whenever its worker dies, so it may start at any point of a job.

scikit-learn is imported lazily, so that a start is counted and Dask's failure count is reset first.
"""

import gc
import json
import logging
import pickle
from time import monotonic, sleep
from typing import Any

from dask.utils import key_split
from distributed import Reschedule, Status, Worker, get_worker, worker_client
from distributed.protocol import Serialize
from distributed.worker_state_machine import ExecuteFailureEvent

from distfs.cluster.versions import (
    REQUEST_TIMEOUT_SECONDS,
    Versions,
    get_local_versions,
    require_same_versions,
)
from distfs.errors import ClusterError, DistfsError, InputError
from distfs.jobs import record_files
from distfs.jobs.record import JobRecord, generate_unique_name, get_payload_name
from distfs.jobs.registry import JobRegistry
lazy from distfs.cluster.backend import ExecutionBackend
lazy from distfs.jobs.heartbeat import Heartbeat
lazy from distfs.runner import Display, run_plan
lazy from distfs.runs import RunDirectory

CLAIM_TIMEOUT_SECONDS = 20
CLAIM_POLL_SECONDS = 0.05
CLEANUP_DELAY_SECONDS = 2  # a task can still fail while its cancellation is in transit
MAX_IDLE_STARTS = 8
CLOSING_STATUSES = (Status.closing, Status.closing_gracefully, Status.closed)
CRASH_HINT = "A fit may be crashing its process, or memory may be running out: see the workers' logs."

logger = logging.getLogger(__name__)


def run_coordinator(job_id: str, task_key: str, submitter_versions: Versions | None) -> None:
    """Run the job `job_id` in the Dask task `task_key`.

    A resumed job has no `submitter_versions` and no payload: its plan is in its run directory.
    """
    with worker_client() as client:  # releases its thread, which may be the cluster's only one
        registry = JobRegistry(client)
        try:
            if record := _claim_job(registry, job_id, task_key):
                _JobAttempt(registry, record).run_job(submitter_versions)
            else:
                registry.unpublish_task(task_key)
        except Exception:
            _reschedule_if_closing()
            raise
        client.run(_free_memory, on_error="ignore", callback_timeout=REQUEST_TIMEOUT_SECONDS)


def _free_memory(dask_worker: Worker) -> None:
    _clear_logged_exceptions(dask_worker)
    dask_worker.loop.call_later(CLEANUP_DELAY_SECONDS, _clear_logged_exceptions, dask_worker)


def _clear_logged_exceptions(worker: Worker) -> None:
    """Remove the exceptions of failed tasks from the log of `worker`. Their frames reference the table."""
    for event in worker.state.stimulus_log:
        if isinstance(event, ExecuteFailureEvent) and key_split(event.key).startswith("distfs"):
            event.exception = Serialize(Exception(event.exception_text))
            event.traceback = None
    gc.collect()  # an idle worker never triggers a collection


def _claim_job(registry: JobRegistry, job_id: str, task_key: str) -> JobRecord | None:
    """Wait for the record of `task_key` and mark it as running. Return None if there is no active record.

    The submitter inserts the record last, so that an interrupted submission creates no job.
    """
    deadline = monotonic() + CLAIM_TIMEOUT_SECONDS
    while monotonic() < deadline and registry.get_task_state(task_key):
        record = registry.read_record(job_id)
        if record is None or record.task != task_key:
            if task_key not in registry.client.list_datasets():  # the payload is still in transit
                deadline = monotonic() + CLAIM_TIMEOUT_SECONDS
            sleep(CLAIM_POLL_SECONDS)
        elif not record.is_active:
            registry.release_unused_resources()
            break
        elif claimed_record := registry.update_record(
            record,
            state="running",
            attempt=generate_unique_name(job_id),
            n_idle_starts=record.n_idle_starts + 1,
        ):
            return claimed_record
    return None


def _reschedule_if_closing() -> None:
    """Reschedule the task if this worker is closing, since errors of its client are then expected."""
    if get_worker().status in CLOSING_STATUSES:
        raise Reschedule


class _JobAttempt:
    """One execution of a coordinator task that has claimed `record`."""

    def __init__(self, registry: JobRegistry, record: JobRecord) -> None:
        self._registry = registry
        self._record = record

    def run_job(self, submitter_versions: Versions | None) -> None:
        """Run the job, and store its summary or the reason for its failure."""
        self._registry.reset_failure_count(self._record.task)
        self._registry.release_unused_resources()
        try:
            summary = self._execute_plan(submitter_versions)
            self._update_record(
                state="finished",
                summary=json.dumps(summary),
                cautions=summary.get("cautions", []),
                progress="",
            )
        except (Exception, SystemExit) as error:
            _reschedule_if_closing()
            is_expected = isinstance(error, DistfsError)
            reason = str(error) if is_expected else f"{type(error).__name__}: {error}"
            if self._update_record(state="failed", reason=reason):
                logger.error("Job %s failed: %s", self._record.id, reason, exc_info=not is_expected)
            # The client retains a task's exception for as long as these frames reference its future.
            error.__traceback__ = None
        self._registry.release_unused_resources()

    def _update_record(self, **changes: Any) -> bool:
        """Apply `changes` to the record and its file. Return False if this attempt has been superseded."""
        record = self._registry.update_record(self._record, **changes)
        if record is None:
            return False
        self._record = record
        try:
            record_files.write_record(record)
        except DistfsError as error:  # with --out, the job needs no writable runs directory
            logger.warning(
                "Cannot store the record of job %s, so only its journal will survive a scheduler restart: %s",
                record.id,
                error,
            )
        return True

    def _execute_plan(self, submitter_versions: Versions | None) -> dict[str, Any]:
        """Execute the job's plan unless its result is already stored, and return the summary."""
        record = self._record
        if record.n_idle_starts > MAX_IDLE_STARTS:
            raise ClusterError(
                f"The coordinator's worker died {MAX_IDLE_STARTS} times in a row before any fit finished. "
                + CRASH_HINT
            )
        directory = self._open_directory(submitter_versions)
        if directory.read_summary() is None:
            display = Display(command=self._record.command, job_id=record.id, publishes=True)
            heartbeat = Heartbeat(self._registry, self._record)
            with ExecutionBackend(client=self._registry.client, plugin_name=record.attempt) as backend:
                run_plan(directory.load_plan(), backend, directory, display=display, listeners=[heartbeat])
        summary = directory.read_summary()
        if summary is None:
            raise ClusterError(f"Cannot read the job's result from {directory.url}.")
        directory.discard_plan()  # an earlier coordinator may have died after it stored the result
        return summary

    def _open_directory(self, submitter_versions: Versions | None) -> RunDirectory:
        """Open or create the job's run directory, and store its URL in the record."""
        record = self._record
        if submitter_versions is None:
            record = record if record.journal else self._read_record_file()
            if not record.journal:
                raise InputError(f"Job {record.id} ended before it had a journal. Submit it again.")
            directory = RunDirectory(record.journal)
        elif record.journal and RunDirectory.exists(record.journal):
            directory = RunDirectory(record.journal)
        else:  # the first attempt, or the journal was on a dead worker's local disk
            require_same_versions(submitter_versions, get_local_versions(), get_worker().address)
            url = record.out or record_files.open_storage(record.id).url
            payload = pickle.loads(self._registry.client.get_dataset(get_payload_name(record.task)))
            directory = RunDirectory.open_or_create(url, *payload())
        self._update_record(
            journal=directory.url,
            data=record.data,
            out=record.out,
            command=record.command,
            submitted_at=record.submitted_at,
        )
        return directory

    def _read_record_file(self) -> JobRecord:
        job_id = self._record.id
        stored_records = record_files.find_records(job_id)
        if not stored_records:
            raise InputError(f"There is no record of job {job_id} in {record_files.open_storage().url}.")
        return stored_records[0]
