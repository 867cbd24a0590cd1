"""The records of a cluster's jobs, stored in its scheduler's metadata.

The scheduler may lack distfs, so it is sent only plain values and nested functions, which are pickled by
value. Requests use `call_scheduler` where the client's equivalent method has no timeout.
"""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from distributed import Client

from distfs.cluster.dashboard_routes import JOBS_KEY
from distfs.cluster.versions import REQUEST_TIMEOUT_SECONDS, call_scheduler, run_on_scheduler
from distfs.jobs.record import ACTIVE_STATES, NAME_PREFIX, JobRecord, get_payload_name


class JobRegistry:
    def __init__(self, client: Client) -> None:
        self.client = client

    def read_record(self, job_id: str) -> JobRecord | None:
        fields = call_scheduler(self.client, "get_metadata", keys=[JOBS_KEY, job_id], default=None)
        return None if fields is None else JobRecord(**fields)

    def read_all_records(self) -> list[JobRecord]:
        fields_by_job = call_scheduler(self.client, "get_metadata", keys=[JOBS_KEY], default={})
        return [JobRecord(**fields) for fields in fields_by_job.values()]

    def insert_record(self, record: JobRecord, previous_record: JobRecord | None) -> JobRecord | None:
        """Replace `previous_record` with `record`. Return None if a concurrent submission did so first."""
        expected = {"task": previous_record.task if previous_record else None}
        return self._compare_and_swap(record.id, expected, asdict(record))

    def update_record(self, record: JobRecord, **changes: Any) -> JobRecord | None:
        """Apply `changes`. Return None if the job's task, attempt or state no longer matches `record`."""
        expected = {"task": record.task, "attempt": record.attempt, "state": record.state}
        return self._compare_and_swap(record.id, expected, changes)

    def set_progress(self, job_id: str, progress: str) -> None:
        """Set `progress` unconditionally. `update_record` would add a line to the scheduler's log."""
        call_scheduler(self.client, "set_metadata", keys=[JOBS_KEY, job_id, "progress"], value=progress)

    def _compare_and_swap(
        self, job_id: str, expected: dict[str, Any], changes: dict[str, Any]
    ) -> JobRecord | None:
        def swap_fields(dask_scheduler: Any) -> dict[str, Any] | None:
            # Atomic, since the scheduler has one thread.
            fields = dask_scheduler.get_metadata([JOBS_KEY, job_id], {})
            if any(fields.get(name) != value for name, value in expected.items()):
                return None
            dask_scheduler.set_metadata([JOBS_KEY, job_id], fields | changes)
            return fields | changes

        updated_fields = run_on_scheduler(self.client, swap_fields)
        return None if updated_fields is None else JobRecord(**updated_fields)

    def get_task_state(self, task_key: str) -> str | None:
        return call_scheduler(self.client, "get_task_status", keys=[task_key])[task_key]

    def unpublish_task(self, task_key: str) -> None:
        for dataset_name in (get_payload_name(task_key), task_key):
            self.client.unpublish_dataset(dataset_name)

    def reset_failure_count(self, task_key: str) -> None:
        """Reset Dask's count of worker deaths for `task_key`, which fails the task when it reaches 4."""

        def reset_suspicious_count(dask_scheduler: Any) -> None:
            if task_key in dask_scheduler.tasks:
                dask_scheduler.tasks[task_key].suspicious = 0

        run_on_scheduler(self.client, reset_suspicious_count)

    def release_unused_resources(self) -> None:
        """Remove the table plugins and published tasks of ended jobs and dead coordinators."""

        def find_unused_resources(dask_scheduler: Any) -> tuple[list[str], list[str]]:
            jobs = dask_scheduler.get_metadata([JOBS_KEY], {}).values()
            running_attempts = tuple(job["attempt"] for job in jobs if job["state"] == "running")
            unused_plugins = [
                name
                for name in dask_scheduler.worker_plugins
                if name.startswith(NAME_PREFIX) and not name.startswith(running_attempts)
            ]
            return unused_plugins, [job["task"] for job in jobs if job["state"] not in ACTIVE_STATES]

        plugin_names, ended_task_keys = run_on_scheduler(self.client, find_unused_resources)
        dataset_names = self.client.list_datasets(callback_timeout=REQUEST_TIMEOUT_SECONDS)
        for task_key in set(ended_task_keys).intersection(dataset_names):
            self.unpublish_task(task_key)
        for name in plugin_names:
            with suppress(ValueError, OSError):  # another client removed it, or a worker has just died
                call_scheduler(self.client, "unregister_worker_plugin", name=name)
