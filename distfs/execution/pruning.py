"""Scoring a batch fold by fold, and pruning the moves that can no longer be its best.

A move's *loss* is the sum, over its scored folds, of the maximum score minus the fold's score. The move is
pruned once that exceeds the loss of a move that has been scored on every fold.
"""

from collections.abc import Callable

import numpy as np

from distfs.core.problem import Problem
from distfs.engines.base import Engine

MIN_PRUNING_ROWS = 10_000  # on fewer, the extra batches cost more than they save
MIN_SAVED_SHARE = 0.15  # of the remaining work, which a pruning pass must be expected to save
LOSS_TOLERANCE = 1e-9  # both relative and absolute

type AggregateFunction = Callable[[np.ndarray, range], np.ndarray]  # from the indices of moves, and parts


def has_enough_rows_to_prune(problem: Problem) -> bool:
    return len(problem.folds.rows) >= MIN_PRUNING_ROWS


class CandidatePruner:
    """Scores one batch of `move_count` moves with pruning."""

    def __init__(self, engine: Engine, move_count: int) -> None:
        self._engine = engine
        self._move_count = move_count
        self._fold_count = len(engine.fold_ends)
        self._move_batch_size = engine.move_batch_size

    def is_worthwhile(self) -> bool:
        return (
            self._move_count > max(2, self._move_batch_size)
            and self._fold_count > 1
            and has_enough_rows_to_prune(self._engine.problem)
        )

    def score_moves(
        self, compute_aggregates: AggregateFunction, max_score: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the unpruned moves, which include the best, and their aggregates."""
        fold_ends = self._engine.fold_ends
        all_moves = np.arange(self._move_count)
        aggregates = compute_aggregates(all_moves, range(fold_ends[0]))
        aggregates = np.pad(aggregates, [(0, 0), (0, fold_ends[-1] - fold_ends[0]), (0, 0)])

        def compute_losses(moves: np.ndarray, fold_count: int) -> np.ndarray:
            return (max_score - self._engine.compute_fold_scores(aggregates[moves])[:, :fold_count]).sum(
                axis=1
            )

        def score_folds(moves: np.ndarray, start_fold: int, stop_fold: int) -> None:
            if len(moves) and stop_fold > start_fold:
                parts = range(fold_ends[start_fold - 1], fold_ends[stop_fold - 1])
                aggregates[moves, parts.start : parts.stop] = compute_aggregates(moves, parts)

        losses = compute_losses(all_moves, 1)
        ranked_moves = np.argsort(losses, kind="stable")
        top_moves = np.sort(ranked_moves[: self._move_batch_size])
        active_moves = np.sort(ranked_moves[self._move_batch_size :])
        expected_max_loss = np.fmin.reduce(losses) * self._fold_count
        if self._choose_stop_fold(losses[active_moves], 1, expected_max_loss) == self._fold_count:
            top_moves = all_moves
            active_moves = all_moves[:0]
        score_folds(top_moves, 1, self._fold_count)
        best_loss = np.fmin.reduce(compute_losses(top_moves, self._fold_count))
        max_loss = best_loss * (1 + LOSS_TOLERANCE) + LOSS_TOLERANCE
        scored_fold_count = 1
        while len(active_moves) and scored_fold_count < self._fold_count:
            losses = compute_losses(active_moves, scored_fold_count)
            is_unpruned = ~(losses > max_loss)  # true for NaN, so that a failed fit is reported
            active_moves = active_moves[is_unpruned]
            stop_fold = self._choose_stop_fold(losses[is_unpruned], scored_fold_count, max_loss)
            score_folds(active_moves, scored_fold_count, stop_fold)
            scored_fold_count = stop_fold
        unpruned_moves = np.union1d(top_moves, active_moves)
        return unpruned_moves, aggregates[unpruned_moves]

    def _choose_stop_fold(self, losses: np.ndarray, scored_fold_count: int, max_loss: float) -> int:
        """Return the fold count at which pruning saves the most fits, assuming that `losses` grow linearly.

        Return the total fold count if no pruning pass would save `MIN_SAVED_SHARE`.
        """
        stop_folds = np.arange(scored_fold_count, self._fold_count)
        projected_losses = np.outer(losses, stop_folds / scored_fold_count)
        batch_count = np.ceil(len(losses) / self._move_batch_size)
        projected_batch_counts = np.ceil((~(projected_losses > max_loss)).sum(axis=0) / self._move_batch_size)
        savings = (batch_count - projected_batch_counts) * (self._fold_count - stop_folds)
        min_saving = MIN_SAVED_SHARE * batch_count * (self._fold_count - scored_fold_count)
        return int(stop_folds[savings.argmax()]) if savings.max() > min_saving else self._fold_count
