"""Converting the library's input tables to the formats that the planner supports."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import validate_data

from distfs.cluster.dask_collections import gather_collection
from distfs.core.feature_groups import find_columns
from distfs.encoding import find_date_columns
from distfs.errors import InputError
from distfs.selection.config import SelectionConfig
from distfs.selection.leakage.audit import Audit
from distfs.selection.validation import check_target, format_names


class Dataset(NamedTuple):
    """A table and its per-row arrays, in the planner's input format."""

    X: Any
    y: Any
    names: list[str]
    groups: np.ndarray | None = None
    sample_weight: np.ndarray | None = None
    audit: Audit | None = None


def is_polars(X: Any) -> bool:
    return type(X).__module__.startswith("polars.")


def collect_lazy_frame(X: Any) -> Any:
    """Return `X`, collected if it is a polars LazyFrame."""
    return X.collect() if is_polars(X) and hasattr(X, "collect") else X


def read_dataset(
    selector: Any,
    config: SelectionConfig,
    X: Any,
    y: Any,
    groups: Any,
    weights: Any,
    is_assessed: bool = False,
) -> Dataset:
    """Gather and validate the arguments of `fit`, and set the input attributes of `selector`."""
    X, y, groups, weights = (
        gather_collection(data, selector.scheduler) for data in (collect_lazy_frame(X), y, groups, weights)
    )
    X = _convert_table(X, selector)
    validate_data(selector, X, y, skip_check_array=True)
    y = None if y is None else np.asarray(y)
    groups = None if groups is None else np.asarray(groups)
    if y is not None and y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if weights is not None:
        weights = _convert_sample_weight(weights)
    check_consistent_length(X, y, groups, weights)
    names = getattr(selector, "feature_names_in_", [f"x{column}" for column in range(X.shape[1])])
    audit = create_audit(config, X, y, list(names))
    # Without `is_assessed`, an unnamed array is not audited: a column may intentionally equal the target.
    if is_assessed or hasattr(selector, "feature_names_in_"):
        _check_columns(audit, config)
    return Dataset(X, y, list(names), groups, weights, audit)


def _convert_table(X: Any, selector: Any) -> Any:
    """Return `X` as an array, a CSR matrix or a frame. A frame keeps its names and dtypes."""
    if hasattr(X, "to_pandas") and not is_polars(X):
        X = X.to_pandas()
    is_numeric_array = type(X) is np.ndarray and X.dtype.kind in "biuf"
    if not (is_numeric_array or hasattr(X, "iloc") or is_polars(X)) or len(X.shape) != 2 or 0 in X.shape:
        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=selector)
        if not issparse(X) and X.dtype == object:
            with suppress(ValueError):  # the estimator must encode text
                X = X.astype(np.float64)
    return X


def _convert_sample_weight(sample_weight: Any) -> np.ndarray:
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.ndim != 1 or (weights < 0).any() or not weights.any():
        raise InputError(
            "sample_weight must be one-dimensional, non-negative and not all zero, but has "
            f"shape {weights.shape}, minimum {weights.min():g} and maximum {weights.max():g}."
        )
    return weights


def create_audit(config: SelectionConfig, X: Any, y: np.ndarray | None, names: Sequence[str]) -> Audit:
    X = X.to_pandas() if is_polars(X) else X
    return Audit(X, y, names, is_classifier(config.estimator), config.split_copies, find_date_columns(X))


def _check_columns(audit: Audit, config: SelectionConfig) -> None:
    required_columns = [
        column
        for option in ("fixed_features", "start_features")
        for column in find_columns(audit.names, getattr(config, option), option)
    ]
    if audit.y is not None:
        check_target(audit.y, config.estimator)
    audit.check_columns(config.keep_identifiers, required_columns)
    if audit.excluded_columns:
        excluded_names = format_names([audit.names[index] for index in audit.excluded_columns])
        audit.cautions.append(
            f"Column(s) {excluded_names} are identifiers, "
            "and were excluded. To select among them too, pass keep_identifiers=True."
        )
    for caution in audit.cautions:
        warnings.warn(caution, stacklevel=4)
