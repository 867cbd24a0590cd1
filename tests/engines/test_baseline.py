"""The trivial baseline, against a brute-force search over constant predictions."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer

from distfs.core.folds import Folds
from distfs.core.problem import Problem
from distfs.engines.estimator.baseline import compute_baseline_score

RNG = np.random.default_rng(0)
SKEWED_TARGET = RNG.lognormal(sigma=1.5, size=201)
LABELS = (RNG.random(201) < 0.2).astype(int)
WEIGHTS = RNG.uniform(0.1, 1, size=201) * np.where(SKEWED_TARGET > 2, 5, 1)
TRAIN = np.arange(101)
TEST = np.arange(101, 201)


def compute_score(model, y, scoring, weights=None, train=TRAIN):
    folds = Folds([(train, TEST)])
    return compute_baseline_score(
        Problem(np.zeros((201, 2)), y, model, scoring, folds, weights, holdout=folds)
    )


def compute_pinball_loss(y, y_pred, sample_weight=None):
    return metrics.mean_pinball_loss(y, y_pred, alpha=0.9, sample_weight=sample_weight)


def compute_misclassification_cost(y, y_pred, sample_weight=None):
    return np.average(np.where(y == 1, 20, 1) * (y != y_pred), weights=sample_weight)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    ("model", "y", "scoring", "metric", "sign"),
    [
        (Ridge(), SKEWED_TARGET, "neg_mean_absolute_error", metrics.mean_absolute_error, -1),
        (
            Ridge(),
            SKEWED_TARGET,
            "neg_mean_absolute_percentage_error",
            metrics.mean_absolute_percentage_error,
            -1,
        ),
        (Ridge(), SKEWED_TARGET, None, compute_pinball_loss, -1),
        (LogisticRegression(), LABELS, "f1", metrics.f1_score, 1),
        (LogisticRegression(), LABELS, "accuracy", metrics.accuracy_score, 1),
        (LogisticRegression(), LABELS, None, compute_misclassification_cost, -1),
    ],
)
def test_baseline_is_the_best_constant_on_the_training_rows(model, y, scoring, metric, sign, weights):
    def score_constant(constant, rows=TRAIN):
        row_weights = None if weights is None else weights[rows]
        return sign * metric(y[rows], np.full(len(rows), constant), sample_weight=row_weights)

    expected = score_constant(max(np.unique(y[TRAIN]), key=score_constant), TEST)
    scoring = scoring or make_scorer(metric, greater_is_better=sign > 0)
    assert compute_score(model, y, scoring, weights) == pytest.approx(expected)


def test_smooth_loss_is_minimized_between_target_values():
    constant = np.expm1(np.log1p(SKEWED_TARGET[TRAIN]).mean())
    expected = -metrics.mean_squared_log_error(SKEWED_TARGET[TEST], np.full(100, constant))
    assert compute_score(Ridge(), SKEWED_TARGET, "neg_mean_squared_log_error") == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize(
    "scoring",
    ["neg_log_loss", make_scorer(metrics.log_loss, greater_is_better=False, response_method="predict_proba")],
)
def test_log_loss_baseline_predicts_the_class_priors(scoring):
    expected = -metrics.log_loss(LABELS[TEST], np.full(100, LABELS[TRAIN].mean()))
    assert compute_score(LogisticRegression(), LABELS, scoring) == pytest.approx(expected)


def test_scorer_may_call_decision_function():
    scoring = make_scorer(metrics.hinge_loss, greater_is_better=False, response_method="decision_function")
    assert compute_score(LogisticRegression(), LABELS, scoring) == pytest.approx(-2 * LABELS[TEST].mean())


def test_overridden_score_method_is_the_scorer():
    class MedianRidge(Ridge):
        def score(self, X, y):
            return -np.abs(y - self.predict(X)).mean()

    expected = compute_score(Ridge(), SKEWED_TARGET, "neg_mean_absolute_error")
    assert compute_score(MedianRidge(), SKEWED_TARGET, None) == pytest.approx(expected)


def test_each_output_has_a_separate_constant():
    y = np.column_stack([SKEWED_TARGET, 100 - SKEWED_TARGET])
    scoring = make_scorer(metrics.mean_absolute_error, greater_is_better=False)
    assert compute_score(Ridge(), y, scoring) == pytest.approx(
        compute_score(Ridge(), y, "neg_mean_absolute_error")
    )


def test_multilabel_f1_baseline_predicts_labels():
    y = np.column_stack([LABELS, LABELS[::-1]])
    assert compute_score(LogisticRegression(), y, "f1_macro") == pytest.approx(
        metrics.f1_score(y[TEST], np.ones((100, 2)), average="macro")
    )


def test_repeated_training_indices_are_not_weighted_twice():
    weights = np.where(SKEWED_TARGET > 2, 3.0, 1.0)
    repeated_indices = np.repeat(TRAIN, weights[TRAIN].astype(int))
    assert compute_score(Ridge(), SKEWED_TARGET, "r2", weights, repeated_indices) == compute_score(
        Ridge(), SKEWED_TARGET, "r2", weights
    )


def test_baseline_is_nan_if_the_scorer_reads_model_attributes():
    assert np.isnan(compute_score(Ridge(), SKEWED_TARGET, lambda model, X, y: model.coef_.sum()))
