"""Problems that users report about other selectors' results. Each test cites the public issue."""

import re
import time

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import HuberRegressor, LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score, cross_validate
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from distfs import FFSR, SBS, SFFS, SFS, FeatureSelector, InputError, assess_nested
from distfs.coordinator import time_estimate
from distfs.reporting import progress
from distfs.reporting.summary import summarize_result
from distfs.reporting.text import format_summary
from tests.runs.attempts import get_trace
from tests.search.scripted import run_scripted_search
from tests.tables import make_classification, make_regression

X, y = make_classification()
ROW_COUNT = len(y)
FRAME = pd.DataFrame(X, columns=list("abcdef"))
KNN = KNeighborsClassifier()


def create_selector(estimator=KNN, search="sfs", k=2, **settings):
    return FeatureSelector(estimator, search, n_features_to_select=k, **settings)


def join_selected_names(selector):
    return "".join(selector.get_feature_names_out())


def test_sbs_with_step_10_removes_20_columns_in_two_steps():  # scikit-learn 21474
    selector = create_selector(GaussianNB(), SBS(step=10), 280, cv=2).fit(*make_classification(200, 300))
    assert [step["size"] for step in selector.history_] == [300, 290, 280]
    assert selector.n_evaluations_ == 1 + (300 + 1) + (290 + 1)
    assert selector.support_[[0, 2]].all()


@pytest.mark.parametrize("search_type", [SFS, SFFS, FFSR])
def test_max_candidates_is_seeded_and_reported_as_approximate(search_type):  # mlxtend 47
    row_count = 200

    def run_search(seed):
        selector = create_selector(GaussianNB(), search_type(max_candidates=20), 3, random_state=seed)
        return selector.fit(*make_classification(row_count, 300)).result_

    result = run_search(seed=1)
    assert get_trace(result) == get_trace(run_search(seed=1)) != get_trace(run_search(seed=2))
    assert max(len(batch.moves) for _, batch in result.batches) == 20
    assert "approximate" in format_summary(summarize_result(result, row_count))


@pytest.mark.parametrize("uses_routing", [False, True])
@pytest.mark.parametrize("caller", ["pipeline", "grid search", "cross_validate"])
def test_fit_receives_groups_and_weights_with_or_without_routing(caller, uses_routing):  # scikit-learn 21356
    X, y = make_regression()
    rows = np.arange(ROW_COUNT)
    metadata = {"groups": rows // 3, "sample_weight": rows % 4 + 0.5}
    train_rows = rows[:60] if caller == "cross_validate" else rows
    train_metadata = {name: values[train_rows] for name, values in metadata.items()}
    expected = create_selector(Ridge(), cv=3).fit(X[train_rows], y[train_rows], **train_metadata)
    prefix = "" if uses_routing else "featureselector__"
    fit_params = {prefix + name: values for name, values in metadata.items()}
    with config_context(enable_metadata_routing=uses_routing):
        final_estimator = Ridge()
        if uses_routing:
            final_estimator.set_fit_request(sample_weight=False).set_score_request(sample_weight=True)
        pipeline = make_pipeline(create_selector(Ridge(), cv=3), final_estimator)
        if caller == "grid search":
            grid_search = GridSearchCV(pipeline, {"ridge__alpha": [1]}, cv=2)
            pipeline = grid_search.fit(X, y, **fit_params).best_estimator_
        elif caller == "cross_validate":
            splits = [(train_rows, np.setdiff1d(rows, train_rows))]
            cv_results = cross_validate(pipeline, X, y, cv=splits, params=fit_params, return_estimator=True)
            [pipeline] = cv_results["estimator"]
        else:
            pipeline.fit(X, y, **fit_params)
    assert get_trace(pipeline[0].result_) == get_trace(expected.result_)


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_groups_are_never_silently_ignored():  # scikit-learn 21356
    source_rows = np.tile(np.arange(ROW_COUNT), 2)
    X_duplicated = X[source_rows]
    y_duplicated = np.random.default_rng(0).permutation(y)[source_rows]
    selector = create_selector(KNeighborsClassifier(1), split_copies=True)
    assert clone(selector).fit(X_duplicated, y_duplicated).best_score_ > 0.95
    assert clone(selector).fit(X_duplicated, y_duplicated, groups=source_rows).best_score_ < 0.75
    with pytest.raises(InputError, match="both sides"):
        create_selector(cv=KFold(3)).fit(X_duplicated, y_duplicated, groups=source_rows)
    with pytest.raises(InputError, match="groups"):
        create_selector(cv=GroupKFold(3)).fit(X_duplicated, y_duplicated)


@pytest.mark.parametrize("estimator", [Ridge(), HuberRegressor()], ids=repr)
def test_weighted_fold_scores_match_a_reference_loop(estimator):  # scikit-learn 25236
    X, y = make_regression()
    weights = np.random.default_rng(0).uniform(0, 3, ROW_COUNT)
    selector = create_selector(estimator, cv=3).fit(X, y, sample_weight=weights)
    X_selected = selector.transform(X)
    expected_scores = []
    for train_rows, test_rows in KFold(3).split(X_selected):
        model = clone(estimator).fit(X_selected[train_rows], y[train_rows], weights[train_rows])
        predictions = model.predict(X_selected[test_rows])
        expected_scores.append(r2_score(y[test_rows], predictions, sample_weight=weights[test_rows]))
    np.testing.assert_allclose(selector.subsets_[2]["cv_scores"], expected_scores, rtol=1e-6)


def test_column_transformer_receives_column_names_and_dtypes():  # scikit-learn 25711
    categories = pd.Categorical(np.where(X[:, 2] > np.median(X[:, 2]), "high", "low"))
    frame = FRAME.assign(b=categories).drop(columns="c")

    def create_pipeline(columns):
        categorical_columns = [name for name in columns if name == "b"]
        numeric_columns = [name for name in columns if name != "b"]
        transformer = make_column_transformer(
            (OneHotEncoder(), categorical_columns), (StandardScaler(), numeric_columns)
        )
        return make_pipeline(transformer, GaussianNB())

    selector = create_selector(create_pipeline(frame.columns), cv=3).fit(frame, y)
    for columns, fold_scores in selector.result_.evaluations[["feature_names", "cv_scores"]].to_numpy():
        np.testing.assert_allclose(fold_scores, cross_val_score(create_pipeline(columns), frame, y, cv=3))


@pytest.mark.parametrize("search", ["sffs", "sbfs"])
def test_feature_group_is_atomic_and_other_columns_are_independent(search):  # mlxtend 502
    selector = create_selector(search=search, feature_groups={"pair": ["a", "c"]}).fit(FRAME, y)
    assert all((0 in columns) == (2 in columns) for columns in selector.result_.evaluations["feature_idx"])
    assert selector.support_.sum() == 3


class FaultyRegressor(RegressorMixin, BaseEstimator):
    """A linear regressor whose `fit` raises if `X` has the column "a"."""

    def fit(self, X, y):
        if "a" in X:
            raise RuntimeError("X contains column a")
        self.model_ = LinearRegression().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def test_failed_subset_is_reported_and_never_selected():  # mlxtend pull request 640
    with pytest.raises(RuntimeError, match="X contains column a"):
        create_selector(FaultyRegressor()).fit(FRAME, y)
    with pytest.warns(FitFailedWarning, match="2 of 11 subsets"):
        selector = create_selector(FaultyRegressor(), cv=2, error_score=np.nan).fit(FRAME, y)
    assert "a" not in join_selected_names(selector)
    # With fixed_features=["a"], every fit fails.
    with pytest.raises(InputError, match=r"every subset .* X contains column a"):
        create_selector(FaultyRegressor(), cv=2, fixed_features=["a"], error_score=np.nan).fit(FRAME, y)


def test_outer_score_on_noise_is_near_chance_level():  # mlxtend 356
    noise = np.random.default_rng(0).normal(size=(200, 300))
    labels = np.arange(200) % 2
    pipeline = make_pipeline(create_selector(GaussianNB(), k=8), GaussianNB())
    cv_results = cross_validate(pipeline, noise, labels, return_estimator=True)
    assert min(fold_pipeline[0].best_score_ for fold_pipeline in cv_results["estimator"]) > 0.65
    assert cv_results["test_score"].mean() == pytest.approx(0.5, abs=0.08)


def test_every_evaluated_subset_is_listed_with_its_fold_scores():  # scikit-learn 19583
    selector = create_selector(cv=3).fit(FRAME, y)
    evaluations = selector.result_.evaluations
    assert len(evaluations) == 6 + 5
    for columns, fold_scores in zip(evaluations["feature_names"], evaluations["cv_scores"], strict=True):
        np.testing.assert_allclose(fold_scores, cross_val_score(KNN, FRAME[list(columns)], y, cv=3))
    added_names = sorted(name for step in selector.history_ for name in step["added"])
    assert added_names == list(join_selected_names(selector))


def test_progress_shows_an_eta_during_the_first_step(monkeypatch, capsys):  # scikit-learn pull request 27519
    fit_seconds = 0.06

    class SlowClassifier(BernoulliNB):
        def fit(self, X, y):
            time.sleep(fit_seconds)
            return super().fit(X, y)

    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    monkeypatch.setattr(time_estimate, "ESTIMATE_INTERVAL_SECONDS", 0)
    create_selector(SlowClassifier(), k=2, cv=2, verbose=1).fit(X, y)
    # The progress line has no evaluation count until the first step ends.
    first_step_lines = [line for line in capsys.readouterr().err.splitlines() if "evaluations" not in line]
    assert any(re.search(r", [0-5]/6 candidates.*, ETA ", line) for line in first_step_lines)


@pytest.mark.parametrize("k", [2, 3])
def test_start_features_can_be_removed_and_fixed_features_cannot(k):  # mlxtend 392
    X, y = make_regression()
    frame = pd.DataFrame(X, columns=list("abcdef"))
    selector = create_selector(Ridge(), "sffs", k, start_features=["b", "d"]).fit(frame, y)
    assert selector.history_[0]["feature_names"] == ("b", "d")
    assert join_selected_names(selector) == "acf"[:k]

    selector = create_selector(Ridge(), "sffs", k, start_features=["d"], fixed_features=["b"]).fit(frame, y)
    assert all("b" in columns for columns in selector.result_.evaluations["feature_names"])
    assert "d" not in join_selected_names(selector)


def test_sffs_makes_consecutive_removals_as_in_pudils_algorithm():  # mlxtend 243
    scores_by_subset = {
        "a": 0.5,
        "ab": 0.6,
        "abc": 0.65,
        "abcd": 0.7,
        "bcd": 0.75,
        "cd": 0.68,
        "cde": 0.8,
        "bcde": 0.85,
    }
    assert run_scripted_search(SFFS(), scores_by_subset, 5, 4).path == list(scores_by_subset)


def test_nested_assessment_reports_selection_frequencies_and_stability():  # scikit-learn 3031
    X_noise = np.random.default_rng(0).normal(size=(120, 30))
    labels = np.arange(120) % 2
    X_signal = X_noise + 1.5 * np.outer(labels, np.arange(30) < 2)
    signal_assessment = assess_nested(GaussianNB(), X_signal, labels, n_features_to_select=2)
    noise_assessment = assess_nested(GaussianNB(), X_noise, labels, n_features_to_select=2)
    frequencies = signal_assessment.frequencies
    assert frequencies[frequencies > 0].to_dict() == {"x0": 1, "x1": 1}
    assert signal_assessment.stability == 1
    assert noise_assessment.frequencies.sum() == pytest.approx(2)
    assert noise_assessment.stability < 0.5
