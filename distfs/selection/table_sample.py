"""A seeded sample of any table as a matrix of numbers, for the checks and statistics that precede a run."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from distfs.encoding import convert_to_numbers, is_numeric_column

MIN_SAMPLE_ROWS = 256
MAX_SAMPLE_ROWS = 2000
SAMPLE_CELLS = 2**16


def draw_sample(rows: np.ndarray, column_count: int, classes: np.ndarray | None = None) -> np.ndarray:
    """Return a sample of `rows`. If `classes` is passed, it includes all rows of rare classes."""
    sample_size = min(MAX_SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, SAMPLE_CELLS // column_count))
    if len(rows) <= sample_size:
        return rows
    probabilities: Any = sample_size / len(rows)
    if classes is not None:
        codes = pd.factorize(classes[rows], use_na_sentinel=False)[0]
        counts = np.bincount(codes)
        probabilities = (sample_size / len(counts) / counts)[codes]
    return rows[np.random.RandomState(0).uniform(size=len(rows)) < probabilities]


def encode_rows(X: Any, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
    """Return `rows` of `X` in float64, with text as category codes, and the mask of the text columns."""
    is_text = np.zeros(X.shape[1], bool)
    if issparse(X):
        return X[rows].toarray().astype(np.float64), is_text
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return X[rows].astype(np.float64), is_text
    frame = X.iloc[rows] if hasattr(X, "iloc") else pd.DataFrame(X[rows])
    is_numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])
    values = np.empty(frame.shape, order="F")
    values[:, is_numeric] = frame.iloc[:, is_numeric].to_numpy(np.float64, na_value=np.nan)
    non_numeric_columns = frame.iloc[:, ~is_numeric].items()
    for index, (_, column) in zip(np.flatnonzero(~is_numeric), non_numeric_columns, strict=True):
        is_text[index] = not is_numeric_column(column)
        if is_text[index]:  # as strings, since a cell may contain an unhashable object such as a list
            values[:, index] = (column.astype(str) if column.dtype == object else column).array.factorize()[0]
        else:
            values[:, index] = convert_to_numbers(column)
    return values, is_text
