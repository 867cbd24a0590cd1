"""One selection on one outer split, scored on that split's held-out rows."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import batched
from math import inf, nan
from time import monotonic

from distfs.cluster.backend import ExecutionBackend
from distfs.events import BatchStarted, BatchTimed, Event, Finished, Listener, Started, TileFinished
from distfs.execution.executor import Executor
from distfs.result import Result
from distfs.runner import Display, RunOutput, run_plan
from distfs.runs import RunDirectory
from distfs.runs.migration import match_comparison_format
from distfs.runs.ownership import TRIAL_FILE, check_replaceable, write_output
from distfs.runs.storage import open_directory
from distfs.selection.holdout import is_estimator_required, score_subsets_on_holdout
from distfs.selection.plan import Plan

FORMAT = 1
PATH_TIME_SHARE = 0.25  # the extra time for scoring a plan's path, as a fraction of its `max_time`


@dataclass(frozen=True)
class Trial:
    """The result of one search on one outer split. Scores are held-out scores, or NaN if undefined."""

    features: list[str]
    size: int  # a group of columns counts once
    score: float
    all_features_score: float
    n_evaluations: int
    seconds: float  # of the search
    stop_reason: str
    exact: bool  # whether no step was screened, and every model was trained on all the split's training rows
    path: dict[int, float]  # the score of the search's best subset of each size
    baseline_score: float = nan  # absent from a trial.json of release 0.1.0


class SearchTimer:
    """Times a search, including the original duration of the tasks that are replayed from a journal."""

    def __init__(self) -> None:
        self._started_at = monotonic()
        self._computed_seconds = 0.0  # of the current batch's tasks that were not in the journal
        self.seconds = 0.0

    def __call__(self, event: Event) -> None:
        match event:
            case Started():
                self._started_at = monotonic()
            case BatchStarted():
                self._computed_seconds = 0.0
            case TileFinished():
                self._computed_seconds += event.seconds
            case BatchTimed():
                self._started_at -= max(0.0, event.worker_seconds - self._computed_seconds) / event.slots
            case Finished():
                self.seconds = monotonic() - self._started_at


def run_trial(
    plan: Plan, backend: ExecutionBackend, url: str | None, display: Display, listeners: Iterable[Listener]
) -> Trial:
    """Run `plan`, which has a holdout set. If `url` is set, journal the run there, or resume or load it.

    `url` has the form COMPARISON/METHOD/SPLIT.
    """
    row_count = plan.task_runner.problem.X.shape[0]
    if url:
        comparison_url, method_name, split_name = url.rsplit("/", 2)
        comparison_directory = open_directory(comparison_url or "/")
        comparison_directory.check_contained(f"{method_name}/{split_name}")
        plan = match_comparison_format(comparison_directory, plan)
        if RunDirectory.exists(url):
            resume_url = comparison_directory.url if comparison_directory.has_entry("command.json") else None
            RunDirectory.open_or_create(url, plan, row_count, resume_url=resume_url)  # validates the settings
            check_replaceable(open_directory(url), TRIAL_FILE)
            if trial := _load_trial(url):
                return trial
    timer = SearchTimer()
    scores_by_size: dict[int, float] = {}
    result = run_plan(
        plan,
        backend,
        RunOutput(url, row_count) if url else None,
        display=display,
        listeners=[timer, *listeners],
        is_trial=True,
        on_finish=lambda *arguments: scores_by_size.update(_score_path(*arguments)),
    ).result
    selected_step = result.selected
    assert selected_step
    assert result.assessment
    assessment = result.assessment.to_equal_rows()
    is_filter_sampled = any(stage.short_of_time for stage in result.filtered)
    trial = Trial(
        features=list(result.get_feature_names(selected_step.columns)),
        size=selected_step.size,
        score=assessment.score,
        all_features_score=assessment.all_features_score,
        n_evaluations=result.n_evaluations,
        seconds=timer.seconds,
        stop_reason=str(result.stop_reason),
        exact=not (result.screened or is_filter_sampled)
        and assessment.n_training_rows == plan.summary.n_rows,
        path=dict(sorted({**scores_by_size, selected_step.size: assessment.score}.items())),
        baseline_score=assessment.baseline_score,
    )
    if url:
        write_output(
            open_directory(url), TRIAL_FILE, json.dumps({"format": FORMAT, **asdict(trial)}).encode()
        )
    return trial


def _load_trial(url: str) -> Trial | None:
    """Return the stored trial, or None if it is absent or corrupt, in which case the journal is replayed."""
    directory = open_directory(url)
    if not directory.has_entry(TRIAL_FILE):
        return None
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        stored_fields = json.loads(directory.read(TRIAL_FILE))
        if stored_fields.pop("format") == FORMAT:
            return Trial(
                **stored_fields
                | {"path": {int(size): score for size, score in stored_fields["path"].items()}}
            )
    return None


def _score_path(plan: Plan, result: Result, executor: Executor) -> dict[int, float]:
    """Return the held-out score of the best subset of each size in `result`, except the selected size.

    The largest sizes are omitted if the deadline derived from `plan.max_time` expires.
    """
    assert result.assessment
    row_count = result.assessment.to_equal_rows().n_training_rows
    deadline = monotonic() + PATH_TIME_SHARE * (plan.max_time or inf)
    selected_step = result.selected
    best_steps = [step for _, step in sorted(result.records.items()) if step is not selected_step]
    uses_estimator = is_estimator_required(
        plan.task_runner.problem, plan.summary, [step.columns for step in best_steps]
    )
    scores_by_size: dict[int, float] = {}
    for batch in batched(
        best_steps, executor.slots if plan.max_time else max(1, len(best_steps)), strict=False
    ):
        if monotonic() >= deadline:
            break
        subsets = [step.columns for step in batch]
        scores = score_subsets_on_holdout(
            plan.task_runner, executor, plan.summary, subsets, row_count, uses_estimator
        )
        scores_by_size.update(zip((step.size for step in batch), scores, strict=True))
    return scores_by_size
