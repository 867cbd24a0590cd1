"""A small table with the type, columns and dtypes of a training table, but none of its rows."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from distfs.encoding import is_numeric_column
from distfs.selection.dataset import is_polars


def create_schema_table(X: Any) -> Any:
    """Return each text or categorical column's distinct values, sorted, and zeros for the other columns."""
    if issparse(X):
        return type(X)((1, X.shape[1]), dtype=X.dtype)
    if is_polars(X):
        return type(X)(create_schema_table(X.to_pandas())).cast(X.schema, strict=False)
    if isinstance(X, np.ndarray):
        if X.dtype.kind not in "OUS":
            return np.zeros((1, X.shape[1]), X.dtype)
        return create_schema_table(pd.DataFrame(X)).to_numpy(X.dtype)
    columns = [_get_schema_values(column) for _, column in X.items()]
    row_indices = np.arange(max(map(len, columns)))
    repeated_columns = [column.iloc[row_indices % len(column)].reset_index(drop=True) for column in columns]
    return pd.concat(repeated_columns, axis=1).set_axis(X.columns, axis=1)


def _get_schema_values(column: pd.Series) -> pd.Series:
    """Return a zero for a numeric `column`, or its distinct values, or else one missing value."""
    with suppress(TypeError, ValueError, NotImplementedError):  # unhashable cells, or a dtype without a zero
        if is_numeric_column(column):
            return pd.Series([0]).astype(column.dtype)
        return column.drop_duplicates().sort_values(key=lambda values: values.astype(object).map(str))
    return column.iloc[:0].reset_index(drop=True).reindex([0])
