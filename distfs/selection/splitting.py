"""Drawing the search's folds and the outer splits, so that groups, duplicates and time order do not leak."""

from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
)

from distfs.core.folds import Folds, LeaveOneOutFolds, Split, draw_folds
from distfs.core.problem import take_rows
from distfs.errors import InputError
from distfs.selection.leakage.audit import Audit
from distfs.selection.leakage.row_order import is_target_autocorrelated
from distfs.selection.validation import check_groups

DEFAULT_FOLD_COUNT = 5  # a single outer split holds out 1 / DEFAULT_FOLD_COUNT of the rows
MIN_TRAINING_ROWS = 10  # of a forward split
MIN_COPIED_SHARE = 0.1  # of any class; below it, the library uses scikit-learn's search folds unchanged
# Splitters that treat rows as interchangeable, and splitters that treat groups as interchangeable.
ROW_SPLITTERS = tuple(
    getattr(model_selection, name)
    for name in (
        *("KFold", "StratifiedKFold", "RepeatedKFold", "RepeatedStratifiedKFold"),
        *("ShuffleSplit", "StratifiedShuffleSplit", "LeaveOneOut", "LeavePOut"),
    )
)
GROUP_SPLITTERS = tuple(
    getattr(model_selection, name)
    for name in (
        "GroupKFold",
        "StratifiedGroupKFold",
        "GroupShuffleSplit",
        "LeaveOneGroupOut",
        "LeavePGroupsOut",
    )
)


@dataclass(frozen=True)
class CommandFolds:
    """The command line's `cv`: `count` shuffled folds, or folds forward in the audit's time order."""

    count: int
    is_forward: bool = False


def draw_search_folds(cv: Any, audit: Audit, groups: np.ndarray | None, rows: np.ndarray, seed: int) -> Folds:
    """Return the folds that `cv` generates on `rows`."""
    cv = DEFAULT_FOLD_COUNT if cv is None else cv
    if isinstance(cv, CommandFolds):
        if cv.is_forward:
            return _split_rows_by_time(audit, rows, cv.count, 1 / (cv.count + 1), min_size_factor=1)
        splitter = _make_splitter(cv.count, audit, groups, shuffle=True)
        return _split_rows(splitter, audit, groups, rows, audit.copy_labels, seed)
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise InputError(f"cv={cv} is invalid: it must give 2 or more folds.")
        # Consecutive folds of a sorted target have disjoint target ranges.
        is_sorted = (
            not audit.has_classes
            and groups is None
            and is_target_autocorrelated(take_rows(audit.y, rows))
            and not audit.time_order
        )
        cv = _make_splitter(int(cv), audit, groups, shuffle=is_sorted)
    copy_labels = audit.copy_labels if hasattr(cv, "split") and _has_frequent_duplicates(audit) else None
    return _split_rows(cv, audit, groups, rows, copy_labels, seed)


def draw_outer_splits(
    outer_cv: Any, cv: Any, audit: Audit, groups: np.ndarray | None, seed: int
) -> list[Split]:
    """Return the splits of `outer_cv`, and add a caution about time order to the audit if one applies."""
    splits = _resolve_outer_cv(outer_cv, cv, audit, groups, seed)
    if not audit.time_order:
        return splits
    times, evidence = audit.time_order
    if any(times[train].max() > times[test].min() for train, test in splits):
        audit.cautions.append(
            f"Models are trained on rows that are later than their test rows, although {evidence}. "
            "Scores on future rows may be much lower."
        )
    elif isinstance(outer_cv, Integral) and (cv is None or isinstance(cv, Integral)):
        audit.cautions.append(f"The outer splits are forward in time, since {evidence}. See outer_cv.")
    return splits


def _resolve_outer_cv(
    outer_cv: Any, cv: Any, audit: Audit, groups: np.ndarray | None, seed: int
) -> list[Split]:
    """Return the splits of `outer_cv`. An integer `outer_cv` uses the splitting strategy of `cv`."""
    rows = np.arange(audit.X.shape[0])
    copy_labels = audit.copy_labels
    if not isinstance(outer_cv, Integral):
        splits = list(_split_rows(outer_cv, audit, groups, rows, copy_labels, seed))
        for split_number, (train, test) in enumerate(splits, 1):
            shared_rows = np.intersect1d(train, test)
            if len(shared_rows):
                raise InputError(
                    f"outer_cv puts row {shared_rows[0]} on both sides of split {split_number}. "
                    "The train and test sets must be disjoint."
                )
        return splits
    split_count = int(outer_cv)
    if split_count < 1:
        raise InputError(f"outer_cv={split_count} is invalid: it must give 1 or more splits.")
    fold_count = split_count if split_count > 1 else DEFAULT_FOLD_COUNT
    if _is_split_by_time(cv, audit, groups):
        initial_fraction = 1 / (split_count + 1) if split_count > 1 else 1 - 1 / fold_count
        return list(_split_rows_by_time(audit, rows, split_count, initial_fraction, min_size_factor=2))
    if type(cv) is TimeSeriesSplit:
        test_size = len(rows) // (fold_count + 1 if split_count > 1 else fold_count)
        splitter = TimeSeriesSplit(max(2, split_count), test_size=test_size, gap=cv.gap)
    elif type(cv) in (KFold, StratifiedKFold) and not cv.shuffle:
        splitter = type(cv)(fold_count)
    elif cv is None or isinstance(cv, Integral | CommandFolds) or type(cv) in ROW_SPLITTERS + GROUP_SPLITTERS:
        if split_count == 1 and groups is not None:
            fold_count = max(2, min(fold_count, len(set(groups))))
        splitter = _make_splitter(fold_count, audit, groups, shuffle=True)
        folds = _split_rows(splitter, audit, groups, rows, copy_labels, seed)
        return [shuffle_training_rows(folds[index], seed) for index in range(split_count)]
    else:
        raise InputError(
            f"Cannot draw outer splits that follow cv={type(cv).__name__}, and shuffled ones might leak. "
            "Give outer_cv a splitter or a list of splits."
        )
    return list(_split_rows(splitter, audit, groups, rows, copy_labels, seed))[-split_count:]


def shuffle_training_rows(split: Split, seed: int) -> Split:
    """Return `split` with shuffled training rows, since row order can bias a model on a sorted table."""
    return np.random.default_rng(seed).permutation(split[0]), split[1]


def remove_seen_rows(split: Split, copy_labels: np.ndarray | None) -> Split:
    """Return `split` without the test rows that are duplicates of its training rows."""
    train, test = split
    if copy_labels is None:
        return split
    unseen_rows = test[~np.isin(copy_labels[test], copy_labels[train])]
    if not len(unseen_rows):
        raise InputError(
            f"All {len(test):,} test rows of a split are copies of its training rows, so it has no unseen "
            "row to score. If equal rows are separate observations, pass split_copies=True (--split-copies)."
        )
    return train, unseen_rows


def _is_split_by_time(cv: Any, audit: Audit, groups: np.ndarray | None) -> bool:
    if isinstance(cv, CommandFolds):
        return cv.is_forward
    return (cv is None or isinstance(cv, Integral)) and groups is None and bool(audit.time_order)


def _make_splitter(fold_count: int, audit: Audit, groups: np.ndarray | None, shuffle: bool) -> Any:
    if groups is None:
        return (StratifiedKFold if audit.has_classes else KFold)(fold_count, shuffle=shuffle)
    return (StratifiedGroupKFold if audit.has_classes else GroupKFold)(fold_count, shuffle=shuffle)


def _has_frequent_duplicates(audit: Audit) -> bool:
    """Return whether duplicates are at least `MIN_COPIED_SHARE` of any class. Equality is tested first."""

    def has_min_duplicate_fraction(labels: np.ndarray | None) -> bool:
        if labels is None:
            return False
        is_duplicate = labels != np.arange(len(labels))
        if not is_duplicate.any():
            return False
        classes = pd.factorize(audit.y)[0] if audit.has_classes else np.zeros(len(labels), int)
        return bool((np.bincount(classes, is_duplicate) >= MIN_COPIED_SHARE * np.bincount(classes)).any())

    return (
        not audit.split_copies
        and has_min_duplicate_fraction(audit.first_equal_rows)
        and has_min_duplicate_fraction(audit.copy_labels)
    )


def _split_rows(
    cv: Any,
    audit: Audit,
    groups: np.ndarray | None,
    rows: np.ndarray,
    copy_labels: np.ndarray | None,
    seed: int,
) -> Folds:
    """Split `rows` by `cv`. If `cv` allows it, duplicates are in the same set as their first occurrence."""
    groups_duplicates = copy_labels is not None and groups is None and type(cv) in ROW_SPLITTERS
    distinct_rows = rows
    if copy_labels is not None and groups_duplicates:
        distinct_rows = rows[np.sort(np.unique(copy_labels[rows], return_index=True)[1])]
    X, y = audit.X, audit.y
    has_all_rows = len(distinct_rows) == X.shape[0]
    if not has_all_rows:
        X, y, groups = (take_rows(values, distinct_rows) for values in (X, y, groups))
    folds = draw_folds(cv, X, y, groups, audit.is_classification, seed)
    if groups is not None:
        check_groups(groups, folds)
    if not has_all_rows:
        folds = folds.reindex_rows(distinct_rows)
    if copy_labels is None:
        return folds
    if type(cv) is LeaveOneOut and groups_duplicates:  # on the distinct rows alone
        return LeaveOneOutFolds(np.sort(distinct_rows))
    if not groups_duplicates:
        return Folds([remove_seen_rows(split, copy_labels) for split in folds])
    labels = copy_labels[rows]
    return Folds(
        [
            (rows[np.isin(labels, copy_labels[train])], rows[np.isin(labels, copy_labels[test])])
            for train, test in folds
        ]
    )


def _split_rows_by_time(
    audit: Audit, rows: np.ndarray, period_count: int, initial_fraction: float, min_size_factor: int
) -> Folds:
    """Return folds that test up to `period_count` equal-sized periods, and train on all earlier rows.

    The first training set has the larger of `initial_fraction` of `rows` and `min_size_factor` times
    the minimum size. An outer split uses `min_size_factor=2`, since its training rows are split again.
    """
    assert audit.time_order
    times = audit.time_order.times[rows]
    time_order = np.argsort(times, kind="stable")
    # The number of rows before each later time.
    boundaries = np.flatnonzero(np.diff(times[time_order])) + 1
    min_row_count = min(MIN_TRAINING_ROWS, len(rows) // 2)
    if audit.has_classes and audit.y is not None:
        classes = audit.y[rows[time_order]]
        min_row_count = max(min_row_count, int(np.argmax(classes != classes[0])) + 1)
    usable_boundaries = boundaries[boundaries >= min_row_count][min_size_factor - 1 :]
    if not len(usable_boundaries):
        raise InputError(
            f"Cannot split {len(rows):,} rows forward in time, although {audit.time_order.evidence}: "
            f"no later period follows the first {min_row_count:,} training rows. "
            "To shuffle the rows, pass --cv 5 or an outer_cv splitter."
        )
    initial_size = max(
        initial_fraction * len(rows), min(min_size_factor * min_row_count, (min_row_count + len(rows)) / 2)
    )
    training_sizes = np.linspace(initial_size, len(rows), period_count, endpoint=False).round()
    starts = np.unique(usable_boundaries[np.searchsorted(usable_boundaries[:-1], training_sizes)])
    splits = [
        (rows[np.sort(time_order[:start])], rows[np.sort(time_order[start:stop])])
        for start, stop in pairwise([*starts, len(rows)])
    ]
    return Folds([remove_seen_rows(split, audit.copy_labels) for split in splits])
