"""The record of a job, and the names of its resources in Dask."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal
from uuid import uuid4

NAME_PREFIX = "distfs-job-"  # of coordinators' task keys, and of the plugins that store their tables
PAYLOAD_SUFFIX = "-recipe"  # fixed, since a scheduler may store the datasets of an earlier release
JOB_ID_LENGTH = 10
ACTIVE_STATES = ("queued", "running")
STATUS_FIELDS = ("id", "state", "reason", "progress", "data", "submitted_at", "journal")

type JobState = Literal["queued", "running", "finished", "failed", "cancelled"]


@dataclass(frozen=True)
class JobRecord:
    """A job's state. The field names are stored in the scheduler's metadata and in record files."""

    id: str
    data: str  # a human-readable description of the input
    submitted_at: str
    state: JobState = "queued"
    reason: str = ""  # why the job is queued or failed
    out: str | None = None  # the requested URL of the run directory
    command: str | None = None  # the command line that repeats the job, for its report
    journal: str | None = None  # the URL of the run directory, once a coordinator has opened it
    task: str = ""  # the coordinator's task key and dataset name; new at each resume
    attempt: str = ""  # the only execution of that task that may write; also the name of its table plugin
    n_idle_starts: int = 0  # coordinator starts since a fit last finished
    progress: str = ""
    cautions: Sequence[str] = ()  # about the data; shown with the score in `progress`
    summary: str | None = None  # as JSON, since Dask would convert its lists to tuples

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE_STATES

    def get_status(self) -> dict[str, Any]:
        """Return the public fields, which form the job's status."""
        status = {name: getattr(self, name) or None for name in STATUS_FIELDS}
        return status | {"cautions": list(self.cautions)}


def generate_job_id() -> str:
    return uuid4().hex[:JOB_ID_LENGTH]


def is_job_id(text: str) -> bool:
    return len(text) == JOB_ID_LENGTH and bool(re.fullmatch("[0-9a-f]+", text))


def get_payload_name(task_key: str) -> str:
    """Return the name of the published dataset that contains the pickled payload of the task `task_key`."""
    return f"{task_key}{PAYLOAD_SUFFIX}"


def generate_unique_name(job_id: str) -> str:
    """Return a new name, so that a dead coordinator's resources are distinct from its successor's."""
    return f"{NAME_PREFIX}{job_id}-{uuid4().hex}"
