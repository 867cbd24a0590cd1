"""The cross-validation splits of a run, drawn once."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.model_selection import LeaveOneOut, check_cv

from distfs.errors import InputError

type Split = tuple[np.ndarray, np.ndarray]  # the training rows and the test rows


class Folds:
    """A sequence of splits."""

    leave_one_out = False

    def __init__(self, splits: Sequence[Split]) -> None:
        self._splits = list(splits)

    def __len__(self) -> int:
        return len(self._splits)

    def __getitem__(self, fold: int) -> Split:
        return self._splits[fold]

    def __iter__(self) -> Iterator[Split]:
        return (self[fold] for fold in range(len(self)))

    @cached_property
    def rows(self) -> np.ndarray:
        """The sorted indices of the rows that are in any fold."""
        return np.flatnonzero(
            np.bincount(np.concatenate([row_indices for split in self for row_indices in split]))
        )

    @cached_property
    def test_rows_and_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The concatenated test rows of all folds, and each fold's bounds in that array."""
        return np.concatenate([test for _, test in self]), np.cumsum([0] + [len(test) for _, test in self])

    @property
    def min_training_row_count(self) -> int:
        return min(len(train) for train, _ in self)

    def reindex_rows(self, new_indices: np.ndarray) -> Folds:
        """Return the folds with each row `i` replaced by `new_indices[i]`, or omitted if that is negative."""
        splits = [(new_indices[train], new_indices[test]) for train, test in self]
        return Folds([(train[train >= 0], test[test >= 0]) for train, test in splits])


class LeaveOneOutFolds(Folds):
    """Creates splits on demand, since storing them all would take O(n²) memory."""

    leave_one_out = True

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, fold: int) -> Split:
        return np.delete(self.rows, fold), self.rows[fold : fold + 1]

    @cached_property
    def test_rows_and_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rows, np.arange(len(self) + 1)

    @property
    def min_training_row_count(self) -> int:
        return len(self) - 1

    def reindex_rows(self, new_indices: np.ndarray) -> Folds:
        rows = new_indices[self.rows]
        return LeaveOneOutFolds(np.sort(rows[rows >= 0]))


def draw_folds(cv: Any, X: Any, y: Any, groups: Any, is_classification: bool, seed: int) -> Folds:
    """Return the folds of `cv`, resolved by `check_cv`. An unseeded splitter uses `seed`."""
    if type(cv) is LeaveOneOut:
        return LeaveOneOutFolds(np.arange(X.shape[0]))
    all_rows = np.arange(X.shape[0])  # indexing it converts masks and negative indices
    try:
        splitter = copy(check_cv(cv, y, classifier=is_classification))
        if getattr(splitter, "random_state", seed) is None:
            splitter.random_state = seed
        splits = [(all_rows[train], all_rows[test]) for train, test in splitter.split(X, y, groups)]
    except (ValueError, IndexError) as error:
        raise InputError(
            f"Cannot split {X.shape[0]:,} rows into folds with cv={_describe_cv(cv)}: {error}"
        ) from error
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise InputError(
            f"cv={_describe_cv(cv)} must give at least one split, "
            "and each must have training rows and test rows."
        )
    return Folds(splits)


def _describe_cv(cv: Any) -> str:
    """Return `cv` for an error message, without the contents of explicit splits."""
    return repr(cv) if isinstance(cv, int | str) else f"{type(cv).__name__}(...)"
