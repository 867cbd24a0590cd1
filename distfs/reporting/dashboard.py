"""The responses of the page at /distfs. The scheduler imports this at the page's first request."""

import json
from collections.abc import Mapping
from time import time
from typing import Any

from distfs.reporting.history import ReportData
from distfs.reporting.html import get_script, render_template
from distfs.reporting.plot_data import build_series

MAX_LISTED_RUNS = 50
STALE_SECONDS = 30  # a running search posts every second


def build_response(
    path: str, requested_id: str, runs: Mapping[str, tuple[float, str, str]], jobs: Mapping[str, ReportData]
) -> tuple[str, str]:
    """Return the content type and body for `path`. `runs` has (timestamp, header JSON, details JSON)."""
    if path == "script.js":
        return "text/javascript", get_script()
    if path == "state":
        return "application/json", json.dumps(_build_state(requested_id, runs, jobs))
    return "text/html", render_template("dashboard.html")


def _build_state(
    requested_id: str, runs: Mapping[str, tuple[float, str, str]], jobs: Mapping[str, ReportData]
) -> ReportData:
    entries: dict[str, dict[str, Any]] = {
        name: json.loads(header) | {"id": name, "is_stale": time() - posted_at > STALE_SECONDS}
        for name, (posted_at, header, _) in runs.items()
    }
    for name, job in jobs.items():  # only a job's record has its cancellation or failure
        job_fields = {"title": job["data"], "started_at": job["submitted_at"], "is_job": True}
        entries[name] = (
            entries.get(name, {}) | job_fields | {key: job[key] for key in ("id", "state", "reason")}
        )
    listed_entries = sorted(entries.values(), key=_get_sort_key, reverse=True)[:MAX_LISTED_RUNS]
    current_entry = entries.get(requested_id) or next(iter(listed_entries), None)
    details = (
        json.loads(runs[current_entry["id"]][2]) if current_entry and current_entry["id"] in runs else None
    )
    return {
        "html": render_template(
            "live.html", listed=listed_entries, n_runs=len(entries), shown=current_entry, report_data=details
        ),
        "series": build_series(details, details and details["assessment"]),
    }


def _get_sort_key(entry: ReportData) -> tuple[bool, bool, str]:
    is_running = entry["state"] == "running" and not entry.get("is_stale")
    return is_running, entry["state"] == "queued", entry["started_at"]
