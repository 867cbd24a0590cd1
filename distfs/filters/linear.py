"""Rankings by the coefficients of linear models, on standardised features."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LassoLarsIC, LinearRegression, Ridge, lasso_path

from distfs.filters.correlation import compute_target_correlations
from distfs.filters.ordering import Order, descending
from distfs.filters.stages import set_stage_id
from distfs.filters.table import Table
from distfs.protocol import Layout, Steps

MAX_SINGLE_STEP_COLUMNS = 1000  # with more columns remaining, RFE eliminates several at each step
RETAINED_PERCENT = 90  # of the remaining columns, at such a step
TIE_TOLERANCE = 1e-9  # relative, between coefficient magnitudes

# The randomised lasso samples rows, and scales down a random subset of the columns.
ROW_SAMPLING_PROBABILITY = 0.75
COLUMN_SCALING_PROBABILITY = 0.5
COLUMN_SCALING_FACTOR = 0.5


def rank_by_weight(layout: Layout, model_name: str, alpha: float) -> Steps[Order]:
    """Rank the columns by coefficient magnitude. `model_name` is "linear", "ridge" or "lasso"."""
    [magnitudes] = yield layout.compute(compute_coefficient_magnitudes, [0], model_name, alpha)
    return (yield from _rank_with_tie_break(layout, magnitudes))


def rank_by_elimination(layout: Layout, alpha: float) -> Steps[Order]:
    """Rank the columns by recursive feature elimination, with the ridge penalty `alpha`."""
    [elimination_order] = yield layout.compute(compute_elimination_order, [0], alpha)
    return Order(elimination_order[::-1].astype(int).tolist())


def rank_by_stability(layout: Layout, round_count: int, max_rows: int | None) -> Steps[Order]:
    """Rank the columns by their selection frequency in `round_count` randomised lasso fits."""
    [alphas] = yield layout.compute(compute_aic_penalties, [0], max_rows=max_rows)
    supports = yield layout.compute(
        fit_randomised_lasso, range(round_count), alphas.tolist(), max_rows=max_rows
    )
    frequencies = supports.mean(axis=0).reshape(len(alphas), -1).max(axis=0)
    return (yield from _rank_with_tie_break(layout, frequencies))


def _rank_with_tie_break(layout: Layout, scores: np.ndarray) -> Steps[Order]:
    """Rank by `scores`, then by correlation with the target, since a lasso produces many ties at zero."""
    correlations = yield layout.compute(compute_target_correlations)
    return Order(descending(scores, correlations[:, 0]))


@set_stage_id("linear.weights")
def compute_coefficient_magnitudes(
    table: Table, _items: Sequence[int], model_name: str, alpha: float
) -> np.ndarray:
    """Return each column's largest absolute coefficient over the targets, as one row."""
    models = {
        "linear": LinearRegression(),
        "ridge": Ridge(alpha),
        "lasso": Lasso(alpha, precompute=table.n_rows > table.n_columns),
    }
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = models[model_name].fit(table.standardised.T, table.targets.T)
    return abs(np.atleast_2d(model.coef_)).max(axis=0)[None]


@set_stage_id("linear.elimination")
def compute_elimination_order(table: Table, _items: Sequence[int], alpha: float) -> list[list[int]]:
    """Return the columns in the order in which ridge RFE eliminates them, as one row."""
    remaining_columns = np.arange(table.n_columns)
    eliminated_columns: list[int] = []
    while len(remaining_columns) > MAX_SINGLE_STEP_COLUMNS:
        model = Ridge(alpha).fit(table.standardised[remaining_columns].T, table.targets.T)
        ranking = remaining_columns[descending(abs(np.atleast_2d(model.coef_)).max(axis=0))]
        retained_count = max(MAX_SINGLE_STEP_COLUMNS, len(remaining_columns) * RETAINED_PERCENT // 100)
        remaining_columns = np.sort(ranking[:retained_count])
        eliminated_columns += ranking[retained_count:][::-1].tolist()
    columns = table.standardised[remaining_columns]
    inverse = np.linalg.inv(columns @ columns.T + alpha * np.eye(len(remaining_columns)))
    coefficients = inverse @ (columns @ table.targets.T)
    while len(
        remaining_columns
    ):  # eliminating a column is a rank-one update of the inverse, which needs no refit
        magnitudes = abs(coefficients).max(axis=1)
        pivot = np.flatnonzero(magnitudes <= magnitudes.min() * (1 + TIE_TOLERANCE))[-1]
        is_retained = np.arange(len(remaining_columns)) != pivot
        multipliers = inverse[pivot] / inverse[pivot, pivot]
        coefficients = (coefficients - np.outer(multipliers, coefficients[pivot]))[is_retained]
        inverse = (inverse - np.outer(multipliers, inverse[pivot]))[is_retained][:, is_retained]
        eliminated_columns.append(int(remaining_columns[pivot]))
        remaining_columns = remaining_columns[is_retained]
    return [eliminated_columns]


@set_stage_id("linear.aic_penalties")
def compute_aic_penalties(table: Table, _items: Sequence[int]) -> list[list[float]]:
    """Return the lasso penalty that minimises the AIC for each target, as one row.

    The target's variance replaces the noise variance, which cannot be estimated with more columns than rows.
    """
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        models = [
            LassoLarsIC("aic", noise_variance=target.var() or 1.0).fit(table.standardised.T, target)
            for target in table.targets
        ]
    return [[model.alpha_ for model in models]]


@set_stage_id("linear.randomised_lasso")
def fit_randomised_lasso(table: Table, round_indices: Sequence[int], alphas: Sequence[float]) -> np.ndarray:
    """Return, for each of `round_indices`, the flattened [target, column] mask of nonzero coefficients."""
    supports = np.zeros((len(round_indices), len(alphas), table.n_columns))
    for round_index, round_supports in zip(round_indices, supports, strict=True):
        random_state = table.create_random_state(round_index)
        rows = np.flatnonzero(random_state.random_sample(table.n_rows) < ROW_SAMPLING_PROBABILITY)
        is_scaled = random_state.random_sample(table.n_columns) < COLUMN_SCALING_PROBABILITY
        if len(rows) < 2:
            continue
        X = table.standardised.take(rows, axis=1).T
        X -= X.mean(axis=0)
        X *= np.where(is_scaled, COLUMN_SCALING_FACTOR, 1.0)
        targets = table.targets.take(rows, axis=1)
        gram = X.T @ X if len(rows) > table.n_columns else False
        for target, alpha, support in zip(targets, alphas, round_supports, strict=True):
            y = target - target.mean()
            # scikit-learn warns about alpha=0 and about slow convergence.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                _, coefficients, _ = lasso_path(
                    X, y, alphas=[alpha], precompute=gram, Xy=X.T @ y, check_input=False
                )
            support[:] = coefficients[:, 0] != 0
    return supports.reshape(len(round_indices), -1)
