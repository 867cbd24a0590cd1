"""Text and missing values on the fast engines, with scikit-learn's fits as the oracle."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from distfs import FeatureSelector, InputError, TableEncoder
from distfs.core.folds import Folds, draw_folds
from distfs.core.problem import Problem, ProblemSlice
from distfs.engines import choose_engine
from distfs.engines.encoded import EncodedEngine

FOLDS = KFold(3, shuffle=True, random_state=0)


def create_mixed_table(seed, row_count=90):
    """Return a frame with text and missing values, and a target.

    The first column is continuous, so a subset that contains it has no tied distances.
    """
    rng = np.random.default_rng(seed)

    def add_missing_values(values, fraction=0.2):
        return pd.Series(values).mask(rng.random(row_count) < fraction)

    X = pd.DataFrame(
        {
            "complete": rng.normal(size=row_count),
            "incomplete": add_missing_values(rng.exponential(size=row_count)),
            "text": add_missing_values(rng.choice(list("abcd"), row_count)).astype("str"),
            "rare": pd.Categorical(rng.zipf(1.6, row_count)),  # many categories occur only in a test fold
            "count": add_missing_values(rng.integers(0, 9, row_count)).astype("Int64"),
            "flag": add_missing_values(rng.random(row_count) < 0.5).astype("boolean"),
            "single number": pd.Series([3.5]).reindex(range(row_count)),
            "single category": pd.Series([None, "x", *[None] * (row_count - 2)], dtype=object),
            "day": add_missing_values(
                pd.Timestamp(0, tz="UTC") + pd.to_timedelta(rng.integers(0, 999, row_count), "D")
            ),
            "answer": rng.choice(["yes", "no"], row_count),
        }
    )
    target = (
        X["complete"] + (X["text"] == "a") * 2 + X["incomplete"].fillna(1) + rng.normal(size=row_count) / 2
    )
    return X, target.to_numpy()


def create_problem(X, y, model, cv=FOLDS, scoring=None, **options):
    return Problem(X, y, model, scoring, draw_folds(cv, X, y, None, False, 0), **options)


def score_moves(engine, base, moves):
    return engine.compute_fold_scores(engine.compute_aggregates(base, moves, range(engine.n_parts)))


def assert_matches_sklearn(problem, base, moves, atol=1e-8):
    fast_engine, _ = choose_engine(problem, "fast")
    sklearn_engine, _ = choose_engine(problem, "sklearn")
    expected = score_moves(sklearn_engine, base, moves)
    np.testing.assert_allclose(score_moves(fast_engine, base, moves), expected, atol=atol, rtol=0)


def draw_base_and_moves(seed, column_count):
    """Return a random base subset and its moves. Every resulting subset contains column 0."""
    rng = np.random.default_rng(seed)
    base = (0, *sorted(rng.choice(range(1, column_count), seed % 4, replace=False).tolist()))
    column_pair = tuple(rng.choice(range(1, column_count), 2, replace=False).tolist())
    return base, [(), column_pair, *((column,) for column in range(1, column_count))]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (KNeighborsRegressor(weights="distance"), "r2"),
        (KNeighborsClassifier(), "accuracy"),
        (Ridge(), "r2"),
        (Ridge(), "neg_mean_absolute_error"),
        (RidgeClassifier(), "roc_auc"),
        (LinearDiscriminantAnalysis(), "accuracy"),
        (GaussianNB(), "accuracy"),
        (SVC(tol=1e-5), "accuracy"),
    ],
)
def test_fast_engines_match_per_fold_encoding(model, scoring, seed):
    X, y = create_mixed_table(seed)
    y = y if scoring.startswith(("r2", "neg")) else y > np.median(y)
    scaler = MinMaxScaler() if seed == 1 else StandardScaler()
    pipeline = make_pipeline(TableEncoder(max_categories=[32, 3, 6][seed]), scaler, model)
    cv = ShuffleSplit(2, test_size=0.3, random_state=0) if seed == 1 else FOLDS
    assert_matches_sklearn(
        create_problem(X, y, pipeline, cv, scoring), *draw_base_and_moves(seed + 1, X.shape[1])
    )


@pytest.mark.parametrize("row_count", [20, 21])
def test_leave_one_out_excludes_the_test_row_from_the_encoder(row_count):
    X, y = create_mixed_table(row_count, row_count)
    model = make_pipeline(TableEncoder(max_categories=4), StandardScaler(), KNeighborsRegressor(3))
    problem = create_problem(X, y, model, LeaveOneOut(), "neg_mean_squared_error")
    assert_matches_sklearn(problem, (0, 1), [(1,), (2,), (3,), (4,), (6, 7)])


@pytest.mark.parametrize("strategy", ["mean", "median", "most_frequent", "constant"])
def test_simple_imputer_matches_sklearn_on_the_fast_engine(strategy):
    X, y = create_mixed_table(0)
    X = X.iloc[:, [0, 1, 4, 6]].to_numpy(float, na_value=np.nan)
    imputer = SimpleImputer(strategy=strategy, fill_value=2, keep_empty_features=True)
    model = make_pipeline(imputer, StandardScaler(), KNeighborsRegressor(weights="distance"))
    assert_matches_sklearn(create_problem(X, y, model), (0,), [(1,), (2,), (3,), (1, 2)])


@pytest.mark.parametrize(
    ("encoder", "column", "cv", "expected_reason"),
    [
        (SimpleImputer(), [1.0] + [np.nan] * 29, FOLDS, "would drop a column"),
        (SimpleImputer(), [np.nan] + [1.0] * 29, LeaveOneOut(), "strategy='mean'"),
        (SimpleImputer(add_indicator=True), [1.0] * 30, FOLDS, "add_indicator"),
        (SimpleImputer(missing_values=0), [0.0, 1.0] * 15, FOLDS, "missing_values"),
        (SimpleImputer(strategy="most_frequent"), ["a"] * 30, FOLDS, "not numbers"),
        (TableEncoder(), ["a"] + [1] * 29, FOLDS, "mixes text"),
        (TableEncoder(), [np.nan, np.inf] * 15, FOLDS, "infinite"),
    ],
)
def test_unsupported_encoding_falls_back_to_sklearn(encoder, column, cv, expected_reason):
    X = pd.DataFrame({"x": column})
    y = np.arange(30.0)
    model = make_pipeline(encoder, KNeighborsRegressor())
    engine, reason = choose_engine(create_problem(X, y, model, cv, "neg_mean_squared_error"), "auto")
    assert engine.name == "sklearn"
    assert expected_reason in reason


def test_knn_removal_of_text_columns_matches_sklearn():
    X, y = create_mixed_table(0)
    model = make_pipeline(TableEncoder(), StandardScaler(), KNeighborsRegressor(weights="distance"))
    assert_matches_sklearn(
        create_problem(X, y, model), tuple(range(10)), [(column,) for column in range(1, 10)]
    )


def test_problem_slices_fit_the_encoder_on_their_training_rows():
    X, y = create_mixed_table(5, 700)
    model = make_pipeline(TableEncoder(), StandardScaler(), Ridge())
    folds = draw_folds(FOLDS, X[:600], y[:600], None, False, 0)
    problem = Problem(X, y, model, None, folds, holdout=Folds([(np.arange(600), np.arange(600, 700))]))
    for problem_slice in (
        ProblemSlice(held_out=True),
        ProblemSlice(rows=200),
        ProblemSlice(held_out=True, rows=200),
    ):
        assert_matches_sklearn(problem.take_slice(problem_slice), (1, 2), [(3,), (2,), (4,)])


@pytest.mark.parametrize("model", [KNeighborsClassifier(), RidgeClassifier(), SVC()])
def test_aggregates_are_independent_of_the_tiling(model):
    X, y = create_mixed_table(2)
    engine = EncodedEngine(create_problem(X, y > 1, make_pipeline(TableEncoder(), StandardScaler(), model)))
    base, moves = draw_base_and_moves(2, X.shape[1])
    expected = engine.compute_aggregates(base, moves, range(engine.n_parts))
    for (move_index, move), part in zip(enumerate(moves), [0, 1, 2] * 9, strict=False):
        tile = engine.compute_aggregates(base, [move], range(part, part + 1))
        assert np.array_equal(tile[0, 0], expected[move_index, part])


def test_only_columns_with_missing_values_are_copied_per_fold():
    X = np.random.default_rng(0).normal(size=(60, 50))
    model = make_pipeline(TableEncoder(), Ridge())
    assert choose_engine(create_problem(X, X[:, 0], model), "fast")[0].X is X
    X[0, 7] = np.nan
    assert choose_engine(create_problem(X, X[:, 0], model), "fast")[0]._inner.X.shape == (60, 52)


def test_text_column_is_selected_as_one_feature(tmp_path):
    X, y = create_mixed_table(0, 200)
    model = make_pipeline(TableEncoder(), StandardScaler(), Ridge())
    selector = FeatureSelector(model, "sffs", n_features_to_select=3, checkpoint_dir=tmp_path)
    assert selector.fit(X, y).get_feature_names_out().tolist() == ["complete", "incomplete", "text"]
    assert selector.engine_ == "linear"
    assert selector.fit(X, y).transform(X).shape == (200, 3)
    X.loc[0, "answer"] = "unknown"
    with pytest.raises(InputError, match="the table"):
        selector.fit(X, y)
