"""A plan that also repeats its entire selection in each outer fold."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from math import nan
from time import monotonic

import numpy as np

from distfs.core.feature_groups import FeatureGroups
from distfs.errors import InputError
from distfs.events import (
    Assessed,
    BatchScored,
    BatchTimed,
    Event,
    Listener,
    Nested,
    OuterProgress,
    TileFinished,
    Waiting,
)
from distfs.execution.batches import BatchScorer
from distfs.execution.checkpoint_store import CheckpointStore, CompletedTile
from distfs.execution.executor import Executor, ExecutorProxy
from distfs.execution.multiplexer import run_concurrently
from distfs.execution.task_runner import TaskResult, TaskRunner
from distfs.execution.tasks import Task
from distfs.result import Result
from distfs.selection import tuning
from distfs.selection.holdout import Estimate, build_comparison_fields
from distfs.selection.plan import Plan

MIN_TIME_SHARE = 0.5  # of an equal share of the time limit, even if compilation has used more


def create_nested_plan(final_plan: Plan, outer_plans: Sequence[Plan]) -> Plan:
    """Combine `final_plan`, on all rows, with `outer_plans`, which have holdouts and share its table."""
    task_runner = TaskRunner(final_plan.task_runner.problem, final_plan.task_runner.engine_type)
    task_runner.outer = [plan.task_runner for plan in outer_plans]
    return NestedPlan(**vars(replace(final_plan, task_runner=task_runner, outer=outer_plans)))


@dataclass(frozen=True)
class NestedPlan(Plan):
    def execute(
        self,
        executor: Executor,
        listeners: Iterable[Listener] = (),
        started_at: float | None = None,
        checkpoint_store: CheckpointStore | None = None,
    ) -> Result:
        """Run every selection. `listeners` receive the final selection's events and `OuterProgress`."""
        checkpoint_store = checkpoint_store or CheckpointStore()
        router = _EventRouter(listeners, self)
        run_selection = partial(self._run_selection, router, started_at or monotonic(), checkpoint_store)
        selections = [partial(run_selection, fold) for fold in [*range(len(self.outer)), None]]
        router.emit_event(self.summary)
        router.emit_progress()
        if self.max_time:
            if self.is_tuned:  # otherwise the import would use the first selection's share
                scorer = BatchScorer(executor, router.forward_outer_event, checkpoint_store=checkpoint_store)
                tuning.warm_up_tuning(scorer, (0,), self.sample_sizes)
            *outer_results, result = self._run_selections_sequentially(executor, selections)
        else:
            *outer_results, result = run_concurrently(
                executor, selections, partial(router.emit_event, Waiting())
            )
        assessment = combine_assessments(outer_results, self.feature_groups)
        result(assessment)
        router.emit_event(assessment)
        return result

    def _run_selections_sequentially(
        self, executor: Executor, selections: Sequence[Callable[[Executor], Result]]
    ) -> list[Result]:
        """Run timed `selections` in order, since each plans from its throughput on the entire cluster."""
        try:
            return [selection(executor) for selection in selections]
        except InputError as error:
            raise InputError(
                f"{len(selections)} selections share the time limit of {self.max_time:g} s. "
                f"In one of them: {error}"
            ) from error

    def _run_selection(
        self,
        router: _EventRouter,
        started_at: float,
        checkpoint_store: CheckpointStore,
        fold: int | None,
        executor: Executor,
    ) -> Result:
        """Run the selection of outer fold `fold`, or the final selection if `fold` is None."""
        plan = self if fold is None else self.outer[fold]
        if self.max_time:
            elapsed_seconds = checkpoint_store.resolve_elapsed_seconds(monotonic() - started_at)
            remaining_count = 1 if fold is None else len(self.outer) - fold + 1
            min_time = MIN_TIME_SHARE * self.max_time / (len(self.outer) + 1)
            plan = replace(plan, max_time=max(min_time, (self.max_time - elapsed_seconds) / remaining_count))
            fold_store = FoldCheckpointStore(checkpoint_store, fold, elapsed_seconds)
        else:  # concurrent selections need a copy each, since a journal has one current batch
            fold_store = FoldCheckpointStore(copy(checkpoint_store), fold, 0.0)
        listener = router.forward_final_event if fold is None else router.forward_outer_event
        fold_executor = FoldExecutor(executor, plan.task_runner, fold)
        return Plan.execute(plan, fold_executor, [listener], started_at, fold_store)


class _EventRouter:
    """Forwards the final selection's events to `listeners`, and summarizes those of the outer folds."""

    def __init__(self, listeners: Iterable[Listener], plan: Plan) -> None:
        self._listeners = list(listeners)
        self._plan = plan
        self._completed_fold_count = 0
        self._evaluation_count = 0

    def emit_event(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)

    def emit_progress(self) -> None:
        self.emit_event(
            OuterProgress(self._completed_fold_count, len(self._plan.outer), self._evaluation_count)
        )

    def forward_final_event(self, event: Event) -> None:
        if event is not self._plan.summary:  # which is emitted before any selection starts
            self.emit_event(event)

    def forward_outer_event(self, event: Event) -> None:
        match event:
            case TileFinished():
                self.emit_event(replace(event, share=0.0))
            case Waiting():
                self.emit_event(event)
            case BatchScored():
                self._evaluation_count += len(event.moves)
                self.emit_progress()
            case Assessed():
                self._completed_fold_count += 1
                self.emit_progress()


class FoldExecutor(ExecutorProxy):
    """Addresses tasks to one outer fold's problem."""

    def __init__(self, inner: Executor, task_runner: TaskRunner, fold: int | None) -> None:
        super().__init__(inner, task_runner)
        self._fold = fold

    def submit(self, label: Hashable, task: Task) -> None:
        self._inner.submit(label, task.assign_outer_fold(self._fold))

    def collect_results(self) -> list[tuple[Hashable, TaskResult]]:
        return self._inner.collect_results()


class FoldCheckpointStore(CheckpointStore):
    """One outer fold's part of the run's checkpoints. Its elapsed time excludes `offset_seconds`."""

    def __init__(self, inner: CheckpointStore, fold: int | None, offset_seconds: float) -> None:
        self._inner = inner
        self._fold = fold
        self._offset_seconds = offset_seconds

    def begin_batch(self, batch: Task, part_count: int) -> Iterable[CompletedTile]:
        return self._inner.begin_batch(batch.assign_outer_fold(self._fold), part_count)

    def store_tile(self, completed: CompletedTile) -> None:
        self._inner.store_tile(completed)

    def resolve_timing(self, measured_timing: BatchTimed) -> BatchTimed:
        return self._inner.resolve_timing(measured_timing)

    def resolve_elapsed_seconds(self, attempt_seconds: float) -> float:
        return self._inner.resolve_elapsed_seconds(attempt_seconds) - self._offset_seconds


def combine_assessments(results: Sequence[Result], feature_groups: FeatureGroups) -> Assessed:
    """Return the nested assessment, from the outer folds' `results`."""
    folds = [result.assessment for result in results if result.assessment]
    subsets = [result.selected.columns for result in results if result.selected]
    selection_counts = Counter(column for subset in subsets for column in subset)
    is_selected = np.array([[unit[0] in subset for unit in feature_groups.free] for subset in subsets])
    # Forward splits have unequal training sizes, so the ratio is taken for each fold.
    size_ratios = [fold.n_rows / result.run.n_rows for fold, result in zip(folds, results, strict=True)]
    test_train_ratio = float(np.mean(size_ratios))

    def average_folds(assessments: Sequence[Assessed], prefix: str) -> Estimate:
        scores = np.array([getattr(fold, f"{prefix}score") for fold in assessments])
        errors = np.array([getattr(fold, f"{prefix}standard_error") for fold in assessments])
        return Estimate(float(scores.mean()), _compute_standard_error(scores, errors, test_train_ratio))

    equalized_folds = [fold.to_equal_rows() for fold in folds]
    has_reported_rows = all(fold.sample_score is None for fold in folds)
    selected_estimate = average_folds(folds, "")
    selected_equal_rows_estimate = average_folds(equalized_folds, "")
    all_features_estimate = average_folds(equalized_folds, "all_features_")
    return Assessed(
        score=selected_estimate.score,
        standard_error=selected_estimate.error,
        baseline_score=float(np.mean([fold.baseline_score for fold in folds])),
        n_rows=sum(fold.n_rows for fold in folds),
        n_training_rows=min(fold.n_training_rows for fold in folds),
        n_all_features_training_rows=min(fold.n_all_features_training_rows for fold in folds),
        n_all_features=folds[0].n_all_features,
        max_training_rows=max(fold.n_training_rows for fold in folds),
        nested=Nested(
            fold_scores=[fold.score for fold in folds],
            subsets=subsets,
            frequencies={column: count / len(folds) for column, count in selection_counts.most_common()},
            stability=compute_stability(is_selected),
            n_evaluations=sum(result.n_evaluations for result in results),
            exact=not any(result.screened for result in results),
        ),
        **build_comparison_fields(selected_equal_rows_estimate, all_features_estimate, has_reported_rows),
    )


def _compute_standard_error(scores: np.ndarray, errors: np.ndarray, test_train_ratio: float) -> float:
    """Return the larger of two standard errors of the mean of `scores`.

    One is Nadeau and Bengio's, which corrects for shared training rows. The other pools the folds' `errors`.
    """
    with np.errstate(invalid="ignore"):
        between_fold_error = np.sqrt((1 / len(scores) + test_train_ratio) * scores.var(ddof=1))
    return float(np.fmax(between_fold_error, np.sqrt((errors**2).sum()) / len(errors)))


def compute_stability(is_selected: np.ndarray) -> float:
    """Return Nogueira's index of the mask [selection, feature], or NaN if it is all true or all false."""
    selected_share = is_selected.mean() if is_selected.size else 0
    if not 0 < selected_share < 1:
        return nan
    return float(1 - is_selected.var(axis=0, ddof=1).mean() / (selected_share * (1 - selected_share)))
