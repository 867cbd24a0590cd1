"""Seeded tables with outliers, extreme scales, extreme weights and extreme targets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from tests.tables import make_classification, make_regression

ROW_COUNT = 90


@dataclass
class SyntheticTable:
    X: np.ndarray
    y: np.ndarray
    rng: np.random.Generator
    sample_weight: np.ndarray | None = None


def add_outliers(table, value, outlier_count=1, columns=(0,)):
    """Set `outlier_count` random rows of each of `columns` to multiples of `value`.

    Under K-fold, an outlier is a test row in one fold and a training row in the others.
    """
    for column in columns:
        rows = table.rng.choice(ROW_COUNT, outlier_count, replace=False)
        table.X[rows, column] = value * np.arange(1, outlier_count + 1)


def scale_columns(table, factor, columns=slice(None)):
    table.X[:, columns] *= factor


def offset_columns(table, offset):
    table.X[:, [0, 1]] += offset


def add_heavy_tails(table, sigma):
    table.X[:] = np.exp(sigma * table.X / table.X.std(axis=0))


def set_weights(table, factor):
    table.sample_weight = factor * table.rng.uniform(0.5, 1.5, ROW_COUNT)


def override_weights(table, value, row_count):
    set_weights(table, 1)
    table.sample_weight[table.rng.choice(ROW_COUNT, row_count, replace=False)] = value


def add_zero_weight_outlier(table, value):
    set_weights(table, 1)
    table.X[7, 0] = value
    table.sample_weight[7] = 0


def scale_target(table, factor):
    table.y *= factor


def offset_target(table, offset):
    table.y += offset


def add_target_outlier(table, value):
    table.y[table.rng.integers(ROW_COUNT)] = value


def set_constant_target(table, value):
    table.y[: ROW_COUNT // 3] = value


def create_distortions(function, values, label="", **options):
    name = f"{function.__name__}{label}"
    return {f"{name}({value:g})": partial(_apply_distortion, function, value, options) for value in values}


def _apply_distortion(function, value, options, table):
    function(table, value, **options)


FEATURE_DISTORTIONS: dict[str, Callable[[SyntheticTable], None]] = {
    **create_distortions(add_outliers, [300, 1e4, 999999, -1e9, 1e12, 1e90]),
    **create_distortions(add_outliers, [999999, 1e12], "_in_many_rows", outlier_count=4, columns=(0, 1)),
    **create_distortions(scale_columns, [1e-310, 1e-155, 1e-90, 1e-20, 1e6, 1e90]),
    **create_distortions(scale_columns, [1e-155, 1e-40, 1e9], "_first", columns=0),
    **create_distortions(offset_columns, [1e6, 1e9, 1e12]),
    **create_distortions(add_heavy_tails, [2, 5]),
}
WEIGHT_DISTORTIONS: dict[str, Callable[[SyntheticTable], None]] = {
    **create_distortions(set_weights, [1e-200, 1e-7, 1e-3, 1e3, 1e12, 1e200]),
    **create_distortions(override_weights, [0, 1e-300, 1e-12], row_count=20),
    **create_distortions(override_weights, [1e3, 1e6, 1e20], row_count=2),
    **create_distortions(add_zero_weight_outlier, [999999, 1e12]),
}
TARGET_DISTORTIONS: dict[str, Callable[[SyntheticTable], None]] = {
    **create_distortions(scale_target, [1e-155, 1e-40, 1e40, 1e160]),
    **create_distortions(offset_target, [1e6, 1e10]),
    **create_distortions(add_target_outlier, [999999, 1e12, 1e90]),
    **create_distortions(set_constant_target, [0, 0.1]),
}
DISTORTIONS = FEATURE_DISTORTIONS | WEIGHT_DISTORTIONS | TARGET_DISTORTIONS


def create_table(distortion: str, class_count: int, seed: int) -> SyntheticTable:
    """Return a distorted table. `class_count=0` selects regression; an odd `seed` balances the classes."""
    X, y = make_regression(ROW_COUNT, seed=seed)
    if class_count and seed % 2:
        y = y.argsort().argsort() * class_count // ROW_COUNT
    elif class_count:
        y = make_classification(ROW_COUNT, seed=seed, n_classes=class_count)[1]
    table = SyntheticTable(X, y, np.random.default_rng(seed))
    DISTORTIONS[distortion](table)
    return table
