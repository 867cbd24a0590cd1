import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from distfs.execution.pruning import CandidatePruner


class StubEngine:
    """An engine whose aggregates are its fold scores."""

    def __init__(self, scores, move_batch_size):
        self.scores = scores
        self.move_batch_size = move_batch_size
        self.fold_ends = range(1, scores.shape[1] + 1)
        self.call_counts = np.zeros(scores.shape, int)

    def compute_aggregates(self, moves, parts):
        self.call_counts[np.ix_(moves, parts)] += 1
        return self.scores[np.ix_(moves, parts)][:, :, None]

    def compute_fold_scores(self, aggregates):
        return aggregates[:, :, 0]


def run_pruner(scores, move_batch_size=1):
    engine = StubEngine(np.array(scores), move_batch_size)
    unpruned_moves, aggregates = CandidatePruner(engine, len(scores)).score_moves(
        engine.compute_aggregates, max_score=1.0
    )
    return unpruned_moves, engine.compute_fold_scores(aggregates), engine.call_counts


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 10**6), st.integers(5, 30), st.integers(2, 10), st.sampled_from([1, 4]), st.booleans())
def test_best_moves_are_never_pruned_and_no_fold_is_scored_twice(
    seed, move_count, fold_count, move_batch_size, has_failures
):
    rng = np.random.default_rng(seed)
    scores = (1 - rng.random((move_count, 1)) ** 2 * rng.random((move_count, fold_count))).round(1)
    scores[1:][has_failures & (rng.random((move_count - 1, fold_count)) < 0.1)] = np.nan
    unpruned_moves, fold_scores, call_counts = run_pruner(scores, move_batch_size)
    totals = scores.sum(axis=1).round(9)
    assert set(np.flatnonzero(totals == np.nanmax(totals))) <= set(unpruned_moves)
    np.testing.assert_array_equal(fold_scores, scores[unpruned_moves])
    assert call_counts.max() == 1


def test_moves_are_pruned_once_their_loss_exceeds_the_bound():
    unpruned_moves, _, call_counts = run_pruner([[0.9] * 5, *[[0.3] * 5] * 4, *[[0.7] * 5] * 4, [0.89] * 5])
    assert unpruned_moves.tolist() == [0, 9]
    assert call_counts.sum(axis=1).tolist() == [5, 1, 1, 1, 1, 2, 2, 2, 2, 5]


def test_moves_with_similar_scores_are_not_pruned():
    unpruned_moves, _, _ = run_pruner([[0.9] * 5, [0.89] * 5, [0.88] * 5])
    assert unpruned_moves.tolist() == [0, 1, 2]
