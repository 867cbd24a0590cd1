import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from distfs import FeatureSelector, InputError, assess_nested
from distfs.events import OuterProgress, TileFinished
from distfs.selection.nested_plan import compute_stability
from distfs.selection.tuning import KNN_GRID
from tests.runs.attempts import stop_after
from tests.selection.test_holdout import CLASSIFICATION_TABLE

OUTER_CV = KFold(3, shuffle=True, random_state=0)


def run_assessment(**options):
    defaults = {"n_features_to_select": 2, "cv": 3, "outer_cv": OUTER_CV}
    return assess_nested(KNeighborsClassifier(), *CLASSIFICATION_TABLE, **defaults | options)


@pytest.mark.parametrize("tune", [False, True])
def test_assessment_matches_cross_validation_of_a_pipeline(tune):
    selector = FeatureSelector(KNeighborsClassifier(), n_features_to_select=2, cv=3)
    estimator = KNeighborsClassifier()
    grid = [{"n_neighbors": [5]}, KNN_GRID]
    pipeline = make_pipeline(selector, GridSearchCV(estimator, grid, cv=3) if tune else estimator)
    expected = cross_validate(pipeline, *CLASSIFICATION_TABLE, cv=OUTER_CV, return_estimator=True)
    assessment = run_assessment(tune=tune)
    assert assessment.summary["assessment"]["fold_scores"] == pytest.approx(expected["test_score"])
    support_masks = np.array([fold_pipeline[0].support_ for fold_pipeline in expected["estimator"]])
    assert assessment.frequencies.sort_index().tolist() == pytest.approx(support_masks.mean(axis=0))
    assert (assessment.selector.support_ == selector.fit(*CLASSIFICATION_TABLE).support_).all()


def test_stability_equals_the_nogueira_index():
    assert compute_stability(np.array([[1, 1, 0, 0]] * 3)) == 1
    assert np.isnan(compute_stability(np.ones((3, 4))))

    # For subsets of equal size, it reduces to the Kuncheva index.
    support_masks = np.array([[1, 1, 0, 0, 0], [1, 0, 1, 0, 0]])
    subset_size = 2
    overlap = 1
    expected_overlap = 0.8  # subset_size ** 2 / column count
    kuncheva_index = (overlap - expected_overlap) / (subset_size - expected_overlap)
    assert compute_stability(support_masks) == pytest.approx(kuncheva_index)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_outer_folds_run_concurrently_and_match_the_inline_result(n_jobs, monkeypatch):
    # Submit every batch to the cluster, regardless of its duration.
    monkeypatch.setattr("distfs.cluster.executor.ROUND_TRIP_SECONDS", 0)
    events = []
    assert run_assessment(n_jobs=n_jobs, callbacks=[events.append]).summary == run_assessment().summary
    progress_events = [event for event in events if isinstance(event, OuterProgress)]
    # The number of evaluations before any outer fold finishes.
    early_evaluation_count = max(event.n_evaluations for event in progress_events if not event.n_done)
    assert progress_events[-1].n_done == 3
    assert early_evaluation_count > progress_events[-1].n_evaluations / 2


@pytest.mark.parametrize("max_time", [None, 600])
def test_interrupted_assessment_resumes_from_its_journal(tmp_path, max_time):
    options = {"checkpoint_dir": tmp_path, "max_time": max_time, "tune": True}
    events = []
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run_assessment(callbacks=[stop_after(9)], **options)
    assert run_assessment(**options).summary == run_assessment(max_time=max_time, tune=True).summary
    run_assessment(callbacks=[events.append], **options)
    assert not any(isinstance(event, TileFinished) for event in events)
    with pytest.raises(InputError, match="the outer folds"):
        run_assessment(outer_cv=4, **options)


def test_groups_prevent_leakage_across_outer_folds():
    random_state = np.random.RandomState(0)
    groups = np.repeat(np.arange(40), 6)
    X = random_state.randn(40, 4)[groups] + 0.01 * random_state.randn(240, 4)
    y = groups % 2
    assert assess_nested(KNeighborsClassifier(1), X, y, n_features_to_select=2).score > 0.95
    assert assess_nested(KNeighborsClassifier(1), X, y, n_features_to_select=2, groups=groups).score < 0.75


def test_error_in_one_outer_fold_aborts_the_assessment():
    failing_row_count = 94  # only the last outer fold has this many training rows

    class FaultyClassifier(GaussianNB):
        def fit(self, X, y):
            if len(y) == failing_row_count:
                raise RuntimeError("injected fit failure")
            return super().fit(X, y)

    with pytest.raises(RuntimeError, match="injected fit failure"):
        assess_nested(
            FaultyClassifier(), *CLASSIFICATION_TABLE, n_features_to_select=1, cv=2, outer_cv=OUTER_CV
        )


def test_single_outer_fold_is_rejected():
    with pytest.raises(InputError, match="2 or more outer folds"):
        run_assessment(outer_cv=1)
