"""Encoding a table with text and missing values as numbers."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from distfs.errors import InputError

# As `infer_dtype` names them.
NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
TIMES = ("date", "datetime", "datetime64")
EPOCH = pd.Timestamp(0, tz="UTC")


class TableEncoder(TransformerMixin, BaseEstimator):
    """Impute the missing values of numeric columns, and one-hot encode text columns.

    It distinguishes columns by dtype, so it accepts any column subset. As a pipeline's first step, it lets
    a text column be selected as one feature, and is compatible with the fast engines.

    Missing numbers are imputed with the training median. Missing text is a category, and a category without
    an indicator is encoded as all zeros. An all-missing training column is encoded as one zero column.

    Parameters
    ----------
    max_categories : int, default=32
        The maximum number of indicator columns per text column, for its most frequent categories.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"age": [30, None, 50], "city": ["Oslo", "Lima", "Oslo"]})
    >>> TableEncoder().fit_transform(table).tolist()
    [[30.0, 0.0, 1.0], [40.0, 1.0, 0.0], [50.0, 0.0, 1.0]]
    """

    def __init__(self, max_categories: int = 32) -> None:
        self.max_categories = max_categories

    def _validate_params(self) -> None:
        if not isinstance(self.max_categories, Integral) or self.max_categories < 1:
            raise InputError(f"max_categories must be a count from 1 up, not {self.max_categories!r}.")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the median of each numeric column of `X`, and the top categories of each text column.

        Parameters
        ----------
        X : frame or array of shape (n_samples, n_features)
            The training table.
        y : None
            Ignored.

        Returns
        -------
        self : TableEncoder
            The fitted encoder.
        """
        self._validate_params()
        # For each column: its median, its values that have an indicator, or None if it is empty.
        self.encodings_ = [
            self._fit_column_encoding(column) for column in self._validate_columns(X, reset=True)
        ]
        return self

    def _fit_column_encoding(self, column: Any) -> float | pd.Index | None:
        if is_numeric_column(column):
            numbers = convert_to_numbers(column)
            observed_values = numbers[~np.isnan(numbers)]
            return float(np.median(observed_values)) if len(observed_values) else None
        codes, values = factorize_values(column)
        return values[find_frequent_codes(codes, self.max_categories)] if codes.any() else None

    def transform(self, X: Any) -> np.ndarray:
        """Encode `X`.

        Parameters
        ----------
        X : frame or array of shape (n_samples, n_features)
            A table with the columns passed to `fit`.

        Returns
        -------
        X_encoded : ndarray of float64
            A column for each numeric column, and an indicator for each frequent text value.
        """
        check_is_fitted(self)
        blocks = []
        for column, encoding in zip(self._validate_columns(X, reset=False), self.encodings_, strict=True):
            if encoding is None:
                blocks.append(np.zeros(len(column)))
            elif isinstance(encoding, float):
                numbers = convert_to_numbers(column)
                blocks.append(np.where(np.isnan(numbers), encoding, numbers))
            else:
                codes, values = factorize_values(column)
                blocks.append(np.equal.outer(values.get_indexer(encoding), codes))
        return np.vstack(blocks, dtype=np.float64).T

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the encoded columns.

        Parameters
        ----------
        input_features : sequence of str, default=None
            The input columns' names. By default, the names passed to `fit`.

        Returns
        -------
        names : ndarray of str
            An indicator is named ``column_value``.
        """
        check_is_fitted(self)
        if input_features is None:
            input_features = getattr(
                self, "feature_names_in_", [f"x{index}" for index in range(len(self.encodings_))]
            )
        names = []
        for name, encoding in zip(input_features, self.encodings_, strict=True):
            names += [f"{name}_{value}" for value in encoding] if isinstance(encoding, pd.Index) else [name]
        return np.array(names, object)

    def _validate_columns(self, X: Any, reset: bool) -> list[Any]:
        X = X.toarray() if issparse(X) else X.to_pandas() if hasattr(X, "to_pandas") else X
        if not isinstance(X, pd.DataFrame):
            dtype = None if hasattr(X, "dtype") else object  # NumPy would cast a list's numbers to str
            X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return list_columns(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


def list_columns(X: Any) -> list[Any]:
    return [column for _, column in X.items()] if hasattr(X, "iloc") else list(X.T)


def is_numeric_column(column: Any) -> bool:
    """Return whether `column` contains numbers, booleans, times or durations, as opposed to categories."""
    return column.dtype.kind in "biufmM" or infer_dtype(column) in NUMBERS + TIMES


def find_date_columns(X: Any) -> list[int]:
    """Return the indices of a frame's columns of dates or times."""
    return [
        index
        for index, dtype in enumerate(X.dtypes if hasattr(X, "iloc") else ())
        if dtype.kind == "M" or (str(dtype) == "object" and infer_dtype(X.iloc[:, index]) in TIMES)
    ]


def convert_to_numbers(column: Any) -> np.ndarray:
    """Return `column` in float64, with NaN for missing values and times in seconds."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.asarray(column, np.float64)
    series = pd.Series(column)
    if series.dtype.kind == "M" or infer_dtype(series) in TIMES:
        series = pd.to_datetime(series, utc=True) - EPOCH
    return (series.dt.total_seconds() if series.dtype.kind == "m" else series).to_numpy(
        float, na_value=np.nan
    )


def factorize_values(column: Any) -> tuple[np.ndarray, pd.Index]:
    """Return each row's code, and each code's value. Code 0 means missing; the rest are in lexical order."""
    codes, unique_values = pd.factorize(column)
    values = unique_values.tolist()
    order = sorted(range(len(values)), key=lambda code: str(values[code]))
    ranks = np.append(np.argsort(order) + 1, 0)
    return ranks[codes], pd.Index(
        [None, *(values[code] for code in order)], dtype=object, tupleize_cols=False
    )


def find_frequent_codes(codes: np.ndarray, max_count: int) -> np.ndarray:
    """Return the `max_count` most frequent codes in ascending order. Ties select the lower code."""
    counts = np.bincount(codes)
    return np.sort(np.argsort(-counts, kind="stable")[: min(max_count, np.count_nonzero(counts))])
