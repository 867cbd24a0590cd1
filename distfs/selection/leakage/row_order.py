"""Detecting whether a table's rows are in time order, or sorted by the target."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from distfs.encoding import convert_to_numbers
from distfs.selection.table_sample import encode_rows

MIN_DATES = 4  # a forward split, and a forward split of its training rows
MIN_SERIES_ROWS = 50
# A trend is the mean sign of the changes from row to row: 1 if sorted, about 0 if shuffled.
MIN_SORTED_TREND = 0.9
MIN_PANEL_TREND = 0.4  # of dates that restart for each entity
MIN_PANEL_SIGMAS = 4
MIN_AUTOCORRELATION = 0.8
MIN_AUTOCORRELATED_COLUMNS = 2
TIME_NAME = re.compile(
    r"(?i)(^|[\W_])(date(time)?|time(stamp)?|epoch|day|week|month|quarter|year|period)($|[\W_])"
)
ISO_DATE = re.compile(r"\d{4}-\d\d")
MAX_INSPECTED_ROWS = 2000
MAX_INSPECTED_COLUMNS = 200


class TimeOrder(NamedTuple):
    times: np.ndarray  # for each row; only their order matters
    evidence: str  # a clause for messages


def find_time_order(
    X: Any, y: np.ndarray | None, names: Sequence[str], is_classification: bool, date_columns: Sequence[int]
) -> TimeOrder | None:
    """Return the row times if `X` is sorted by a date or is an undated time series, or else None."""
    for name, column, is_date in _list_time_candidates(X, names, date_columns):
        times = pd.Series(convert_to_numbers(column)).ffill().bfill().to_numpy()
        trend, change_count = _measure_trend(times)
        is_panel = is_date and trend >= max(MIN_PANEL_TREND, MIN_PANEL_SIGMAS / np.sqrt(change_count))
        if (trend >= MIN_SORTED_TREND or is_panel) and len(np.unique(times)) >= MIN_DATES:
            is_cyclic = not is_date and change_count > 2 * len(np.unique(times))  # such as a month's number
            if not is_cyclic:
                return TimeOrder(times, f"the rows are sorted by the {name}")
    if not is_classification and _is_time_series(X, y):
        evidence = "the target and several columns change slowly from row to row, as in a time series"
        return TimeOrder(np.arange(X.shape[0]), evidence)
    return None


def _list_time_candidates(
    X: Any, names: Sequence[str], date_columns: Sequence[int]
) -> Iterator[tuple[str, pd.Series, bool]]:
    """Yield (description, values, is_date) for each column or index level of `X` that may contain times."""
    if not hasattr(X, "iloc"):
        return
    for index in date_columns:
        yield f"date column {names[index]!r}", X.iloc[:, index], True
    for level in map(X.index.get_level_values, range(X.index.nlevels)):
        if isinstance(level, pd.DatetimeIndex | pd.PeriodIndex):
            yield (
                "date index",
                pd.Series(level.to_timestamp() if isinstance(level, pd.PeriodIndex) else level),
                True,
            )
    for index, value in enumerate(X.iloc[0]):
        if isinstance(value, str) and ISO_DATE.match(value):
            dates = pd.to_datetime(X.iloc[:, index].astype(str), format="ISO8601", errors="coerce", utc=True)
            yield f"date column {names[index]!r}", dates, True
        elif TIME_NAME.search(names[index]) and X.dtypes.iloc[index].kind in "iuf":
            yield f"time column {names[index]!r}", X.iloc[:, index], False


def _measure_trend(values: np.ndarray) -> tuple[float, int]:
    """Return the absolute mean sign of the differences of `values`, and the nonzero count (at least 1)."""
    signs = np.sign(np.diff(values))
    change_count = max(1, int(np.count_nonzero(signs)))
    return abs(signs.sum()) / change_count, change_count


def is_target_autocorrelated(y: np.ndarray | None) -> bool:
    """Return whether the lag-1 autocorrelation of `y` is at least `MIN_AUTOCORRELATION`."""
    if y is None or len(y) < 3:
        return False
    targets = encode_rows(y.reshape(len(y), -1), slice(None))[0]
    return bool(_compute_autocorrelations(targets).max() >= MIN_AUTOCORRELATION)


def _is_time_series(X: Any, y: np.ndarray | None) -> bool:
    if y is None or len(y) < MIN_SERIES_ROWS or issparse(X) or not is_target_autocorrelated(y):
        return False
    targets = encode_rows(y.reshape(len(y), -1), slice(None))[0]
    if any(_measure_trend(target)[0] >= MIN_SORTED_TREND for target in targets.T):
        return False
    features = encode_rows(X, slice(MAX_INSPECTED_ROWS))[0][:, :MAX_INSPECTED_COLUMNS]
    autocorrelated_count = np.count_nonzero(_compute_autocorrelations(features) >= MIN_AUTOCORRELATION)
    return bool(autocorrelated_count >= min(MIN_AUTOCORRELATED_COLUMNS, features.shape[1]))


def _compute_autocorrelations(values: np.ndarray) -> np.ndarray:
    """Return each column's rank autocorrelation at lag 1, from its von Neumann ratio; 0 if it is constant."""
    ranks = pd.DataFrame(values).rank(na_option="top").to_numpy()
    variances = ranks.var(axis=0)
    half_squared_steps = np.square(np.diff(ranks, axis=0)).mean(axis=0) / 2
    return 1 - np.divide(half_squared_steps, variances, out=np.ones(len(variances)), where=variances > 0)
