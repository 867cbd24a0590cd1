"""Copies of job records in the workers' storage, which survive a scheduler restart."""

import json
from dataclasses import asdict, replace

from distfs.jobs.record import JobRecord
lazy from distfs.runs.storage import StorageDirectory, open_directory, resolve_run_url

FORMAT_VERSION = 1
RECORDS_DIRECTORY = "jobs"
RESTART_REASON = "The scheduler has no record of this job, so it was probably restarted."


def open_storage(name: str = "") -> StorageDirectory:
    """Return the subdirectory `name` of this process's runs directory."""
    return open_directory(resolve_run_url(name))


def write_record(record: JobRecord) -> None:
    """Store `record`. If it has no journal URL yet, preserve the stored URL for the next resume."""
    if not record.journal:
        stored_records = find_records(record.id)
        if stored_records and stored_records[0].journal:
            record = replace(stored_records[0], state=record.state, reason=record.reason)
    content = json.dumps({"version": FORMAT_VERSION, "job": asdict(record)})
    open_storage(RECORDS_DIRECTORY).replace(f"{record.id}.json", content.encode())


def find_records(job_id: str) -> list[JobRecord]:
    """Return a list with the stored record of `job_id`, or an empty list."""
    directory = open_storage(RECORDS_DIRECTORY)
    file_name = f"{job_id}.json"
    return _parse_records(directory.read(file_name)) if directory.has_entry(file_name) else []


def read_all_records() -> list[JobRecord]:
    """Return all stored records without their summaries, which may be large."""
    return [
        replace(record, summary=None)
        for file_name, content in open_storage().read_all(RECORDS_DIRECTORY).items()
        if file_name.endswith(".json")
        for record in _parse_records(content)
    ]


def _parse_records(content: bytes) -> list[JobRecord]:
    """Return a list with the record in `content`, or an empty list for another format version."""
    document = json.loads(content)
    if document["version"] != FORMAT_VERSION:
        return []
    record = JobRecord(**document["job"])
    # A file is used only if the scheduler has no record, so an active job must have been interrupted.
    if record.is_active:
        record = replace(record, state="failed", reason=RESTART_REASON, progress="")
    return [record]
