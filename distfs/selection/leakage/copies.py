"""Finding duplicate rows that result from oversampling or replication rather than from chance."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.stats import false_discovery_control, poisson

from distfs.selection.table_sample import encode_rows

FALSE_DISCOVERY_RATE = 0.05
REFERENCE_ROWS = 1000  # on which the frequencies of values are estimated
MIN_CONTINUOUS_ROWS = 20  # distinct rows; in fewer, a fraction such as 0.5 may be a level of a factor
MAX_EXPECTED_RECURRENCE = 3
MIN_COLLISION_RATIO = 5  # of an oversampled class to the other rows
MIN_UNIQUE_SHARE = 0.9  # of the distinct rows, in a continuous column
CHUNK_COLUMNS = 64


def label_copies(X: Any, first_rows: np.ndarray, classes: np.ndarray | None) -> np.ndarray | None:
    """Return for each row the index of the first row that it duplicates, or None if no row is a duplicate.

    Rows with the same entry in `first_rows` are duplicates if a random collision is improbable.
    """
    row_indices = np.arange(len(first_rows))
    repeated_rows = np.unique(first_rows[first_rows != row_indices])
    if not len(repeated_rows):
        return None
    distinct_rows = np.flatnonzero(first_rows == row_indices)
    counts = np.bincount(first_rows, minlength=len(first_rows))
    expected_counts = _estimate_recurrence(X, repeated_rows, first_rows, len(distinct_rows))
    # Correlated columns also make rows recur often, so the count is evidence only after resampling.
    is_resampled = _mark_resampled_rows(counts, classes)[repeated_rows] & (
        expected_counts < MAX_EXPECTED_RECURRENCE
    )
    p_values = np.ones(len(distinct_rows))
    p_values[: len(repeated_rows)] = poisson.sf(
        np.where(is_resampled, counts[repeated_rows], 2) - 2, expected_counts
    )
    is_duplicated = false_discovery_control(p_values)[: len(repeated_rows)] <= FALSE_DISCOVERY_RATE
    if not is_duplicated.any():
        return None
    return np.where(np.isin(first_rows, repeated_rows[is_duplicated]), first_rows, row_indices)


def _mark_resampled_rows(counts: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Return a row mask: all rows of a replicated table, or else the classes with a high collision rate."""
    is_replicated = np.gcd.reduce(counts) > 1
    if is_replicated or classes is None:
        return np.full(len(counts), is_replicated)
    codes = pd.factorize(classes)[0]
    class_sizes = np.bincount(codes)
    collision_rates = np.bincount(codes, counts * (counts - 1.0)) / np.maximum(
        class_sizes * (class_sizes - 1.0), 1
    )
    return (collision_rates >= MIN_COLLISION_RATIO * collision_rates[class_sizes > 1].min())[codes]


def find_first_equal_rows(X: Any, y: np.ndarray | None) -> np.ndarray:
    """Return for each row the index of the first row with the same values and target."""
    first_rows = np.arange(X.shape[0])
    rows = np.flatnonzero(pd.Index(_project_rows(X)).duplicated(keep=False))
    if not len(rows):
        return first_rows
    candidates = getattr(X, "iloc", X)[rows]
    if issparse(candidates):
        candidates.eliminate_zeros()
        lil_matrix = candidates.tolil()
        keys = [(*columns, *values) for columns, values in zip(lil_matrix.rows, lil_matrix.data, strict=True)]
    else:
        keys = _serialize_rows(encode_rows(candidates, slice(None))[0])
    if y is not None:
        keys = list(zip(keys, _serialize_rows(encode_rows(y.reshape(len(y), -1), rows)[0]), strict=True))
    first_row_by_key: dict[Any, int] = {}
    first_rows[rows] = [
        first_row_by_key.setdefault(key, row) for key, row in zip(keys, rows.tolist(), strict=True)
    ]
    return first_rows


def _project_rows(X: Any) -> np.ndarray:
    """Return a 1-D projection of the numeric columns of `X`. Equal rows have equal projections."""
    if hasattr(X, "iloc"):
        X = X.select_dtypes(["number", "bool"], ["timedelta"]).to_numpy(np.float64, na_value=np.nan)
    if X.dtype.kind not in "biuf":
        return np.zeros(X.shape[0])
    weights = np.sin(np.arange(1, X.shape[1] + 1))
    # Not BLAS for a dense table, since its rounding depends on a row's position.
    return (X @ weights if issparse(X) else np.einsum("ij,j->i", X, weights)).astype(np.float64)


def _serialize_rows(values: np.ndarray) -> list[Any]:
    # One bit pattern for NaN, and one for zero.
    canonical_values = np.where(np.isnan(values), np.nan, values + 0.0)
    return [row.tobytes() for row in canonical_values]


def _estimate_recurrence(X: Any, rows: np.ndarray, first_rows: np.ndarray, distinct_count: int) -> np.ndarray:
    """Return the expected number of random collisions of each of `rows`, assuming independent columns."""
    row_count = len(first_rows)
    reference_rows = np.random.RandomState(0).permutation(row_count)[:REFERENCE_ROWS]
    equal_row_counts = np.bincount(first_rows[reference_rows], minlength=row_count)[rows]
    sample = getattr(X, "iloc", X)[np.concatenate([rows, reference_rows])]
    expected_counts = np.full(len(rows), float(row_count))
    for start in range(0, X.shape[1], CHUNK_COLUMNS):
        chunk = getattr(sample, "iloc", sample)[:, start : start + CHUNK_COLUMNS]
        for column in encode_rows(chunk, slice(None))[0].T:
            values = column[: len(rows)]
            sorted_values = np.sort(column[len(rows) :])
            counts = np.searchsorted(sorted_values, values, "right") - np.searchsorted(sorted_values, values)
            expected_counts *= np.maximum(counts, 1) / len(reference_rows)
            if distinct_count >= MIN_CONTINUOUS_ROWS and _is_continuous(
                sorted_values, first_rows[reference_rows]
            ):
                expected_counts[counts <= equal_row_counts] = 0
        if expected_counts.max() * distinct_count < FALSE_DISCOVERY_RATE:
            break
    return expected_counts


def _is_continuous(sorted_values: np.ndarray, row_labels: np.ndarray) -> bool:
    """Return whether `sorted_values` are fractional, and nearly every distinct row has a unique value."""
    finite_values = sorted_values[np.isfinite(sorted_values)]
    value_count = np.count_nonzero(np.diff(finite_values)) + 1
    has_fine_scale = (finite_values != finite_values.round(1)).any()
    return bool(has_fine_scale and value_count >= MIN_UNIQUE_SHARE * len(np.unique(row_labels)))
