"""The listener that shows a run on its cluster's dashboard."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from time import monotonic
from typing import Any
from uuid import uuid4
from weakref import WeakSet

from distfs.events import (
    Estimated,
    Event,
    Listener,
    OuterProgress,
    TileFinished,
)
from distfs.reporting.history import ReportData, SearchHistory, to_finite_or_none
from distfs.reporting.status import CurrentBatch
from distfs.reporting.text import print_to_stderr
from distfs.result import Result
from distfs.selection.plan import Plan
lazy from distfs.cluster.dashboard_routes import DashboardClient

POST_SECONDS = 1.0
MAX_SAMPLES = 120
MAX_WORKERS = 32
INITIAL_SAMPLE_SECONDS = 0.5
RATE_WINDOW_SAMPLES = 5
MIN_WINDOW_SECONDS = 1e-3
RUN_ID_LENGTH = 10

logger = logging.getLogger(__name__)
_announced_clients: WeakSet[Any] = WeakSet()


@contextmanager
def publish_progress(
    get_client: Callable[[], Any],
    plan: Plan,
    title: str = "",
    job_id: str | None = None,
    announce: bool = False,
) -> Iterator[Listener]:
    """Yield a listener that posts the run. With `announce`, print the page's URL once for each cluster."""

    def connect_dashboard() -> DashboardClient | None:
        client = get_client()
        if client is None:
            return None
        dashboard = DashboardClient(client, job_id or uuid4().hex[:RUN_ID_LENGTH])
        if announce and client not in _announced_clients and (url := dashboard.get_url()):
            _announced_clients.add(client)
            print_to_stderr(f"Watch it at {url}")
        return dashboard

    publisher = DashboardPublisher(connect_dashboard, title, plan.max_time)
    state = "failed"
    try:
        yield publisher
        state = "finished"
    except KeyboardInterrupt:
        state = "cancelled"
        raise
    finally:
        publisher.close(state)


class ThroughputHistory:
    """Each worker's evaluation count over time. The sampling interval grows, so that the size is bounded."""

    def __init__(self) -> None:
        self.counts: dict[str, float] = defaultdict(float)
        self._samples: list[tuple[float, dict[str, float]]] = [(0.0, {})]
        self._sample_seconds = INITIAL_SAMPLE_SECONDS

    def take_snapshot(self, elapsed_seconds: float) -> ReportData:
        """Record a sample if the sampling interval has elapsed. Return the samples and per-worker rates."""
        if elapsed_seconds - self._samples[-1][0] >= self._sample_seconds:
            self._samples.append((round(elapsed_seconds, 2), dict(self.counts)))
        if len(self._samples) > MAX_SAMPLES:
            self._samples = self._samples[::2]
            self._sample_seconds = 2 * elapsed_seconds / MAX_SAMPLES
        window_start, start_counts = self._samples[max(0, len(self._samples) - RATE_WINDOW_SAMPLES)]
        window_seconds = max(elapsed_seconds - window_start, MIN_WINDOW_SECONDS)
        rates = {
            worker: (count - start_counts.get(worker, 0)) / window_seconds
            for worker, count in self.counts.items()
        }
        workers = list(self.counts)[-MAX_WORKERS:]
        return {
            "seconds": [sampled_at for sampled_at, _ in self._samples],
            "workers": {
                worker: [round(counts.get(worker, 0), 2) for _, counts in self._samples] for worker in workers
            },
            "rates": {worker: rates[worker] for worker in workers},
            "rate": sum(rates.values()),
        }


class DashboardPublisher:
    """A listener that posts updates. It retries `connect`, since a cluster may start during the run."""

    def __init__(
        self, connect: Callable[[], DashboardClient | None], title: str, max_time: float | None
    ) -> None:
        self._connect = connect
        self._title = title
        self._result = Result()
        self._outer_progress: ReportData | None = None
        self._dashboard: DashboardClient | None = None
        self._history = SearchHistory(self._result)
        self._throughput = ThroughputHistory()
        self._batch = CurrentBatch()
        self._start_timestamp = datetime.now(UTC).isoformat(timespec="seconds")
        self._started_at = monotonic()
        self._ends_at = max_time and self._started_at + max_time
        self._next_post_at = 0.0

    def __call__(self, event: Event) -> None:
        self._result(event)
        self._batch(event)
        match event:
            case TileFinished():
                self._throughput.counts[event.worker] += self._batch.evaluation_count * event.share
            case OuterProgress():
                self._outer_progress = asdict(event)
            case Estimated():
                self._ends_at = monotonic() + event.seconds_left
        if monotonic() >= self._next_post_at:
            self._post_update("running")

    def close(self, state: str) -> None:
        if self._dashboard:
            self._post_update(state)
            self._dashboard.close()

    def _post_update(self, state: str) -> None:
        self._next_post_at = monotonic() + POST_SECONDS
        try:
            self._dashboard = self._dashboard or self._connect()
            if self._dashboard and self._dashboard.is_open:
                self._dashboard.post_update(
                    json.dumps(self._build_header(state)), json.dumps(self._build_details())
                )
        except Exception:  # a dashboard error must not fail the run
            logger.debug("Failed to post the dashboard update (state=%r).", state, exc_info=True)

    def _build_header(self, state: str) -> ReportData:
        run = self._result.run
        stage = f"filtering ({self._batch.filter_name})" if self._batch.filter_name else self._result.stage
        return {
            "title": self._title or f"{run.n_rows:,} rows by {len(run.names):,} columns",
            "search": run.search,
            "state": state,
            "stage": stage if self._result.stop_reason is None else "assessing",
            "started_at": self._start_timestamp,
        }

    def _build_details(self) -> ReportData:
        now = monotonic()
        is_searching = self._result.stop_reason is None
        assessment = self._result.assessment and {
            name: to_finite_or_none(value)
            for name, value in asdict(self._result.assessment).items()
            if isinstance(value, int | float)
        }
        return self._history.build_report_data() | {
            "seconds": now - self._started_at,
            "seconds_left": max(0.0, self._ends_at - now) if self._ends_at and is_searching else None,
            "outer": self._outer_progress,
            "n_moves": self._batch.size,
            "share": min(1.0, self._batch.completed_share),
            "pace": self._throughput.take_snapshot(now - self._started_at),
            "assessment": assessment,
        }
