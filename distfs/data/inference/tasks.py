"""Inference of the task, classification or regression, from the values of a target column."""

from typing import Literal

import pandas as pd
from pandas.api.types import is_numeric_dtype

type Task = Literal["classification", "regression"]

MAX_ARBITRARY_CLASS_COUNT = 10  # up to this count, any integers are class labels
MAX_UNBALANCED_CLASS_COUNT = 30  # above this count, numbered classes must have similar sizes
MAX_CLASS_SIZE_RATIO = 1.25
MAX_UNUSED_LABEL_COUNT = 3
MIN_SINGLETON_FRACTION = 0.05  # of a quantity's distinct values


def infer_task(target: pd.Series) -> Task | None:
    """Return the task that the values of `target` indicate, or None if the task is ambiguous."""
    if not is_numeric_dtype(target):
        return "classification"
    if target.dtype.kind not in "iu":
        return "regression"
    row_counts = target.value_counts()
    value_count = len(row_counts)
    if value_count > max(2, len(target) // 2):
        return "regression"
    if value_count <= MAX_ARBITRARY_CLASS_COUNT:
        return "classification"
    min_value = int(target.min())
    unused_label_count = int(target.max()) - min_value + 1 - value_count
    is_label_encoded = min_value in (0, 1) and unused_label_count <= MAX_UNUSED_LABEL_COUNT
    is_low_cardinality = value_count <= MAX_UNBALANCED_CLASS_COUNT
    is_balanced = row_counts.max() <= MAX_CLASS_SIZE_RATIO * row_counts.min()
    singleton_fraction = row_counts.eq(1).mean()
    if is_label_encoded and not singleton_fraction and (is_low_cardinality or is_balanced):
        return "classification"
    if is_label_encoded or is_low_cardinality or singleton_fraction < MIN_SINGLETON_FRACTION:
        return None
    return "regression"
