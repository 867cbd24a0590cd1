"""Time order, duplicate rows, identifiers and recodings of the target, in the library."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from distfs import FeatureSelector, InputError, TableEncoder, assess_nested, compare
from distfs.encoding import find_date_columns
from distfs.selection.leakage.audit import Audit
from distfs.selection.splitting import CommandFolds, draw_outer_splits, draw_search_folds
from tests.tables import (
    make_classification,
    make_frame,
    make_oversampled_noise,
    make_random_walks,
    make_regression,
)


def create_audit(X, y, is_classification=True, **options):
    return Audit(X, y, [f"x{index}" for index in range(X.shape[1])], is_classification, **options)


def select_one_feature(X, y, model=None, **options):
    model = make_pipeline(TableEncoder(), model or RidgeClassifier())
    return FeatureSelector(model, "sfs", n_features_to_select=1, **options).fit(X, y)


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), 5])
def test_random_walks_are_not_predictable(cv):
    X, y = make_random_walks()
    options = {"n_features_to_select": 3, "cv": cv}
    assert assess_nested(KNeighborsRegressor(), X, y, "sfs", **options).score < 0.3
    assert (compare(KNeighborsRegressor(), X, y, ["sfs"], **options).table.score < 0.3).all()


@pytest.mark.parametrize("split_count", [1, 2, 5])
def test_outer_splits_preserve_the_gap_of_a_time_series_cv(split_count):
    splits = draw_outer_splits(
        split_count, TimeSeriesSplit(3, gap=4), create_audit(*make_regression(), False), None, 0
    )
    assert len(splits) == split_count
    assert splits[-1][1][-1] == 89
    for train, test in splits:
        assert train.tolist() == list(range(test[0] - 4))


def test_outer_splits_follow_consecutive_folds():
    splits = draw_outer_splits(3, KFold(4), create_audit(*make_regression(), False), None, 0)
    assert np.concatenate([test for _, test in splits]).tolist() == list(range(90))


def test_unsupported_splitter_requires_outer_cv():
    class CustomSplitter(TimeSeriesSplit):
        pass

    X, y = make_regression()
    for cv in (CustomSplitter(2), PredefinedSplit(np.arange(90) % 2), list(KFold().split(X))):
        with pytest.raises(InputError, match="Give outer_cv"):
            assess_nested(Ridge(), X, y, cv=cv)
    assert assess_nested(Ridge(), X, y, cv=CustomSplitter(2), outer_cv=CustomSplitter(2)).score > 0.5


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("in_index", [False, True])
def test_frame_sorted_by_date_is_split_forward_between_dates(direction, in_index):
    X, y = make_frame()
    dates = pd.date_range("2024-01-01", periods=25).repeat(8)[::direction]
    X = X.set_axis(dates) if in_index else X.assign(day=dates)
    audit = create_audit(X, y, date_columns=[] if in_index else [4])
    for train, test in draw_outer_splits(5, 5, audit, None, 0):
        assert dates[train].max() < dates[test].min()
        for inner_train, inner_test in draw_search_folds(CommandFolds(5, True), audit, None, train, 0):
            assert dates[inner_train].max() < dates[inner_test].min() <= dates[train].max()


def test_shuffling_a_dated_frame_adds_a_warning_to_the_result():
    X, y = make_frame()
    X = X.assign(day=pd.date_range("2024-01-01", periods=len(X)).date)
    model = make_pipeline(TableEncoder(), RidgeClassifier())
    assessment_result = assess_nested(model, X, y, n_features_to_select=1, cv=StratifiedKFold(shuffle=True))
    assert "later than their test rows" in repr(assessment_result)


@pytest.mark.parametrize("sort_key", [np.asarray, np.negative, lambda y: y // 60])
def test_table_sorted_by_its_target_is_shuffled(sort_key):
    X, y = load_diabetes(return_X_y=True)
    order = np.argsort(sort_key(y), kind="stable")
    assert FeatureSelector(Ridge(0.1), n_features_to_select=4).fit(X[order], y[order]).best_score_ > 0.4
    assert assess_nested(Ridge(0.1), X[order], y[order], n_features_to_select=4).score > 0.4


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, csr_array])
@pytest.mark.parametrize("cv", [5, StratifiedKFold(shuffle=True), ShuffleSplit(2), TimeSeriesSplit(2)])
def test_duplicates_are_never_in_both_the_training_and_test_sets(convert, cv):
    X, y = make_oversampled_noise()
    audit = create_audit(convert(X), y)
    splits = draw_outer_splits(2, cv, audit, None, 0)
    for train, test in [*splits, *draw_search_folds(cv, audit, None, splits[-1][0], 0)]:
        assert len(test)
        assert not np.isin(X[test, 0], X[train, 0]).any()


def test_duplicates_in_different_groups_are_excluded_from_the_test_set():
    X, y = make_oversampled_noise(copy_count=1)
    X[-10:] = X[:10]
    y[-10:] = y[:10]
    for train, test in draw_outer_splits(3, GroupKFold(), create_audit(X, y), np.arange(len(y)) // 10, 0):
        assert not np.isin(X[test, 0], X[train, 0]).any()


@pytest.mark.parametrize("cv", [5, LeaveOneOut()])
def test_oversampled_noise_scores_near_chance(cv):
    X, y = make_oversampled_noise()
    options = {"n_features_to_select": 2, "cv": cv}
    assessment_result = assess_nested(KNeighborsClassifier(1), X, y, "sfs", **options)
    assert max(assessment_result.score, assessment_result.selector.best_score_) < 0.7
    assert assess_nested(KNeighborsClassifier(1), X, y, "sfs", split_copies=True, **options).score > 0.9


def test_oversampled_minority_and_low_precision_values_are_duplicates():
    X, y = load_iris(return_X_y=True)
    rows = np.r_[:150, np.tile(np.arange(100, 150), 2)]
    labels = create_audit(X[rows], y[rows]).copy_labels
    assert (labels[150:] < 150).mean() > 0.95


@pytest.mark.parametrize(
    ("row_count", "level_counts"), [(300, [3, 3, 2]), (2000, [10, 8, 6, 5]), (500, [40])]
)
@pytest.mark.parametrize("skew", [1, 4])
def test_rows_that_are_equal_by_chance_are_not_duplicates(row_count, level_counts, skew):
    X = np.floor(np.random.default_rng(0).uniform(size=(row_count, len(level_counts))) ** skew * level_counts)
    assert create_audit(X, X.sum(axis=1) % 2).copy_labels is None


def test_rare_equal_rows_do_not_change_the_folds():
    X, y = make_classification(200)
    X[-3:] = X[:3]
    y[-3:] = y[:3]
    selector = FeatureSelector(RidgeClassifier(), n_features_to_select=2).fit(X, y)
    assert selector.best_score_ == pytest.approx(
        cross_val_score(RidgeClassifier(), selector.transform(X), y).mean()
    )


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("counter", np.arange(200)),
        ("patient", 1000 + 7 * np.arange(200)),
        ("customer_id", 9000 - 7 * np.arange(200)),
        ("barcode", [f"S-{index:04}" for index in range(200)]),
    ],
)
def test_identifier_is_excluded_unless_keep_identifiers_is_set(name, values):
    X, y = make_frame()
    order = np.argsort(y)
    X = X.iloc[order].assign(**{name: values})
    y = y[order]
    with pytest.warns(UserWarning, match=f"'{name}' are identifiers"):
        selector = select_one_feature(X, y)
    assert list(selector.get_feature_names_out()) == ["b"]
    assert selector.n_evaluations_ == 4
    with pytest.warns(UserWarning, match="look like identifiers|give away"):
        assert select_one_feature(X, y, keep_identifiers=True).n_evaluations_ == 5


def test_integer_measurements_are_not_identifiers():
    X, y = make_frame()
    assert (
        select_one_feature((X * 1e6).round().assign(day=pd.date_range("2024", periods=200)), y).n_evaluations_
        == 5
    )


@pytest.mark.parametrize("recode", [lambda y: 1 - y, lambda y: np.where(y, "yes", "no"), lambda y: y / 4 + 3])
def test_recoded_classes_stop_the_run_unless_they_are_fixed(recode):
    X, y = make_frame()
    X = X.assign(outcome=recode(y))
    with pytest.raises(InputError, match="'outcome' are a one-to-one recoding"):
        select_one_feature(X, y)
    with pytest.warns(UserWarning, match="give away the target"):
        assert select_one_feature(X, y, fixed_features=["outcome"]).best_score_ == 1


@pytest.mark.parametrize("row_count", [30, 5000])
def test_transformed_regression_target_in_an_array_fails_the_assessment(row_count):
    X, y = make_regression(row_count)
    with pytest.raises(InputError, match="'x6' are a one-to-one recoding"):
        assess_nested(Ridge(), np.column_stack([X, np.exp(-y)]), y)


def test_recoding_of_a_rare_class_is_detected():
    X, _ = make_frame(20_000)
    y = np.arange(len(X)) % 500 == 0
    with pytest.raises(InputError, match="one-to-one"):
        select_one_feature(X.assign(refunded=y), y)


def test_strong_predictor_warns_but_does_not_raise():
    X, _ = make_frame()
    with pytest.warns(UserWarning, match="'c' give away the target"):
        selector = select_one_feature(X, X.c > 0)
    assert "'c' give away the target" in selector.result_.cautions[0]


@pytest.mark.parametrize("column_count", [11, 16])
def test_oversampled_class_of_binary_columns_is_detected_as_duplicates(column_count):
    rng = np.random.default_rng(0)
    rows = np.r_[:300, rng.integers(30, size=240)]
    X = rng.integers(2, size=(300, column_count))[rows]
    assert (create_audit(X, rows < 30).copy_labels[300:] < 30).mean() > 0.9


def test_one_hot_columns_do_not_mark_equal_rows_as_duplicates():
    codes = np.random.default_rng(0).integers(5, size=(500, 3))
    assert create_audit(np.eye(5)[codes].reshape(500, -1), codes.sum(axis=1) > 6).copy_labels is None


DAYS = pd.date_range("2020-01-01", periods=200)


@pytest.mark.parametrize(
    ("name", "values", "is_ordered"),
    [
        ("date", DAYS.strftime("%Y%m%d").astype(int), True),
        ("timestamp", 1_600_000_000 + 60 * np.arange(200), True),
        ("seen", DAYS.strftime("%Y-%m-%d"), True),
        ("seen", np.tile(DAYS[:5], 40), True),
        ("seen", np.random.default_rng(0).permutation(DAYS), False),
        ("day", np.arange(200) % 30, False),
    ],
)
def test_time_order_is_detected_in_each_format(name, values, is_ordered):
    X, y = make_frame()
    X = X.assign(**{name: values})
    audit = Audit(X, y, list(X), True, date_columns=find_date_columns(X))
    assert bool(audit.time_order) == is_ordered


def test_series_among_noise_columns_is_detected_and_a_nearly_sorted_target_is_not():
    X, y = make_random_walks()
    assert create_audit(np.column_stack([X, make_regression(300)[0]]), y, False).time_order
    X = np.linspace(0, 1, 300)[:, None] + np.random.default_rng(0).normal(0, 0.01, (300, 3))
    assert not create_audit(X, np.roll(np.arange(300.0), 1), False).time_order


@pytest.mark.parametrize(("row_count", "first_positive"), [(30, 1), (200, 60)])
def test_first_forward_period_can_train_a_model(row_count, first_positive):
    X, _ = make_frame(row_count)
    y = (np.arange(row_count) >= first_positive) & (np.arange(row_count) % 3 == 0)
    for model in (KNeighborsClassifier(), SVC()):
        assert assess_nested(model, X.set_axis(DAYS[:row_count]), y, n_features_to_select=1).score > 0.3


@pytest.mark.parametrize("name", ["area", "price_index"])
@pytest.mark.filterwarnings("ignore:Column")
def test_sorted_integer_measurement_is_not_excluded(name):
    X, y = make_frame()
    X = X.assign(**{name: np.random.default_rng(0).choice(40_000, 200, replace=False)})
    assert select_one_feature(X.sort_values("area") if name == "area" else X, y).n_evaluations_ == 5


def test_recoding_is_detected_with_missing_values_and_in_a_sparse_table():
    X, y = make_frame()
    with pytest.raises(InputError, match="one-to-one"):
        select_one_feature(X.assign(outcome=np.where(np.arange(200) % 20, y, np.nan)), y)
    with pytest.raises(InputError, match="one-to-one"):
        assess_nested(RidgeClassifier(), csr_array(np.column_stack([X, y])), y)


def test_replicated_design_is_not_a_recoding():
    X, _ = make_frame(4)
    assert select_one_feature(
        pd.concat([X] * 5), np.tile([1.0, 4, 2, 3], 5), Ridge(), cv=[(np.arange(20),) * 2]
    ).n_evaluations_


def test_long_double_table_is_accepted():
    X, y = make_classification()
    assert (
        FeatureSelector(RidgeClassifier(), n_features_to_select=2).fit(X.astype(np.longdouble), y).best_score_
        > 0.7
    )
