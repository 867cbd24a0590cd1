"""Operations on a cluster's jobs, over one connection."""

import asyncio
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import cloudpickle
from distributed import KilledWorker

from distfs.cluster.connection import open_connection
from distfs.cluster.dashboard_routes import mount_dashboard
from distfs.cluster.versions import (
    PYTHON_VERSION,
    REQUEST_TIMEOUT_SECONDS,
    call_scheduler,
    check_workers,
    fetch_worker_versions,
    get_local_versions,
    submit_pickled,
    translate_version_error,
)
from distfs.cluster.worker_monitor import COORDINATOR_RESOURCE
from distfs.errors import ClusterError, DistfsError, InputError
from distfs.jobs import record_files
from distfs.jobs.coordinator_task import CRASH_HINT, run_coordinator
from distfs.jobs.record import JobRecord, generate_job_id, generate_unique_name, get_payload_name, is_job_id
from distfs.jobs.registry import JobRegistry


@contextmanager
def open_job_client(scheduler: str) -> Iterator[JobClient]:
    """Yield a client for the jobs of the scheduler at the address `scheduler`."""
    with open_connection(scheduler) as client:
        try:
            registry = JobRegistry(client)
            registry.release_unused_resources()
            yield JobClient(registry)
        except DistfsError:
            raise
        except (OSError, asyncio.CancelledError) as error:
            raise ClusterError(
                f"Lost the scheduler at {scheduler}. If it restarts, `distfs resume ID` continues a job."
            ) from error


class JobClient:
    """Submits, queries, cancels and resumes the jobs in `registry`."""

    def __init__(self, registry: JobRegistry) -> None:
        self._registry = registry
        self._client = registry.client

    def submit_job(
        self,
        payload: Callable[[], Any],
        data_description: str,
        output_url: str | None,
        command: str | None = None,
    ) -> JobRecord:
        """Start a job. Its coordinator calls `payload` for the plan, the row count and the reading report."""
        try:
            pickled_payload = cloudpickle.dumps(payload)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"The estimator or scorer cannot be sent to the cluster: {error}") from error
        if output_url:
            self._require_unused_output(output_url)
        record = JobRecord(
            generate_job_id(), data_description, _get_timestamp(), out=output_url, command=command
        )
        return self._start_coordinator(record, pickled_payload=pickled_payload)

    def get_dashboard_url(self) -> str | None:
        """Return the URL of the dashboard page that shows the jobs."""
        return mount_dashboard(self._client)

    def get_record(self, job_id: str) -> JobRecord:
        """Return the record of `job_id` from the scheduler, or else from a worker's storage."""
        if record := self._registry.read_record(job_id):
            return self._reconcile_record(record)
        if is_job_id(job_id):
            stored_records = self._fetch_stored_records(partial(record_files.find_records, job_id))
            if stored_records:
                return stored_records[0]
        if self._list_workers():
            detail = "no worker has a record of it"
        else:
            detail = "no worker is available to search for its journal"
        raise InputError(f"The scheduler has no job {job_id!r}, and {detail}. `distfs jobs` lists the jobs.")

    def list_records(self) -> list[JobRecord]:
        """Return one record for each job, oldest first. The scheduler's records take precedence."""
        stored_records = self._fetch_stored_records(record_files.read_all_records)
        records_by_id = {record.id: record for record in reversed(stored_records)}
        for record in self._registry.read_all_records():
            records_by_id[record.id] = self._reconcile_record(record)
        return sorted(records_by_id.values(), key=lambda record: record.submitted_at)

    def cancel_job(self, job_id: str) -> JobRecord:
        """Cancel `job_id` if it is active. Its coordinator stops at the next heartbeat."""
        while (record := self._registry.read_record(job_id)) and record.is_active:
            if cancelled_record := self._registry.update_record(record, state="cancelled"):
                self._registry.release_unused_resources()
                # A worker with another Python version must not prevent a cancellation.
                addresses = [
                    address
                    for address, versions in fetch_worker_versions(self._client).items()
                    if versions["Python"] == PYTHON_VERSION
                ]
                self._run_on_workers(partial(record_files.write_record, cancelled_record), addresses)
        return self.get_record(job_id)

    def resume_job(self, job_id: str) -> JobRecord:
        """Restart `job_id` if it failed, was cancelled or is unknown to the scheduler."""
        if is_job_id(job_id) and not self._list_workers() and not self._registry.read_record(job_id):
            # Workers reconnect some time after a scheduler restarts. The coordinator will find the journal.
            return self._start_coordinator(JobRecord(job_id, "", _get_timestamp()))
        record = self.get_record(job_id)
        if record.is_active or record.state == "finished":
            return record
        source_record = self._find_record_with_journal(record)
        queued_record = JobRecord(
            source_record.id,
            source_record.data,
            source_record.submitted_at,
            out=source_record.out,
            command=source_record.command,
            journal=source_record.journal,
        )
        previous_record = record if self._registry.read_record(job_id) else None
        return self._start_coordinator(queued_record, previous_record=previous_record)

    def _require_unused_output(self, output_url: str) -> None:
        for record in self._registry.read_all_records():
            if record.is_active and record.out == output_url:
                raise InputError(
                    f"Job {record.id} is already writing to {output_url}. Choose another output directory."
                )

    def _find_record_with_journal(self, record: JobRecord) -> JobRecord:
        if record.journal:
            return record
        # A resume that failed before it read the record file left a record without the journal's URL.
        for stored_record in self._fetch_stored_records(partial(record_files.find_records, record.id)):
            if stored_record.journal:
                return stored_record
        raise InputError(f"Job {record.id} ended before it had a journal. Submit it again.")

    def _start_coordinator(
        self,
        record: JobRecord,
        pickled_payload: bytes | None = None,
        previous_record: JobRecord | None = None,
    ) -> JobRecord:
        """Submit the coordinator task and register `record`. A resumed job has no `pickled_payload`."""
        check_workers(self._client, get_local_versions())
        task_key = generate_unique_name(record.id)
        has_resource = any(COORDINATOR_RESOURCE in worker["resources"] for worker in self._list_workers())
        future = submit_pickled(
            self._client,
            partial(run_coordinator, record.id, task_key, get_local_versions() if pickled_payload else None),
            key=task_key,
            priority=1,  # before other jobs' evaluations
            resources={COORDINATOR_RESOURCE: 1} if has_resource else None,
        )
        # The payload is not part of the task, since the scheduler may keep a reference to a released task.
        datasets: dict[str, Any] = {task_key: future, get_payload_name(task_key): pickled_payload}
        self._client.publish_dataset(**datasets)
        if not self._registry.insert_record(replace(record, task=task_key), previous_record):
            self._registry.unpublish_task(task_key)
        return self.get_record(record.id)

    def _reconcile_record(self, record: JobRecord) -> JobRecord:
        """Correct `record` by the state of its Dask task, since a dead coordinator cannot update it."""
        if not record.is_active:
            return record
        task_state = self._registry.get_task_state(record.task)
        if task_state in (None, "erred", "memory"):
            reason = self._describe_coordinator_failure(record)
            failed_record = self._registry.update_record(record, state="failed", reason=reason)
            self._registry.release_unused_resources()
            return failed_record or self.get_record(record.id)
        if task_state == "processing" and record.state == "running":
            return record
        if not self._list_workers():
            reason = "The cluster has no workers."
        elif task_state == "no-worker":
            reason = "No worker can run a coordinator at present."
        else:
            reason = "It is waiting for a free thread or coordinator slot on a worker."
        return replace(record, state="queued", reason=reason)

    def _describe_coordinator_failure(self, record: JobRecord) -> str:
        future = self._client.get_dataset(record.task, default=None)
        error = None if future is None or future.cancelled() else future.exception(REQUEST_TIMEOUT_SECONDS)
        if isinstance(error, KilledWorker):
            return f"Workers died repeatedly before the coordinator could start. {CRASH_HINT}"
        if version_error := translate_version_error(error):
            return str(version_error)
        if isinstance(error, Exception):
            return f"The coordinator could not run. {type(error).__name__}: {error}"
        return "Dask dropped the coordinator's task, as it does when a cluster is restarted."

    def _list_workers(self) -> list[dict[str, Any]]:
        return list(call_scheduler(self._client, "identity", n_workers=-1)["workers"].values())

    def _fetch_stored_records(self, read_records: Callable[[], list[JobRecord]]) -> list[JobRecord]:
        """Return the results of `read_records` on all workers, with finished records first.

        Workers without shared storage may each have a record of the same job.
        """
        addresses = check_workers(self._client, {"Python": PYTHON_VERSION})
        records_by_worker = self._run_on_workers(read_records, addresses)
        records = [record for worker_records in records_by_worker.values() for record in worker_records]
        return sorted(records, key=lambda record: record.state != "finished")

    def _run_on_workers(self, function: Callable[[], Any], addresses: list[str]) -> dict[str, Any]:
        """Return the results of `function` on the workers at `addresses`, omitting workers that fail.

        The caller must have checked their Python version. No task thread is needed, since all may be busy.
        """

        async def call_pickled_function(pickled_function: bytes) -> bytes:
            return await asyncio.to_thread(lambda: pickle.dumps(pickle.loads(pickled_function)()))

        responses = self._client.run(
            call_pickled_function,
            cloudpickle.dumps(function),
            workers=addresses,
            on_error="ignore",
            callback_timeout=REQUEST_TIMEOUT_SECONDS,
        )
        return {address: pickle.loads(response) for address, response in responses.items()}


def _get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
