"""A run's current state as JSON values of bounded size, for rendering the dashboard and the report."""

from collections.abc import Iterable, Sequence
from math import ceil, isfinite, nan, sqrt
from typing import Any

import numpy as np

from distfs.events import Accepted
from distfs.protocol import Subset
from distfs.result import Result

type ReportData = dict[str, Any]

MAX_POINTS = 300
MAX_NAMES = 100
MAX_TABLE_ROWS = 8
MAX_NAME_LENGTH = 200
MAX_DIVISION_SUBSETS = 60
MAX_DIVISION_POINTS = 20  # for each subset
MAX_DIVISION_NAMES = 5  # for each subset
MAX_FOLDS_FOR_DEVIATION = 50  # more folds are so small that the standard error is shown instead
DIVISION_STAGE = "division"


def downsample_items[T](items: Sequence[T], max_count: int = MAX_POINTS) -> list[T]:
    """Return at most `max_count` evenly spaced elements of `items`, including the last."""
    stride = ceil(len(items) / max_count) or 1
    return list(items[::-stride])[::-1]


def to_finite_or_none(value: float) -> float | None:
    return float(value) if isfinite(value) else None


def _join_names(names: Iterable[str]) -> str:
    text = ", ".join(names)
    return text if len(text) <= MAX_NAME_LENGTH else f"{text[:MAX_NAME_LENGTH]}…"


def _compute_score_dispersion(fold_scores: np.ndarray) -> float:
    if len(fold_scores) < 2:
        return 0.0
    deviation = float(fold_scores.std(ddof=1))
    return deviation if len(fold_scores) <= MAX_FOLDS_FOR_DEVIATION else deviation / sqrt(len(fold_scores))


class SearchHistory:
    """Converts a growing result to report data, and converts each step only once."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._steps: list[ReportData] = []
        self._steps_by_event_id: dict[int, ReportData] = {}
        self._division_steps: list[list[ReportData]] = []  # for each of FFSR's subsets
        self._last_columns: Subset = ()

    def build_report_data(self) -> ReportData:
        """Return the data that report.json stores and the dashboard shows."""
        result = self._result
        run = result.run
        for stage, step in result.steps[len(self._steps) :]:
            self._append_step(stage, step)
        selected_step = None if result.stage == DIVISION_STAGE else result.selected
        curve = [self._steps_by_event_id[id(record)] for _, record in sorted(result.records.items())]
        return {
            "search": run.search,
            "engine": run.engine,
            "scoring": run.scoring,
            "n_rows": run.n_rows,
            "n_columns": len(run.names),
            "n_folds": run.n_folds,
            "n_evaluations": result.n_evaluations,
            "cautions": result.cautions,
            "selected": selected_step and self._describe_selected(selected_step),
            "curve": downsample_items(curve),
            "path": downsample_items(self._steps),
            "latest": self._steps[-MAX_TABLE_ROWS:],
            "teams": self._describe_division(),
            "leaders": self._describe_best_moves(),
            "ranking": [_join_names(names) for names in result.ranking[:MAX_NAMES]],
        }

    def _append_step(self, stage: str, step: Accepted) -> None:
        is_division = stage == DIVISION_STAGE
        # A floating search never returns to its first size, so that size marks a new subset.
        starts_subset = is_division and (
            not self._division_steps or step.size == self._division_steps[0][0]["size"]
        )
        starts_stage = bool(self._steps) and self._steps[-1]["stage"] != stage
        columns = set(step.columns)
        previous_columns = set(() if starts_subset or starts_stage else self._last_columns)
        row = {
            "step": len(self._steps) + 1,
            "stage": stage,
            "size": step.size,
            "score": to_finite_or_none(step.score) or 0.0,
            "spread": to_finite_or_none(_compute_score_dispersion(step.fold_scores)) or 0.0,
            "added": self._label_columns(sorted(columns - previous_columns)),
            "dropped": self._label_columns(sorted(previous_columns - columns)),
        }
        self._steps_by_event_id[id(step)] = row
        self._steps.append(row)
        self._last_columns = step.columns
        if starts_subset:
            self._division_steps.append([])
        if is_division:
            self._division_steps[-1].append(row)

    def _describe_selected(self, selected: Accepted) -> ReportData:
        names = self._result.get_feature_names(selected.columns[:MAX_NAMES])
        features = {"features": [_join_names([name]) for name in names], "n_features": len(selected.columns)}
        return self._steps_by_event_id[id(selected)] | features

    def _describe_division(self) -> list[ReportData]:
        """Describe FFSR's subsets. An unfinished subset's threshold is derived from the last pool entry."""
        pool = self._result.pool
        next_threshold = min(pool[-1].threshold, pool[-1].score) if pool else nan
        subsets = []
        for index, steps in list(enumerate(self._division_steps))[-MAX_DIVISION_SUBSETS:]:
            is_pooled = index < len(pool)
            points = downsample_items(steps, MAX_DIVISION_POINTS)
            subsets.append(
                {
                    "number": index + 1,
                    "steps": [[step["step"], step["score"]] for step in points],
                    "threshold": to_finite_or_none(pool[index].threshold if is_pooled else next_threshold),
                    "features": self._label_columns(pool[index].columns, MAX_DIVISION_NAMES)
                    if is_pooled
                    else None,
                }
            )
        return subsets

    def _describe_best_moves(self) -> list[ReportData]:
        """Describe the `MAX_TABLE_ROWS` top-scoring moves of the latest batch with more than one move."""
        batch = next((batch for _, batch in reversed(self._result.batches) if len(batch.moves) > 1), None)
        if batch is None:
            return []
        base = set(batch.base)
        best_indices = np.argsort(-batch.scores, kind="stable")[:MAX_TABLE_ROWS].tolist()
        return [
            {
                "added": self._label_columns([column for column in batch.moves[index] if column not in base]),
                "dropped": self._label_columns([column for column in batch.moves[index] if column in base]),
                "score": float(batch.scores[index]),
            }
            for index in best_indices
            if isfinite(batch.scores[index])
        ]

    def _label_columns(self, columns: Sequence[int], max_names: int = 1) -> ReportData | None:
        names = [_join_names([self._result.run.names[column]]) for column in columns[:max_names]]
        return {"names": names, "more": len(columns) - len(names)} if names else None
