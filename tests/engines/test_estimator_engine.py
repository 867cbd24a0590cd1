"""The scikit-learn engine's fast paths must not change any score."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression, SGDClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv, cross_val_score
from sklearn.naive_bayes import BernoulliNB, ComplementNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators

from distfs.core.folds import Folds
from distfs.core.problem import Problem, take_columns
from distfs.engines.estimator.column_adapter import ColumnAdapter
from distfs.engines.estimator.engine import SklearnEngine
from distfs.engines.estimator.fast_paths import COORDINATE_DESCENT_MODELS, TREE_MODELS
from distfs.engines.estimator.fold_scorer import create_fold_scorer
from tests.tables import make_classification, make_regression

SUBSETS = [(1,), (0, 2), (0, 1, 3, 5)]
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)
LINEAR_CLASSIFIERS = ["LinearSVC", "LogisticRegression", "Perceptron", "SGDClassifier"]
LINEAR_REGRESSORS = ["BayesianRidge", "HuberRegressor", "LinearSVR", "SGDRegressor"]
NAIVE_BAYES_MODELS = ["BernoulliNB", "ComplementNB", "MultinomialNB"]


def compute_scores(model, X, y, scoring=None, subsets=SUBSETS, **options):
    folds = Folds(check_cv(3, y, classifier=is_classifier(model)).split(X, y))
    engine = SklearnEngine(Problem(X, y, clone(model), scoring, folds, **options))
    return engine.compute_fold_scores(engine.compute_aggregates((), subsets, range(3)))


def assert_matches_sklearn(model, X, y, scoring=None):
    expected = [
        cross_val_score(model, take_columns(X, subset), y, scoring=scoring, cv=3) for subset in SUBSETS
    ]
    np.testing.assert_allclose(compute_scores(model, X, y, scoring), expected, rtol=1e-12, atol=1e-14)


def make_frame(X):
    """Return `X` as a column-major DataFrame, as in pandas 3. The order affects the last bit of a mean."""
    return pd.DataFrame(np.asfortranarray(X))


@pytest.mark.parametrize("convert_table", [np.asarray, np.asfortranarray, np.float32, make_frame])
@pytest.mark.parametrize(
    "model",
    [
        TREE,
        DecisionTreeRegressor(random_state=0),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),  # its ties are sensitive to the last bit
        make_pipeline(MinMaxScaler(), make_pipeline(SGDClassifier(random_state=0, warm_start=True))),
        make_pipeline(RobustScaler(copy=False), FunctionTransformer(np.tanh), SVR()),
        QuadraticDiscriminantAnalysis(),
        Lasso(0.01, copy_X=False),
    ],
    ids=lambda model: type(model[-1] if hasattr(model, "steps") else model).__name__,
)
def test_scores_match_cross_val_score(model, convert_table):
    X, y = make_classification(n_classes=3) if is_classifier(model) else make_regression()
    assert_matches_sklearn(model, convert_table(X.round(1)), y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model_name",
    [
        *sorted(TREE_MODELS | COORDINATE_DESCENT_MODELS),
        *LINEAR_CLASSIFIERS,
        *LINEAR_REGRESSORS,
        *NAIVE_BAYES_MODELS,
    ],
)
def test_skipping_input_validation_does_not_change_scores(model_name):
    model = dict(all_estimators())[model_name]()
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    X, y = make_classification(n_classes=3) if is_classifier(model) else make_regression()
    X = abs(X.round(1)) if model_name in ("MultinomialNB", "ComplementNB") else X.round(1)
    for table, target in [(X, y), (make_frame(X), y > 0), (np.float32(X), y), (X.astype(int), y.astype(int))]:
        assert_matches_sklearn(model, table, target)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "scoring",
    ["balanced_accuracy", "f1", "f1_macro", "recall_micro", "matthews_corrcoef", "roc_auc", "neg_log_loss"],
)
def test_classification_metrics_match_sklearn(scoring):
    assert_matches_sklearn(BernoulliNB(), *make_classification(), scoring)


@pytest.mark.parametrize(
    ("scoring", "class_count"),
    [("roc_auc", 2), ("average_precision", 2), ("neg_log_loss", 2), ("neg_log_loss", 3)],
)
@pytest.mark.parametrize("model", [TREE, BernoulliNB(), QuadraticDiscriminantAnalysis()], ids=repr)
def test_ranking_and_probability_scorers_match_sklearn(model, scoring, class_count):
    X, y = make_classification(n_classes=class_count)
    train = np.arange(0, len(y), 2)
    test = np.arange(1, len(y), 2)
    weights = 1.0 + np.arange(len(y)) % 3
    fitted_model = clone(model).fit(X[train], y[train])
    fold_scorer = create_fold_scorer(Problem(X, y, model, scoring, Folds([(train, test)]), weights), 0)
    expected = get_scorer(scoring)(fitted_model, X[test], y[test], sample_weight=weights[test])
    assert fold_scorer(fitted_model, X[test]) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(
    "scoring", ["neg_mean_absolute_error", "neg_root_mean_squared_error", "neg_max_error"]
)
def test_regression_metrics_match_sklearn(scoring):
    assert_matches_sklearn(Lasso(0.1), *make_regression(), scoring)


@pytest.mark.parametrize("model", [TREE, make_pipeline(SimpleImputer(), StandardScaler(), BernoulliNB())])
def test_missing_values_and_string_labels_match_sklearn(model):
    X, y = make_classification()
    assert_matches_sklearn(model, np.where(X > 3, np.nan, X), np.array(["yes", "no"], object)[y])


def test_nan_column_fails_only_the_subsets_that_contain_it():
    X, y = make_regression()
    X[:, 1] = np.nan
    has_failed = np.isnan(compute_scores(make_pipeline(StandardScaler(), SVR()), X, y, error_score=np.nan))
    assert has_failed.all(axis=1).tolist() == has_failed.any(axis=1).tolist() == [True, False, True]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision"])
@pytest.mark.parametrize(
    "model", [ComplementNB(norm=True), BernoulliNB(binarize=-1.0)], ids=["NaN", "invalid"]
)
def test_fit_or_scorer_failure_scores_nan(model, scoring):
    X, y = make_classification()
    assert np.isnan(compute_scores(model, abs(X), y, scoring, [(1,)], error_score=np.nan)).all()


def test_callable_scorer_receives_the_full_pipeline_and_untransformed_rows():
    model = make_pipeline(StandardScaler(), SVR())
    assert_matches_sklearn(
        model, *make_regression(), lambda fitted_model, X, y: fitted_model[0].mean_.sum() + X.sum()
    )


@pytest.mark.parametrize(
    "selection", [["b", "c"], [1, -4], slice("b", "c"), slice(1, 3), [False, True, True, False, False, False]]
)
def test_column_transformer_is_restricted_to_the_subset(selection):
    X = pd.DataFrame(make_regression()[0], columns=list("abcdef"))
    adapter = ColumnAdapter(
        make_pipeline(make_column_transformer(("passthrough", selection)), LinearRegression()), X
    )
    transformer = adapter.adapt_estimator((2, 4))[0].fit(X[["c", "e"]])
    assert list(transformer.get_feature_names_out()) == ["passthrough__c"]
    assert adapter.adapt_estimator((0, 4)) is None


def test_unmappable_column_transformer_error_suggests_make_column_selector():
    model = make_pipeline(
        SimpleImputer(), ColumnTransformer([("last", "passthrough", [5])]), LinearRegression()
    )
    with pytest.raises(ValueError, match="make_column_selector"):
        compute_scores(model, *make_regression())
