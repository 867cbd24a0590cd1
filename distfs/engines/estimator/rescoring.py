"""Cross-validating the user's estimator on one subset of a problem that a fast engine searched."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from distfs.core.folds import Folds
from distfs.core.problem import Problem, take_columns
from distfs.engines.estimator.engine import SklearnEngine
from distfs.protocol import Subset

MAX_FOLDS = 2000  # beyond this, as in leave-one-out with many rows, a seeded sample of the folds is fitted


def count_rescored_folds(problem: Problem) -> int:
    """Return the number of folds of `problem` that `rescore_folds` can fit."""
    return min(len(problem.folds), MAX_FOLDS)


def rescore_folds(problem: Problem, parts: range, columns: Subset) -> list[float]:
    """Return the estimator's score on each fold in `parts`.

    Tie-breaking depends on row order and sparsity, so both are restored to those of the original `X`.
    """
    fold_indices = np.sort(np.random.RandomState(problem.seed).permutation(len(problem.folds))[:MAX_FOLDS])
    X = take_columns(problem.X, columns)
    if problem.is_densified:
        X = csr_array(X)
    scores = []
    for part in parts:
        train, test = problem.folds[int(fold_indices[part])]
        if problem.shuffles_training_rows:
            train = np.random.RandomState([problem.seed, part]).permutation(train)
        engine = SklearnEngine(replace(problem, X=X, folds=Folds([(train, test)])))
        scores.append(engine.compute_aggregates(tuple(range(len(columns))), [()], range(1)).item())
    return scores
