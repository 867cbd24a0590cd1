"""Per-column parameters are mapped to the columns of each subset."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    BaggingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.tree import DecisionTreeRegressor

from distfs import FeatureSelector, InputError, TableEncoder
from distfs.core.folds import Folds
from distfs.core.problem import Problem, take_columns
from distfs.engines.estimator.column_adapter import ColumnAdapter
from distfs.engines.estimator.engine import SklearnEngine

SUBSET = (1, 3)
SIGNS = [-1, 1, 0, -1]


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.integers(6, size=(120, 4)).astype(float), columns=list("abcd"))


def create_target(X):
    X = np.asarray(X)
    return 2 * X[:, 1] - X[:, 3] + 3 * (X[:, 3] % 2) + X[:, 1] * (X[:, 3] > 2)


def create_tree(signs=SIGNS, **parameters):
    return DecisionTreeRegressor(monotonic_cst=signs, random_state=0, **parameters)


def create_booster(**parameters):
    return HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=3, **parameters)


def assert_scores_match(model, expected_model, X, columns=SUBSET):
    """Assert that the engine scores `model` as scikit-learn scores `expected_model` on `columns`."""
    y = create_target(X)
    original_repr = repr(model)
    engine = SklearnEngine(Problem(X, y, model, "r2", Folds(list(KFold(2).split(X)))))
    scores = engine.compute_fold_scores(engine.compute_aggregates(columns, [()], range(2)))[0]
    expected = cross_val_score(expected_model, take_columns(X, columns), y, cv=2, error_score="raise")
    np.testing.assert_allclose(scores, expected, rtol=1e-6)
    assert repr(model) == original_repr


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("monotonic_cst", SIGNS, [1, -1]),
        ("monotonic_cst", np.array(SIGNS), [1, -1]),
        ("monotonic_cst", {"a": -1, "d": 1}, [0, 1]),
        ("monotonic_cst", {"a": -1}, None),
        ("interaction_cst", [{0, 1}, {2, 3}], [[0], [1]]),
        ("interaction_cst", [[0, 2]], None),
        ("interaction_cst", "no_interactions", "no_interactions"),
        ("categorical_features", [0, 3], [1]),
        ("categorical_features", [0], None),
        ("categorical_features", ["a", "d"], [1]),
        ("categorical_features", [True, False, False, True], [1]),
    ],
)
def test_sklearn_parameters_are_mapped(X, name, value, expected):
    assert_scores_match(create_booster(**{name: value}), create_booster(**{name: expected}), X)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("monotone_constraints", (-1, 1, 0, -1), (1, -1)),
        ("monotone_constraints", (-1, 1), (1, 0)),
        ("monotone_constraints", "(-1, 1, 0, -1)", (1, -1)),
        ("monotone_constraints", {"a": -1, "d": 1}, (0, 1)),
        ("interaction_constraints", "[[0, 1], [2, 3]]", "[[0], [1]]"),
        ("interaction_constraints", [["a", "b"], ["c", "d"]], "[[0], [1]]"),
        ("interaction_constraints", "[[0, 2]]", "[[0], [1]]"),
        ("feature_weights", [9, 1, 1, 9], [1, 9]),
        ("feature_types", ["c", "q", "q", "c"], ["q", "c"]),
    ],
)
def test_xgboost_parameters_are_mapped(X, name, value, expected):
    model = pytest.importorskip("xgboost").XGBRegressor(n_estimators=5, n_jobs=1)
    model.set_params(colsample_bynode=0.5 if name == "feature_weights" else 1)
    assert_scores_match(clone(model).set_params(**{name: value}), model.set_params(**{name: expected}), X)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("monotone_constraints", SIGNS, [1, -1]),
        ("mc", "-1,1,0,-1", [1, -1]),
        ("interaction_constraints", [[0, 1], [2, 3]], [[0], [1]]),
        ("interaction_constraints", "[0,1],[2,3]", [[0], [1]]),
        ("feature_contri", [0.1, 1, 1, 0.1], [1, 0.1]),
        ("categorical_feature", "0,3", "1"),
        ("categorical_feature", [0], None),
    ],
)
def test_lightgbm_parameters_are_mapped(X, name, value, expected):
    lightgbm = pytest.importorskip("lightgbm")
    options = {"n_estimators": 5, "min_child_samples": 3, "n_jobs": 1, "verbose": -1}
    models = [
        lightgbm.LGBMRegressor(**options, **{name: parameter_value}) for parameter_value in (value, expected)
    ]
    assert_scores_match(*models, X)


def test_subset_that_lightgbm_would_ignore_has_no_estimator(X):
    model = pytest.importorskip("lightgbm").LGBMRegressor(interaction_constraints=[[0, 2]])
    assert ColumnAdapter(model, X).adapt_estimator(SUBSET) is None


@pytest.mark.parametrize(
    "create_model",
    [
        lambda signs: RandomForestRegressor(3, monotonic_cst=signs, random_state=0),
        lambda signs: make_pipeline(SimpleImputer(), StandardScaler(), create_tree(signs)),
        lambda signs: make_pipeline(
            TableEncoder(), "passthrough", FunctionTransformer(np.log1p), create_tree(signs)
        ),
        lambda signs: make_pipeline(make_union(StandardScaler(), "passthrough"), create_tree(signs * 2)),
        lambda signs: TransformedTargetRegressor(create_tree(signs), transformer=StandardScaler()),
        lambda signs: VotingRegressor([("tree", create_tree(signs)), ("ridge", Ridge())]),
        lambda signs: StackingRegressor([("tree", create_tree(signs))], create_tree([1]), cv=2),
        lambda signs: BaggingRegressor(create_tree(signs), 2, random_state=0),
        lambda signs: GridSearchCV(create_tree(signs), {"max_depth": [2, 3]}, cv=2),
        lambda signs: GridSearchCV(create_tree(None), {"monotonic_cst": [signs]}, cv=2),
        lambda signs: make_pipeline(
            KBinsDiscretizer([3 + sign for sign in signs], strategy="uniform"), Ridge()
        ),
        lambda signs: KNeighborsRegressor(metric_params={"w": [2 + sign for sign in signs]}),
        lambda signs: GaussianProcessRegressor(
            RBF([3.0 + sign for sign in signs]) + WhiteKernel(), optimizer=None
        ),
    ],
)
@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
def test_parameters_are_mapped_in_pipelines_and_meta_estimators(X, create_model, convert):
    assert_scores_match(create_model(SIGNS), create_model([1, -1]), convert(X))


@pytest.mark.parametrize("selection", [["c", "d"], [2, 3], make_column_selector("c|d")])
def test_parameters_are_mapped_after_a_column_transformer(X, selection):
    categories = [[5, 4, 3, 2, 1, 0, 9], [3, 1, 0, 2, 5, 4]]
    X = X.astype({"c": object, "d": object})
    encoder = make_column_transformer(
        (OrdinalEncoder(categories=categories), selection), remainder="passthrough"
    )
    expected_encoder = make_column_transformer(
        (OrdinalEncoder(categories=categories[1:]), ["d"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, create_tree([1, -1, 0, 1]))  # c, d, a, b
    assert_scores_match(model, make_pipeline(expected_encoder, create_tree([-1, 1])), X)


def test_column_transformer_after_a_scaler_keeps_its_columns(X):
    def create_model(index):
        return make_pipeline(StandardScaler(), make_column_transformer(("passthrough", [index])), Ridge())

    assert_scores_match(create_model(1), create_model(0), X)


def test_empty_column_does_not_shift_positions_after_an_imputer(X):
    model = make_pipeline(SimpleImputer(), create_booster(categorical_features=[1]))
    adapted_model = ColumnAdapter(model, X).adapt_estimator((0, 1, 3))
    adapted_model.fit(X.assign(a=np.nan)[["a", "b", "d"]], create_target(X))
    assert adapted_model[-1].is_categorical_.tolist() == [False, True, False]


def test_names_are_mapped_after_steps_that_change_the_columns(X):
    def create_model(constraints, encoded_columns):
        encoder = make_column_transformer(
            (OneHotEncoder(sparse_output=False), encoded_columns), remainder="passthrough"
        )
        return make_pipeline(encoder, create_booster(monotonic_cst=constraints))

    with config_context(transform_output="pandas"):
        model = create_model({"remainder__a": 1, "remainder__b": -1}, ["c", "d"])
        assert_scores_match(model, create_model({"remainder__b": -1}, ["d"]), X)


def test_generated_names_are_renumbered(X):
    def create_model(constraints):
        return make_pipeline(StandardScaler(), create_booster(monotonic_cst=constraints))

    with config_context(transform_output="pandas"):
        assert_scores_match(create_model({"x0": 1, "x1": -1}), create_model({"x0": -1}), X.to_numpy())


def test_parameters_of_a_fixed_number_of_components_are_unchanged(X):
    model = make_pipeline(PCA(2), create_tree([1, -1]))
    assert_scores_match(model, model, X)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (create_tree([1, -1]), "2 entries for 4 columns"),
        (create_booster(categorical_features=[4]), "index 4 is out of range"),
        (make_pipeline(PCA(), create_tree()), "PCA changes"),
        (make_pipeline(SelectKBest(k=2), create_tree([1, -1])), "SelectKBest changes"),
        (make_pipeline(PolynomialFeatures(), create_booster(categorical_features=[1])), "PolynomialFeatures"),
        (make_pipeline(FunctionTransformer(np.fliplr), create_tree()), "FunctionTransformer changes"),
        (make_pipeline(SimpleImputer(add_indicator=True), create_tree()), "SimpleImputer changes"),
        (make_pipeline(TableEncoder(), create_tree()), "TableEncoder changes"),
        (BaggingRegressor(create_tree([1, -1]), max_features=2), "BaggingRegressor changes"),
        (RFE(create_tree()), "RFE changes"),
        (make_pipeline(PCA(), make_column_transformer(("passthrough", [0])), Ridge()), "PCA changes"),
    ],
)
def test_unmappable_parameter_raises_input_error(X, model, reason):
    with pytest.raises(InputError, match=f"(?s)Cannot map .*{reason}"):
        ColumnAdapter(model, X.astype({"c": str})).adapt_estimator(SUBSET)


def test_selector_applies_constraints_to_their_columns(X):
    model = make_pipeline(StandardScaler(), create_tree([-1, 1, 0, 0]))
    selector = FeatureSelector(model, "sfs", n_features_to_select=2).fit(X, create_target(X))
    assert list(selector.get_feature_names_out()) == ["b", "d"]
