"""Speculative execution: filling idle slots with the fits that the next step will probably request.

A cell's aggregates depend only on its base, move and part. So speculation changes when it runs, but no score.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import islice
from statistics import fmean
from typing import NamedTuple, cast

import numpy as np

from distfs.core.problem import SEARCH
from distfs.execution.executor import BatchPrediction, Executor, ExecutorProxy
from distfs.execution.pruning import has_enough_rows_to_prune
from distfs.execution.task_runner import TaskResult
from distfs.execution.tasks import ScoreTask, Task
from distfs.execution.tiles import MAX_TILE_SECONDS
from distfs.protocol import FAILED, Move, Subset, apply_move

MIN_SLOTS = 16  # fewer are saturated without speculation
LEARNING_RATE = 0.1
MAX_PREDICTED_BATCHES = 20


class Cell(NamedTuple):
    base: Subset
    move: Move
    fold: int

    @property
    def task(self) -> Task:
        return ScoreTask(SEARCH, self.base, [self.move], range(self.fold, self.fold + 1))


class CellPredictor:
    """Predicts the cells that the search will request, from each subset's fold scores so far."""

    def __init__(self, fold_count: int) -> None:
        self.predict_batches: BatchPrediction = lambda estimate_score: iter(())
        self.max_score: float | None = None  # None unless moves are pruned
        self._fold_count = fold_count
        self._fold_offsets = np.zeros(fold_count)  # moving average of a fold's score minus the mean score
        self._requested: set[tuple[Subset, int]] = set()
        self._fold_scores: dict[Subset, dict[int, float]] = defaultdict(dict)

    def record_request(self, cell: Cell) -> None:
        self._requested.add((apply_move(cell.base, cell.move), cell.fold))

    def record_score(self, cell: Cell, score: float) -> None:
        """Store the `score` of `cell`, and update the fold offsets once its subset is fully scored."""
        fold_scores = self._fold_scores[apply_move(cell.base, cell.move)]
        fold_scores[cell.fold] = float(np.nan_to_num(score, nan=FAILED))
        if len(fold_scores) == self._fold_count and FAILED not in fold_scores.values():
            offsets = np.array([fold_scores[fold] for fold in sorted(fold_scores)]) - fmean(
                fold_scores.values()
            )
            self._fold_offsets += LEARNING_RATE * (offsets - self._fold_offsets)

    def predict_cells(self) -> Iterator[Cell]:
        """Yield the cells that have not been requested, the most probable first."""
        visited_subsets: set[Subset] = {()}
        for base, moves in islice(self.predict_batches(self._estimate_score), MAX_PREDICTED_BATCHES):
            subsets = {
                move: subset for move in moves if (subset := apply_move(base, move)) not in visited_subsets
            }
            visited_subsets.update(subsets.values())
            ranked_moves = sorted(subsets, key=lambda move: -self._estimate_score(subsets[move]))
            unpruned_moves = [
                move for move in ranked_moves if self._is_unpruned(subsets[move], subsets[ranked_moves[0]])
            ]
            # Fold 0 of every move is scheduled first, so that the best move is identified early.
            cells = [Cell(base, move, 0) for move in ranked_moves]
            cells += [
                Cell(base, move, fold) for move in unpruned_moves for fold in range(1, self._fold_count)
            ]
            for cell in cells:
                if (subsets[cell.move], cell.fold) not in self._requested:
                    yield cell

    def _estimate_score(self, subset: Subset) -> float:
        """Return the mean score of `subset`, corrected for the bias of its scored folds."""
        fold_scores = self._fold_scores.get(subset)
        if not fold_scores:
            return FAILED
        return fmean(score - self._fold_offsets[fold] for fold, score in fold_scores.items())

    def _is_unpruned(self, subset: Subset, best_subset: Subset) -> bool:
        """Return whether `subset` can still exceed the score of `best_subset`, by their estimated scores."""
        if self.max_score is None or not self._fold_scores.get(subset):
            return True
        max_loss = self._fold_count * (self.max_score - self._estimate_score(best_subset))
        return self.max_score - self._estimate_score(subset) <= max_loss


class Lookahead(ExecutorProxy):
    """Speculates only if there are many slots, and fits are so slow that each is a separate task."""

    looks_ahead = True

    def __init__(self, inner: Executor) -> None:
        super().__init__(inner, inner.task_runner)
        self._predictor = CellPredictor(len(inner.task_runner.problem.folds))
        self._running_labels: dict[Cell, Hashable | None] = {}  # None until the search requests the cell
        self._speculative_results: dict[Cell, TaskResult] = {}
        self._completed: list[tuple[Hashable, TaskResult]] = []
        self._has_slow_fits = False
        self._has_failed = False

    def set_batch_prediction(self, predict_batches: BatchPrediction, max_score: float | None) -> None:
        self._predictor.predict_batches = predict_batches
        self._predictor.max_score = max_score if has_enough_rows_to_prune(self.task_runner.problem) else None

    def submit(self, label: Hashable, task: Task) -> None:
        if not self._is_single_fit(task):
            self._has_slow_fits = False
            self._inner.submit(label, task)
            return
        cell = Cell(task.base, task.moves[0], task.parts[0])
        self._predictor.record_request(cell)
        if cell in self._speculative_results:
            self._completed.append((label, self._speculative_results.pop(cell)))
            return
        if cell not in self._running_labels:
            self._inner.submit(cell, task)
        self._running_labels[cell] = label

    def collect_results(self) -> list[tuple[Hashable, TaskResult]]:
        if not self._completed:
            self._submit_predicted_cells()
            for label, result in self._inner.collect_results():
                if isinstance(label, Cell):
                    self._record_result(label, result)
                else:
                    self._completed.append((label, result))
            for cell in self._inner.pop_dropped_labels():
                self._handle_failure(cast(Cell, cell))
        task_results = self._completed
        self._completed = []
        return task_results

    def _is_single_fit(self, task: Task) -> bool:
        return (
            self.slots >= MIN_SLOTS
            and isinstance(task, ScoreTask)
            and task.problem_slice == SEARCH
            and len(task.moves) == len(task.parts) == 1
            and self.task_runner.get_engine(SEARCH).n_parts == len(self.task_runner.problem.folds)
        )

    def _submit_predicted_cells(self) -> None:
        """Fill the idle slots. In `collect_results`, a slot is idle only if the search has no more tasks."""
        if self._has_slow_fits and not self._has_failed and self.has_capacity:
            for cell in self._predictor.predict_cells():
                if cell not in self._running_labels and cell not in self._speculative_results:
                    self._running_labels[cell] = None
                    self._inner.submit_speculative(cell, cell.task)
                    if not self.has_capacity:
                        break

    def _record_result(self, cell: Cell, result: TaskResult) -> None:
        engine = self.task_runner.get_engine(SEARCH)
        aggregates = np.pad(result.aggregates, [(0, 0), (cell.fold, engine.n_parts - cell.fold - 1), (0, 0)])
        with np.errstate(all="ignore"):
            self._predictor.record_score(cell, engine.compute_fold_scores(aggregates)[0, cell.fold])
        self._has_slow_fits = result.seconds > MAX_TILE_SECONDS
        label = self._running_labels.pop(cell)
        if label is None:
            self._speculative_results[cell] = result
        else:
            self._completed.append((label, result))

    def _handle_failure(self, cell: Cell) -> None:
        """Stop speculating. Resubmit `cell` only if requested, so that speculation cannot fail a run."""
        self._has_failed = True
        if self._running_labels[cell] is None:
            del self._running_labels[cell]
        else:
            self._inner.submit(cell, cell.task)
