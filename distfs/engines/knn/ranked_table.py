"""The table and its folds for the k-NN kernels, with each row identified by its rank in the tie order."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from distfs.core.folds import Folds
from distfs.engines.kernels.jit import kernel
from distfs.engines.kernels.simd import make_aligned_array
from distfs.engines.knn.kd_tree import RowPermutation, compute_permutation
from distfs.engines.preprocessing import compute_leave_one_out_factors, fit_scaling
from distfs.protocol import Subset


def create_tie_order(row_count: int) -> np.ndarray:
    """Return the fixed permutation of `row_count` rows that breaks ties between equal distances."""
    return np.random.RandomState(0).permutation(row_count)  # its stream is stable across NumPy versions


@kernel
def _gather_submatrix(X: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for i, row in enumerate(rows):
        for j, column in enumerate(columns):
            out[i, j] = X[np.uint64(row), np.uint64(column)]


class TrainingFold(NamedTuple):
    train_ranks: np.ndarray  # ascending
    train_counts: np.ndarray  # [rank]: the number of occurrences in `train_ranks`
    column_weights: np.ndarray  # [1, column], or [rank, column] under leave-one-out


class RankedTable:
    """`X` and `folds`, indexed by rank. A column's weight is its `scaler` factor raised to `power`."""

    def __init__(self, X: np.ndarray, folds: Folds, scaler: Any, power: int) -> None:
        self._X = X
        self._folds = folds
        self._scaler = scaler
        self._power = power
        self.rows = create_tie_order(len(X))
        self.ranks = np.argsort(self.rows)
        self._fold_cache: dict[int, TrainingFold] = {}
        self._permutation_cache: dict[Subset, RowPermutation] = {}

    def gather_columns(self, columns: Subset | np.ndarray, ranks: np.ndarray | None = None) -> np.ndarray:
        """Return an aligned copy of `columns`, for the rows with `ranks` or for all rows in rank order."""
        rows = self.rows if ranks is None else self.rows[ranks]
        values = make_aligned_array((len(rows), len(columns)))
        _gather_submatrix(self._contiguous_X, rows, np.array(columns), values)
        return values

    def get_fold(self, fold_index: int) -> TrainingFold:
        """Return the fold at `fold_index`. Under leave-one-out, all rows share a single fold."""
        if fold_index not in self._fold_cache:
            if self._folds.leave_one_out:
                train_rows = self._folds.rows
                factors = compute_leave_one_out_factors(self._scaler, self._contiguous_X)[self.rows]
            else:
                train_rows = self._folds[fold_index][0]
                factors = fit_scaling(self._scaler, self._contiguous_X[train_rows])[0][None]
            self._fold_cache[fold_index] = TrainingFold(
                np.sort(self.ranks[train_rows]), self._count_occurrences(train_rows), factors**self._power
            )
        return self._fold_cache[fold_index]

    def get_permutation(self, base: Subset, fold: TrainingFold) -> RowPermutation:
        """Return a leaf order for `base`.

        The neighbours do not depend on the order, so all folds and tiles share the last cached permutation.
        """
        permutation = self._permutation_cache.get(base)
        if permutation is None:
            scale = fold.column_weights[0].take(base) ** (1 / self._power)
            permutation = compute_permutation(self.gather_columns(base), self._max_copy_counts, scale)
            self._permutation_cache = {base: permutation}
        return permutation

    @cached_property
    def _contiguous_X(self) -> np.ndarray:
        X = np.ascontiguousarray(self._X).view()
        X.flags.writeable = False  # numba compiles separately for writeable arrays
        return X

    @cached_property
    def _max_copy_counts(self) -> np.ndarray:
        """The number of tree positions for each rank, which exceeds 1 only if a fold repeats the row."""
        max_counts = self._count_occurrences(self._folds.rows)
        for train_rows, _ in [] if self._folds.leave_one_out else self._folds:
            np.maximum(max_counts, self._count_occurrences(train_rows), out=max_counts)
        return max_counts

    def _count_occurrences(self, rows: np.ndarray) -> np.ndarray:
        """Return the number of occurrences in `rows`, indexed by rank."""
        return np.bincount(self.ranks[rows], minlength=len(self.ranks))
