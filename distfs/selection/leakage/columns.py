"""Finding the columns that identify rows, and those that leak the target."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import gammaln

from distfs.selection.leakage.row_order import TIME_NAME
from distfs.selection.table_sample import draw_sample, encode_rows

MIN_ROWS = 20
MISSING = np.finfo(np.float64).max  # sorts last
MIN_DISTINCT_SHARE = 0.95
MIN_REGULAR_SHARE = 0.6  # of a counter's steps, some of whose rows may have been removed
MIN_UNSORTED_IDENTIFIERS = 100  # distinct values, for unsorted integers to be a possible identifier
MIN_FREE_TEXT_SHARE = 0.5  # of the values, which contain a space
MIN_MINORITY_ROWS = 10
RANK_ERROR_MARGIN = 1.01
MAX_UNNAMED_COUNTERS = 2  # in a table with more, the counters are rank features
IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|pid|uid|uuid)$|^id[\W_])|[a-z]I[Dd]$")
AMBIGUOUS_NAME = re.compile(r"(?i)(^|[\W_])(index|idx|key|no|nr|number|row|order)$")  # or a price index
# As a share of the error that a random column would have.
MAX_CLASS_ERROR = 0.02
MAX_REGRESSION_ERROR = 0.002
MIN_PRESENT_SHARE = 0.4  # of the rows, in a column that leaks the target
MAX_CHANCE_RECODING = 1e-3  # the probability that some random column matches the classes


class SuspectColumns(NamedTuple):
    identifiers: list[int]
    possible_identifiers: list[int]
    recodings: list[int]  # one-to-one with the target
    leaking_columns: list[int]  # nearly determine the target


def find_suspect_columns(
    X: Any, y: np.ndarray | None, names: Sequence[str], is_classification: bool, date_columns: Collection[int]
) -> SuspectColumns:
    """Screen every column of `X` on a row sample, and verify the flagged columns on all rows."""
    suspects = SuspectColumns([], [], [], [])
    if X.shape[0] < MIN_ROWS:
        return suspects
    y = y if y is not None and y.ndim == 1 else None
    rows = draw_sample(np.arange(X.shape[0]), X.shape[1], y if is_classification else None)
    values, is_text = encode_rows(X, rows)
    # Shuffled, or a constant column would seem to sort a table that is sorted by its target.
    distinct_rows = np.random.RandomState(0).permutation(np.flatnonzero(~_mark_repeated_rows(values)))
    columns = np.nan_to_num(values[distinct_rows].T, nan=MISSING)
    order = np.argsort(columns, axis=1)
    sorted_values = np.take_along_axis(columns, order, axis=1)
    is_tied = sorted_values[:, 1:] == sorted_values[:, :-1]

    if len(distinct_rows) >= MIN_ROWS:
        is_integer = (columns == np.floor(columns)).all(axis=1)
        is_unique = (is_tied.mean(axis=1) <= 1 - MIN_DISTINCT_SHARE) & is_integer
        candidates = [index for index in np.flatnonzero(is_unique).tolist() if index not in date_columns]
        _classify_identifiers(X, names, candidates, is_text, suspects)
    if y is not None:
        is_present = sorted_values[:, 1:] < MISSING
        is_leaking = _mark_leaking_columns(
            y[rows[distinct_rows]], order, is_tied, is_present, is_text, is_classification
        )
        candidates = np.flatnonzero(is_leaking).tolist()
        # A few discrete columns leave too few distinct rows to screen, so each is checked, unless nearly
        # every distinct row has a unique target.
        if 2 * len(pd.unique(y[rows])) <= len(distinct_rows) < MIN_ROWS or X.shape[1] == 1:
            candidates = list(range(X.shape[1]))
        for index in candidates:
            if _is_recoding(_get_column(X, index), y, X.shape[1], is_classification):
                suspects.recodings.append(index)
            elif is_leaking[index]:
                suspects.leaking_columns.append(index)
    return suspects


def _mark_repeated_rows(values: np.ndarray) -> np.ndarray:
    return pd.Index([row.tobytes() for row in values], dtype=object).duplicated()


def _get_column(X: Any, index: int) -> pd.Series:
    if issparse(X):
        return pd.Series(X[:, [index]].toarray().ravel())
    return X.iloc[:, index] if hasattr(X, "iloc") else pd.Series(X[:, index])


def _classify_identifiers(
    X: Any, names: Sequence[str], candidates: list[int], is_text: np.ndarray, suspects: SuspectColumns
) -> None:
    """Append each of `candidates` that is an identifier, or a possible identifier, to `suspects`."""
    counter_columns = []
    for index in candidates:
        column = _get_column(X, index)
        values = (column.astype(str) if is_text[index] else column).dropna().drop_duplicates()
        if len(values) < MIN_DISTINCT_SHARE * len(column):
            repeated_count = _mark_repeated_rows(encode_rows(X, slice(None))[0]).sum()
            if len(values) < MIN_DISTINCT_SHARE * (len(column) - repeated_count):
                continue
        if IDENTIFIER_NAME.search(names[index]):
            suspects.identifiers.append(index)
        elif is_text[index]:
            is_free_text = values.str.contains(" ").mean() > MIN_FREE_TEXT_SHARE  # input for a vectorizer
            (suspects.possible_identifiers if is_free_text else suspects.identifiers).append(index)
        elif not TIME_NAME.search(names[index]):
            is_suspect = index == 0 or bool(AMBIGUOUS_NAME.search(names[index]))
            differences = np.diff(np.sort(values.to_numpy(np.float64)))
            is_counter = np.mean(differences == differences.min()) >= MIN_REGULAR_SHARE
            if is_counter or (is_suspect and values.is_monotonic_increasing):
                counter_columns.append(index)
            elif values.is_monotonic_increasing or (
                is_suspect and len(values) >= MIN_UNSORTED_IDENTIFIERS and values.min() >= 0
            ):
                suspects.possible_identifiers.append(index)
    if len(counter_columns) <= MAX_UNNAMED_COUNTERS:
        suspects.identifiers.extend(counter_columns)


def _mark_leaking_columns(
    y: np.ndarray,
    order: np.ndarray,
    is_tied: np.ndarray,
    is_present: np.ndarray,
    is_text: np.ndarray,
    is_classification: bool,
) -> np.ndarray:
    """Return the mask of the columns for which adjacent rows in `order` have nearly equal `y`."""
    if is_classification:
        target, classes = pd.factorize(y)
        errors = np.diff(target[order], axis=1) != 0
        boundary_count = len(classes) - 1
        chance_error = 1 - np.square(np.bincount(target) / len(y)).sum()
        if chance_error * len(y) < MIN_MINORITY_ROWS + 2 * boundary_count:
            return np.zeros(len(order), bool)
        max_error = MAX_CLASS_ERROR * chance_error
    else:
        target = pd.Series(y).rank(pct=True).to_numpy()
        errors = np.square(np.diff(target[order], axis=1))
        boundary_count = 0
        # A column in the target's order has errors of about (1 / distinct values)² at each change.
        max_error = max(
            MAX_REGRESSION_ERROR * 2 * target.var(),
            RANK_ERROR_MARGIN * np.square(np.diff(np.sort(target))).mean(),
        )
    errors = errors * is_present
    is_tied = is_tied & is_present
    tied_counts = is_tied.sum(axis=1)
    present_counts = is_present.sum(axis=1) + 1
    is_leaking_by_order = ~is_text & (errors.sum(axis=1) - boundary_count < max_error * present_counts)
    is_leaking_by_value = (2 * tied_counts >= len(y)) & (
        (errors * is_tied).sum(axis=1) < max_error * tied_counts
    )
    return (is_leaking_by_order | is_leaking_by_value) & (
        present_counts >= max(MIN_ROWS, MIN_PRESENT_SHARE * len(y))
    )


def _is_recoding(column: pd.Series, y: np.ndarray, column_count: int, is_classification: bool) -> bool:
    """Return whether `column` and `y` have a statistically significant one-to-one mapping."""
    is_present = column.notna().to_numpy()
    if len(pd.unique(y[is_present])) > 1:  # otherwise a missing value is itself the code of a class
        column = column[is_present]
        y = y[is_present]
    column = column.astype(str) if column.dtype == object else column
    codes = pd.factorize(column, sort=True, use_na_sentinel=False)[0]
    target_codes = pd.factorize(y, sort=True, use_na_sentinel=False)[0]
    counts = np.bincount(target_codes)
    if not len(np.unique(codes * len(counts) + target_codes)) == codes.max() + 1 == len(counts) > 1:
        return False
    log_probability = gammaln(counts + 1).sum() - gammaln(len(y) + 1) + np.log(column_count)
    is_monotonic = (codes == target_codes).all() or (codes + target_codes == len(counts) - 1).all()
    if is_classification or not is_monotonic:  # any two columns of unique values correspond one to one
        log_probability += gammaln(len(counts) + 1)
    return bool(log_probability < np.log(MAX_CHANCE_RECODING))
