"""Tracking the workers that are eligible for tasks, and detecting an unreachable cluster."""

import warnings
from concurrent.futures import Future, wait
from math import inf
from time import monotonic
from typing import Any

from distributed import Client

from distfs.cluster.timeouts import get_duration_setting
from distfs.errors import ClusterError, ClusterWarning
from distfs.execution.threads import run_in_background

COORDINATOR_RESOURCE = "coordinator"
POLL_SECONDS = 0.5
NO_WORKERS_WARNING_SECONDS = 10
RESTART_GRACE_SECONDS = 30  # the delay before coordinator workers replace absent regular workers


class WorkerMonitor:
    """Polls the scheduler from a background thread, so that an unresponsive scheduler blocks nothing."""

    _request: Future[Any] | None

    def __init__(self, client: Client) -> None:
        self.thread_counts: dict[str, int] = {}  # of the eligible workers, by address
        self.are_all_eligible = True
        self._client = client
        self._address = client.scheduler and client.scheduler.address
        self._worker_timeout = get_duration_setting("worker-wait", "60s")
        self._scheduler_timeout = get_duration_setting("scheduler-wait", "120s")
        self._eligible_worker_seen_at = monotonic()
        self._ordinary_worker_seen_at = -inf
        self._has_warned = False
        self._request_workers()
        while self._request:
            wait([self._request], POLL_SECONDS)
            self.poll_scheduler()

    def poll_scheduler(self) -> None:
        """Update `thread_counts` without blocking. Raise ClusterError on a disconnection or a timeout."""
        elapsed_seconds = monotonic() - self._requested_at
        if self._client.status != "running":
            raise self._create_connection_error()
        request = self._request
        if request is None:
            if elapsed_seconds > POLL_SECONDS:
                self._request_workers()
        elif request.done():
            self._request = None
            if request.exception():
                raise self._create_connection_error() from request.exception()
            self._update_workers(request.result()["workers"])
        elif elapsed_seconds > self._scheduler_timeout:
            raise ClusterError(
                f"The Dask scheduler at {self._address} has not responded for {self._scheduler_timeout:g} "
                "seconds (distfs.scheduler-wait)."
            )

    def _create_connection_error(self) -> ClusterError:
        return ClusterError(f"Lost the connection to the Dask scheduler at {self._address}.")

    def _request_workers(self) -> None:
        self._requested_at = monotonic()
        self._request = run_in_background(lambda: self._client.scheduler_info(n_workers=-1))

    def _update_workers(self, workers: dict[str, Any]) -> None:
        now = monotonic()
        eligible_addresses = [
            address for address, worker in workers.items() if COORDINATOR_RESOURCE not in worker["resources"]
        ]
        if eligible_addresses:
            self._ordinary_worker_seen_at = now
        elif now - self._ordinary_worker_seen_at > min(RESTART_GRACE_SECONDS, self._worker_timeout / 2):
            eligible_addresses = list(workers)
        self.thread_counts = {address: workers[address]["nthreads"] for address in eligible_addresses}
        self.are_all_eligible = len(eligible_addresses) == len(workers)
        if eligible_addresses:
            self._eligible_worker_seen_at = now
            self._has_warned = False
        else:
            self._report_missing_workers(now - self._eligible_worker_seen_at)

    def _report_missing_workers(self, elapsed_seconds: float) -> None:
        if elapsed_seconds > self._worker_timeout:
            raise ClusterError(
                f"The cluster at {self._address} has had no workers for {self._worker_timeout:g} seconds. "
                "Start workers with `dask worker`, or increase the timeout DASK_DISTFS__WORKER_WAIT."
            )
        if elapsed_seconds > NO_WORKERS_WARNING_SECONDS and not self._has_warned:
            self._has_warned = True
            warnings.warn(f"Waiting for workers to join {self._address}.", ClusterWarning, stacklevel=1)
