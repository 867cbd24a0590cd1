"""The listener that publishes a job's progress, and stops a cancelled or superseded coordinator."""

from time import monotonic

from distfs.events import Event, Started, TileFinished
from distfs.jobs.record import JobRecord
from distfs.jobs.registry import JobRegistry
from distfs.reporting.status import Status

INTERVAL_SECONDS = 0.5


class JobSupersededError(Exception):
    """The job was cancelled, or has a newer coordinator."""


class Heartbeat:
    def __init__(self, registry: JobRegistry, record: JobRecord) -> None:
        self._registry = registry
        self._record = record
        self._status = Status()
        self._has_finished_tile = False
        self._published_at = monotonic()

    def __call__(self, event: Event) -> None:
        self._status(event)
        if isinstance(event, Started) and event.cautions:
            self._registry.update_record(self._record, cautions=list(event.cautions))
        if isinstance(event, TileFinished) and not self._has_finished_tile:
            self._has_finished_tile = True
            self._registry.update_record(self._record, n_idle_starts=0)
        if monotonic() - self._published_at > INTERVAL_SECONDS:
            self._publish_progress()

    def _publish_progress(self) -> None:
        record = self._registry.read_record(self._record.id)
        if record is None or record.state != "running" or record.attempt != self._record.attempt:
            raise JobSupersededError
        self._registry.set_progress(record.id, str(self._status))
        self._published_at = monotonic()
