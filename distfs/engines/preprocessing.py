"""The affine maps of scikit-learn's column scalers, fitted on each training fold."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from distfs.engines.base import UnsupportedModelError

SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)
EPSILON = np.finfo(np.float64).eps
MIN_SCALE = 10 * EPSILON  # scikit-learn replaces a smaller scale by 1


def check_scaler(scaler: Any) -> None:
    """Raise `UnsupportedModelError` unless the fast engines reproduce `scaler`."""
    if type(scaler) not in SCALERS:
        raise UnsupportedModelError(
            f"{type(scaler).__name__} is not one of the column scalers that it reproduces"
        )
    if getattr(scaler, "clip", False) or getattr(scaler, "unit_variance", False):
        raise UnsupportedModelError(f"it does not reproduce {scaler!r}")


def is_shift_invariant(scaler: Any) -> bool:
    """Return whether the output of `scaler` is unchanged when a constant is added to a column."""
    is_centring = getattr(scaler, "with_mean", False) or getattr(scaler, "with_centering", False)
    return bool(is_centring) or isinstance(scaler, MinMaxScaler)


def fit_scaling(scaler: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `factor` and `shift` with which `scaler`, fitted on `X`, maps x to x * factor + shift."""
    ones = np.ones(X.shape[1])
    zeros = np.zeros(X.shape[1])
    if scaler is None:
        return ones, zeros
    if isinstance(
        scaler, StandardScaler
    ):  # its input validation would dominate the runtime of a small search
        mean, deviation = _compute_mean_and_deviation(X)
        factor = 1 / deviation if scaler.with_std else ones
        return factor, -mean * factor if scaler.with_mean else zeros
    fitted_scaler = clone(scaler).fit(X)
    if isinstance(fitted_scaler, MinMaxScaler):
        return fitted_scaler.scale_, fitted_scaler.min_
    factor = ones if fitted_scaler.scale_ is None else 1 / fitted_scaler.scale_
    centre = getattr(fitted_scaler, "center_", None)
    return factor, zeros if centre is None else -centre * factor


def compute_deviation(variance: np.ndarray, mean: np.ndarray, row_count: float) -> np.ndarray:
    """Return the `scale_` of `StandardScaler`, which is 1 for a column that it treats as constant."""
    return np.sqrt(np.where(variance <= (row_count * EPSILON * mean) ** 2, 1, variance))


def _compute_mean_and_deviation(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `mean_` and `scale_` of a `StandardScaler` fitted on `X`.

    The corrected two-pass algorithm of Chan, Golub and LeVeque gives bit-identical values.
    """
    row_count = len(X)
    mean = X.mean(axis=0)
    centred_X = X - mean
    correction = centred_X.sum(axis=0) ** 2 / row_count
    variance = (np.square(centred_X, out=centred_X).sum(axis=0) - correction) / row_count
    return mean, compute_deviation(variance, mean, row_count)


def compute_leave_one_out_factors(scaler: Any, X: np.ndarray) -> np.ndarray:
    """Return an array whose row i contains the factors of `scaler` fitted on `X` without row i.

    This takes one pass over `X` instead of one fit per row.
    """
    if scaler is None or not getattr(scaler, "with_std", True) or not getattr(scaler, "with_scaling", True):
        return np.ones(X.shape)
    if isinstance(scaler, StandardScaler):
        train_size = len(X) - 1
        variances = compute_leave_one_out_variance(X)
        means = (X.sum(axis=0) - X) / train_size
        return 1 / compute_deviation(variances, means, train_size)
    if isinstance(scaler, MaxAbsScaler):
        [scale] = _compute_leave_one_out_percentiles(np.abs(X), [100])
    else:
        lower_percentile, upper_percentile = _compute_leave_one_out_percentiles(
            X, getattr(scaler, "quantile_range", [0, 100])
        )
        scale = upper_percentile - lower_percentile
    output_min, output_max = getattr(scaler, "feature_range", (0, 1))
    return (output_max - output_min) / np.where(scale < MIN_SCALE, 1, scale)


def compute_leave_one_out_variance(X: np.ndarray) -> np.ndarray:
    """Return an array whose row i contains the column variances of `X` without row i."""
    train_size = len(X) - 1
    centred_X = X - X.mean(axis=0)
    centred_X -= centred_X.mean(axis=0)
    squares = centred_X**2
    variance = (squares.sum(axis=0) - squares * (train_size + 1) / train_size) / train_size
    # The subtraction cancels only for a row that contributes most of the variance: at most one row.
    for column, row in enumerate(squares.argmax(axis=0)):
        variance[row, column] = np.delete(X[:, column], row).var()
    return variance


def _compute_leave_one_out_percentiles(X: np.ndarray, percentages: Any) -> list[np.ndarray]:
    """Return, for each of `percentages`, an array whose row i is that percentile of `X` without row i."""
    sorted_X = np.sort(X, axis=0)

    def get_order_statistic(index: int) -> np.ndarray:
        return np.where(sorted_X[index] >= X, sorted_X[index + 1], sorted_X[index])

    percentiles = []
    for percentage in percentages:
        fractional_index = percentage / 100 * (len(X) - 2)
        lower_value = get_order_statistic(int(fractional_index))
        upper_value = get_order_statistic(int(np.ceil(fractional_index)))
        percentiles.append(lower_value + (upper_value - lower_value) * (fractional_index % 1))
    return percentiles
