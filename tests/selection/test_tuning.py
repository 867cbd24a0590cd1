import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from distfs import InputError, assess_nested
from distfs.core.folds import Folds
from distfs.core.problem import Problem
from distfs.engines.estimator.grid_search import score_parameter_sets
from distfs.selection.tuning import get_parameter_grid
from tests.coordinator.conftest import clock  # noqa: F401
from tests.selection.test_holdout import CLASSIFICATION_TABLE, REGRESSION_TABLE, run_assessment


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (make_pipeline(StandardScaler(), KNeighborsClassifier()), CLASSIFICATION_TABLE),
        (LogisticRegression(), CLASSIFICATION_TABLE),
        (Ridge(), REGRESSION_TABLE),
    ],
)
def test_tuning_matches_grid_search_cv_and_the_tuned_model_is_assessed(model, table):
    X, y = table
    result = run_assessment(model, X, y, tune=True)
    X = X[:, result.selected.columns]
    [(name, value)] = result.tuning.setting
    reference_search = GridSearchCV(model, {name: next(iter(get_parameter_grid(model).values()))}, cv=3).fit(
        X[:100], y[:100]
    )
    assert result.tuning.score == pytest.approx(reference_search.best_score_)
    assert result.tuning.untuned_score == pytest.approx(result.selected.score)
    tuned_model = model.set_params(**{name: value}).fit(X[:100], y[:100])
    assert result.assessment.score == pytest.approx(tuned_model.score(X[100:], y[100:]))


def test_held_out_rows_do_not_affect_tuning():
    X, y = CLASSIFICATION_TABLE
    corrupted_table = np.vstack([X[:100], 1000 * X[100:]]), np.append(y[:100], 1 - y[100:])
    tuning, corrupted_tuning = (
        run_assessment(SVC(C=0.001), *table, tune=True).tuning
        for table in (CLASSIFICATION_TABLE, corrupted_table)
    )
    assert tuning == corrupted_tuning
    assert [name for name, _ in tuning.setting] == ["C", "gamma"]
    assert tuning.score > tuning.untuned_score


def test_n_neighbors_larger_than_the_training_set_is_not_chosen():
    tuning = run_assessment(
        KNeighborsClassifier(), *CLASSIFICATION_TABLE, training_row_count=24, cv=LeaveOneOut(), tune=True
    ).tuning
    assert tuning.setting[0][1] <= 21
    assert tuning.score >= tuning.untuned_score


def test_model_without_a_grid_is_rejected():
    with pytest.raises(InputError, match="nothing to tune in GaussianNB"):
        run_assessment(GaussianNB(), *CLASSIFICATION_TABLE, tune=True)


def test_tuned_nested_assessment_respects_the_total_time_limit(clock, monkeypatch):  # noqa: F811
    grid_sizes = []

    def score_in_virtual_time(problem, parameter_sets, columns):
        clock.elapsed += 25 * len(parameter_sets) * (len(problem.folds.rows) / 1000) ** 2
        grid_sizes.append(len(parameter_sets))
        return np.array([dict(parameters).get("C", 0) / 1000 for parameters in parameter_sets])

    monkeypatch.setattr("distfs.execution.tasks.score_parameter_sets", score_in_virtual_time)
    table = make_classification(4000, 10, random_state=0)
    nested_result = assess_nested(
        SVC(), *table, "sfs", n_features_to_select=3, outer_cv=2, tune=True, max_time=180
    )
    assert grid_sizes
    assert 90 < clock.elapsed <= 180
    assert len(nested_result.summary["features"]) == 3
    assert 1 < nested_result.summary["tuning"]["n_settings"] < 21


def test_all_features_model_is_tuned_for_its_own_columns():
    X, y = REGRESSION_TABLE
    model = Ridge(alpha=1e5)
    assessment_result = run_assessment(model, X, y, tune=True).assessment
    expected = GridSearchCV(model, get_parameter_grid(model), cv=3).fit(X[:100], y[:100])
    assert assessment_result.all_features_parameters == expected.best_params_
    assert assessment_result.all_features_score == pytest.approx(expected.score(X[100:], y[100:]))


def test_nested_assessment_tunes_the_all_features_model():
    assessment_result = assess_nested(
        Ridge(alpha=1e6), *REGRESSION_TABLE, "sfs", n_features_to_select=2, outer_cv=2, tune=True
    )
    assert assessment_result.summary["assessment"]["all_features_score"] > assessment_result.score > 0
    assert "with all 5, tuned" in repr(assessment_result)


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_logistic_regression_with_explicit_c_is_tuned_on_c():
    assert list(get_parameter_grid(LogisticRegression(C=0.1))) == ["C"]
    assert list(get_parameter_grid(LogisticRegression())) == ["alpha"]


@pytest.mark.parametrize("is_routing_enabled", [False, True])
@pytest.mark.parametrize(
    ("model", "parameters", "fit_parameter"),
    [
        (make_pipeline(StandardScaler(), SVC()), {"svc__C": 10.0}, "svc__sample_weight"),
        (KNeighborsClassifier(), {"n_neighbors": 3}, None),
    ],
)
def test_tuning_fits_and_scores_with_sample_weight(model, parameters, fit_parameter, is_routing_enabled):
    X, y = CLASSIFICATION_TABLE
    weights = np.where(y == 1, 5.0, 1.0)
    splits = list(KFold(3).split(X))
    expected = []
    for train, test in splits:
        options = {fit_parameter: weights[train]} if fit_parameter else {}
        fitted_model = clone(model).set_params(**parameters).fit(X[train], y[train], **options)
        expected.append(fitted_model.score(X[test], y[test], sample_weight=weights[test]))
    problem = Problem(X, y, model, None, Folds(splits), weights)
    with config_context(enable_metadata_routing=is_routing_enabled):
        score = score_parameter_sets(problem, [tuple(parameters.items())], tuple(range(5))).item()
    assert score == pytest.approx(np.mean(expected))
