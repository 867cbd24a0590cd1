"""The held-out score, its error and the baseline, against scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, make_scorer, precision_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from distfs import FeatureSelector
from distfs.core.folds import Folds
from distfs.core.problem import Problem
from distfs.engines.estimator.jackknife import draw_replicates
from distfs.execution.executor import InlineExecutor
from distfs.execution.task_runner import TaskRunner
from distfs.selection.holdout import score_subsets_on_holdout
from tests.plans import plan_selector

CLASSIFICATION_TABLE = make_classification(140, 5, n_informative=3, n_redundant=0, flip_y=0.3, random_state=0)
REGRESSION_TABLE = make_regression(140, 5, noise=60, random_state=0)


def plan_holdout(model, X, y, training_row_count=100, groups=None, tune=False, sample_weight=None, **options):
    selector = FeatureSelector(model, "sfs", **{"n_features_to_select": 2, "cv": 3, **options})
    names = [f"x{i}" for i in range(X.shape[1])]
    split = np.arange(training_row_count), np.arange(training_row_count, len(y))
    return plan_selector(selector, X, y, names, groups, sample_weight, holdout=split, tune=tune)


def execute_plan(plan):
    return plan.execute(InlineExecutor(plan.task_runner))


def run_assessment(*arguments, **options):
    return execute_plan(plan_holdout(*arguments, **options))


def compute_reference_estimate(model, X, y, scoring, blocks):
    """Return the held-out score, and its jackknife error from omitting each of `blocks` in turn."""
    scorer = get_scorer(scoring)
    model.fit(X[:100], y[:100])
    X = X[100:]
    y = y[100:]
    replicate_scores = [scorer(model, X[blocks != block], y[blocks != block]) for block in set(blocks)]
    return scorer(model, X, y), np.sqrt((len(replicate_scores) - 1) * np.var(replicate_scores))


@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize(
    ("model", "table", "scoring"),
    [
        (KNeighborsClassifier(), CLASSIFICATION_TABLE, "balanced_accuracy"),
        (KNeighborsRegressor(), REGRESSION_TABLE, "r2"),
        (SVC(), CLASSIFICATION_TABLE, "roc_auc"),
        (Ridge(), REGRESSION_TABLE, "neg_mean_absolute_error"),
        (LogisticRegression(), CLASSIFICATION_TABLE, "neg_log_loss"),
        (LogisticRegression(), CLASSIFICATION_TABLE, make_scorer(precision_score)),
    ],
)
def test_scores_and_errors_match_a_naive_jackknife(model, table, scoring, is_grouped, monkeypatch):
    monkeypatch.setattr("distfs.selection.holdout.MIN_ERROR_ROWS", 0)
    X, y = table
    model = make_pipeline(StandardScaler(), model)
    blocks = np.arange(140) // (4 if is_grouped else 1)
    result = run_assessment(model, X, y, groups=blocks if is_grouped else None, scoring=scoring)
    assessment = result.assessment
    columns = list(result.selected.columns)
    assert (assessment.score, assessment.standard_error) == pytest.approx(
        compute_reference_estimate(model, X[:, columns], y, scoring, blocks[100:])
    )
    assert (assessment.all_features_score, assessment.all_features_standard_error) == pytest.approx(
        compute_reference_estimate(model, X, y, scoring, blocks[100:])
    )
    if isinstance(scoring, str):
        baseline_model = (
            DummyClassifier()
            if table is CLASSIFICATION_TABLE
            else DummyRegressor(strategy="mean" if scoring == "r2" else "median")
        )
        assert assessment.baseline_score == pytest.approx(
            compute_reference_estimate(baseline_model, X, y, scoring, blocks[100:])[0]
        )


def test_perfect_score_on_30_rows_has_a_nonzero_error():
    y = np.arange(130) % 2
    assessment = run_assessment(
        KNeighborsClassifier(), CLASSIFICATION_TABLE[0][:130] + 50 * y[:, None], y
    ).assessment
    assert (assessment.score, assessment.baseline_score, assessment.standard_error) == pytest.approx(
        (1, 0.5, 0.05)
    )


def test_standard_error_needs_no_additional_fit_or_prediction():
    calls = []

    class RecordingClassifier(LogisticRegression):
        def fit(self, X, y):
            calls.append(("fit", len(y)))
            return super().fit(X, y)

        def predict_proba(self, X):
            calls.append(("predict", len(X)))
            return super().predict_proba(X)

    run_assessment(
        make_pipeline(StandardScaler(), RecordingClassifier()), *CLASSIFICATION_TABLE, scoring="neg_log_loss"
    )
    assert calls[calls.index(("fit", 100)) :] == [("fit", 100), ("predict", 40)] * 2


def test_tied_neighbours_produce_the_estimator_score_and_an_alternative_score():
    other_order_scores = []
    for seed in range(6):
        rng = np.random.RandomState(seed)
        X = rng.randint(2, size=(400, 3)).astype(float)
        y = (rng.rand(400) < 0.3).astype(int)
        result = run_assessment(KNeighborsClassifier(1), X, y, training_row_count=200, n_features_to_select=1)
        X = X[:, result.selected.columns]
        assert result.assessment.score == KNeighborsClassifier(1).fit(X[:200], y[:200]).score(
            X[200:], y[200:]
        )
        other_order_scores.append(result.assessment.other_tie_order_score)
    assert any(score is not None for score in other_order_scores)
    assert (
        run_assessment(KNeighborsClassifier(), *CLASSIFICATION_TABLE).assessment.other_tie_order_score is None
    )


@pytest.mark.parametrize("row_count", [400, 3200])
def test_all_features_knn_score_matches_the_estimator_when_distances_tie(row_count):
    rng = np.random.RandomState(0)
    X = rng.randint(2, size=(row_count, 3)).astype(float)
    y = (rng.rand(row_count) < 0.4).astype(int)
    training_row_count = row_count // 2
    assessment = run_assessment(
        KNeighborsClassifier(3), X, y, training_row_count=training_row_count
    ).assessment
    expected = (
        KNeighborsClassifier(3)
        .fit(X[:training_row_count], y[:training_row_count])
        .score(X[training_row_count:], y[training_row_count:])
    )
    assert assessment.all_features_score == pytest.approx(expected)


@pytest.mark.parametrize(("model", "table"), [(SVC(), CLASSIFICATION_TABLE), (Ridge(), REGRESSION_TABLE)])
def test_both_held_out_models_use_sample_weight(model, table):
    X, y = table
    weights = np.random.RandomState(0).randint(1, 9, size=len(y)).astype(float)
    result = run_assessment(model, X, y, sample_weight=weights)
    scores = result.assessment.score, result.assessment.all_features_score
    for score, columns in zip(scores, [X[:, result.selected.columns], X], strict=True):
        model.fit(columns[:100], y[:100], sample_weight=weights[:100])
        assert score == pytest.approx(model.score(columns[100:], y[100:], weights[100:]))


def test_repeated_training_indices_weight_both_knn_models():
    X, y = CLASSIFICATION_TABLE
    weights = np.where(y == 1, 4.0, 1.0)
    train = np.repeat(np.arange(100), weights[:100].astype(int))
    plan = plan_holdout(KNeighborsClassifier(), X, y, sample_weight=weights)
    problem = replace(plan.task_runner.problem, holdout=Folds([(train, np.arange(100, 140))]))
    result = execute_plan(replace(plan, task_runner=TaskRunner(problem, plan.task_runner.engine_type)))
    scores = result.assessment.score, result.assessment.all_features_score
    for score, columns in zip(scores, [X[:, result.selected.columns], X], strict=True):
        model = KNeighborsClassifier().fit(columns[train], y[train])
        assert score == pytest.approx(model.score(columns[100:], y[100:], weights[100:]))


def test_all_features_model_omits_excluded_columns():
    X, y = REGRESSION_TABLE
    plan = plan_holdout(Ridge(), X, y)
    assessment = execute_plan(replace(plan, summary=replace(plan.summary, excluded_columns=(0,)))).assessment
    expected = Ridge().fit(X[:100, 1:], y[:100]).score(X[100:, 1:], y[100:])
    assert (assessment.all_features_score, assessment.n_all_features) == pytest.approx((expected, 4))


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("model", [KNeighborsClassifier(), LogisticRegression()], ids=repr)
def test_subset_scores_on_the_holdout_match_the_estimator(model, has_ties):
    X, y = CLASSIFICATION_TABLE
    X = np.sign(X) if has_ties else X
    plan = plan_holdout(model, X, y)
    subsets = [(0,), (1, 3), (0, 2, 4)]
    executor = InlineExecutor(plan.task_runner)
    scores = score_subsets_on_holdout(plan.task_runner, executor, plan.summary, subsets, row_count=100)
    expected = [model.fit(X[:100, subset], y[:100]).score(X[100:, subset], y[100:]) for subset in subsets]
    assert scores == pytest.approx(expected)


def get_jackknife_blocks(train, test, **labels):
    problem = Problem(None, None, None, None, Folds([(train, test)]), **labels)
    return [
        np.setdiff1d(test, test[replicate_indices]).tolist()
        for replicate_indices in draw_replicates(problem)[1:]
    ]


def test_jackknife_block_merges_duplicates_and_groups():
    labels = {"groups": np.array([*"zzaabcde"]), "copy_labels": np.array([0, 1, 2, 3, 3, 5, 6, 6])}
    blocks = get_jackknife_blocks(np.array([1, 0]), np.arange(2, 8), **labels)
    assert sorted(blocks) == [[2, 3, 4], [5], [6, 7]]


def test_jackknife_blocks_are_contiguous_only_for_a_sequential_split():
    test = np.arange(100, 220)
    assert get_jackknife_blocks(np.arange(100), test) == test.reshape(40, 3).tolist()
    assert get_jackknife_blocks(np.arange(100)[::-1], test) != test.reshape(40, 3).tolist()


def test_duplicate_test_rows_do_not_reduce_the_standard_error():
    X, y = CLASSIFICATION_TABLE
    rows = np.concatenate([np.arange(100), np.tile(np.arange(100, 140), 5)])
    plan = plan_holdout(LogisticRegression(), X[rows], y[rows])
    task_runner = TaskRunner(
        replace(plan.task_runner.problem, copy_labels=rows), plan.task_runner.engine_type
    )
    assessment = execute_plan(replace(plan, task_runner=task_runner)).assessment
    assert assessment.standard_error == pytest.approx(
        run_assessment(LogisticRegression(), X, y).assessment.standard_error
    )
