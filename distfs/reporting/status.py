"""The progress line that the terminal and a job's status share."""

from time import monotonic

from distfs.coordinator.time_estimate import format_duration
from distfs.events import (
    Accepted,
    BatchScored,
    BatchStarted,
    Estimated,
    Event,
    FilterStarted,
    Finished,
    OuterProgress,
    Recalled,
    StageStarted,
    Started,
    TileFinished,
)

MIN_STEP_ESTIMATE_SECONDS = 2


class CurrentBatch:
    """A listener that tracks the progress of the current batch."""

    def __init__(self) -> None:
        self._start_batch("", 0, 0.0)

    def __call__(self, event: Event) -> None:
        match event:
            case BatchStarted():
                self._start_batch("", len(event.moves), len(event.moves) * event.share)
            case FilterStarted():
                self._start_batch(event.name, event.n_items, 0.0)
            case Recalled():
                self.completed_share += event.share
            case TileFinished():
                self.completed_share += event.share
                self._computed_share += event.share

    def _start_batch(self, filter_name: str, size: int, evaluation_count: float) -> None:
        self.filter_name = filter_name
        self.size = size
        self.evaluation_count = evaluation_count
        self.completed_share = 0.0
        self._computed_share = 0.0  # excludes the tiles that were read from the journal
        self._started_at = monotonic()

    @property
    def seconds_left(self) -> float:
        if not self._computed_share:
            return 0
        return (monotonic() - self._started_at) * (1 - self.completed_share) / self._computed_share


class Status:
    """A listener whose string is the progress line. Fields without a value are omitted."""

    def __init__(self) -> None:
        self.batch = CurrentBatch()
        self._stage = ""
        self._scoring = "score"
        self._last_step: Accepted | None = None
        self._outer_progress: OuterProgress | None = None
        self._seconds_left: float | None = None
        self._evaluation_count = 0

    def __call__(self, event: Event) -> None:
        self.batch(event)
        match event:
            case Started():
                self._stage = event.search
                self._scoring = event.scoring
            case StageStarted():
                self._stage = event.name
                self._last_step = None
            case Finished():
                self._stage = "assessing"
                self._seconds_left = None
            case OuterProgress():
                self._outer_progress = event
            case Estimated():
                self._seconds_left = event.seconds_left
            case BatchScored():
                self._evaluation_count += len(event.moves)
            case Accepted():
                self._last_step = event

    def __str__(self) -> str:
        fields = [self._stage]
        evaluation_count = self._evaluation_count
        if self._outer_progress:
            fields.append(f"{self._outer_progress.n_done}/{self._outer_progress.n_folds} outer folds done")
            evaluation_count += self._outer_progress.n_evaluations
        if self._last_step:
            size = self._last_step.size
            fields.append("1 feature" if size == 1 else f"{size} features")
            fields.append(f"{self._scoring} {self._last_step.score:.4g}")
        fields.append(self._describe_batch())
        if evaluation_count:
            fields.append(f"{evaluation_count:,} evaluations")
        if self._seconds_left is not None:
            fields.append(f"ETA {format_duration(self._seconds_left)}")
        return ", ".join(filter(None, fields))

    def _describe_batch(self) -> str:
        batch = self.batch
        # A nested assessment interleaves several searches, so it has no single current batch.
        if not batch.size or self._outer_progress:
            return ""
        counts = f"{round(min(1, batch.completed_share) * batch.size):,}/{batch.size:,}"
        if batch.filter_name:
            return f"filter {batch.filter_name} {counts} items"
        if self._seconds_left is not None and batch.seconds_left >= MIN_STEP_ESTIMATE_SECONDS:
            return f"{counts} candidates ({batch.seconds_left:.0f} s left)"
        return f"{counts} candidates"
