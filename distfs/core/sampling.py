"""Nested, stratified samples of a problem's rows.

A sample preserves each row's fold assignment, so no group is in both the training and test sets.
"""

from typing import Any

import numpy as np

from distfs.core.folds import Folds

MIN_SAMPLE_ROWS = 250
MAX_FOLD_STRATA = 50
QUANTILE_COUNT = 10  # quantile bins replace classes in a regression
MIN_STRATUM_ROWS = 2  # per sample, for each stratum and for each training and test set


class NestedSamples:
    """The sample of each size is a prefix of `order`."""

    def __init__(self, y: Any, is_classification: bool, folds: Folds, row_count: int, seed: int) -> None:
        labels = _compute_labels(y, is_classification, row_count)
        strata = labels if folds.leave_one_out else _compute_fold_strata(labels, is_classification, folds)
        order = _shuffle_stratified(folds.rows, strata, seed)
        classes = labels if is_classification else np.zeros(row_count, int)
        is_required = _mark_required_rows(order, classes, folds)
        self.order = order[np.argsort(~is_required, kind="stable")]
        # At least 50% of every sample is drawn by proportional stratified sampling.
        stratum_count = len(np.unique(strata[order]))
        min_size = max(MIN_SAMPLE_ROWS, 2 * MIN_STRATUM_ROWS * stratum_count, 2 * is_required.sum())
        self.sizes = [len(order)]  # ascending, each half of the next
        while self.sizes[0] // 2 >= min_size:
            self.sizes.insert(0, self.sizes[0] // 2)


def _compute_labels(y: Any, is_classification: bool, row_count: int) -> np.ndarray:
    """Return each row's class index, or its quantile bin in a regression."""
    if y is None or np.ndim(y) != 1:
        return np.zeros(row_count, int)
    labels = np.unique(y, return_inverse=True)[1]
    return labels if is_classification else labels * QUANTILE_COUNT // (labels.max() + 1)


def _compute_fold_strata(labels: np.ndarray, is_classification: bool, folds: Folds) -> np.ndarray:
    """Return each row's stratum: the combination of its label and the last fold that tests it."""
    test_folds = np.zeros(len(labels), int)
    for fold_number, (_, test) in enumerate(folds, 1):
        test_folds[test] = fold_number
    if len(folds) > MAX_FOLD_STRATA and not is_classification:
        return test_folds
    return labels * (len(folds) + 1) + test_folds


def _shuffle_stratified(rows: np.ndarray, strata: np.ndarray, seed: int) -> np.ndarray:
    """Return `rows` in a random order in which every prefix preserves the proportions of `strata`."""
    rng = np.random.RandomState(seed)
    rows = rng.permutation(rows)
    rows = rows[np.argsort(strata[rows], kind="stable")]
    _, starts, counts = np.unique(strata[rows], return_index=True, return_counts=True)
    index_in_stratum = np.arange(len(rows)) - np.repeat(starts, counts)
    quantiles = (index_in_stratum + rng.uniform(size=len(rows))) / np.repeat(counts, counts)
    sort_keys = np.where(index_in_stratum < MIN_STRATUM_ROWS, 0, quantiles)
    return rows[np.argsort(sort_keys, kind="stable")]


def _mark_required_rows(order: np.ndarray, classes: np.ndarray, folds: Folds) -> np.ndarray:
    """Return a mask of the first rows in `order` that cover the `classes` of each training and test set.

    Stratification does not guarantee that if test sets overlap or training sets are small.
    """
    is_required = np.zeros(len(order), bool)
    if folds.leave_one_out:
        return is_required
    index_in_order = np.zeros(len(classes), int)
    index_in_order[order] = np.arange(len(order))
    for split in folds:
        for split_rows in split:
            indices = np.sort(index_in_order[split_rows])
            is_required[indices[:MIN_STRATUM_ROWS]] = True
            is_required[indices[np.unique(classes[order[indices]], return_index=True)[1]]] = True
    return is_required
