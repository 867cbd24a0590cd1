"""The input formats and options that the library accepts or rejects."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from scipy.sparse import coo_matrix, csr_array
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import LeaveOneOut
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier, RadiusNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, StandardScaler
from sklearn.svm import SVC

from distfs import SBS, SFS, FeatureSelector, InputError
from tests.tables import make_classification, make_regression

X, y = make_classification()
NAMES = list("abcdef")
FRAME = pd.DataFrame(X, columns=NAMES)


def create_selector(model=None, search="sfs", **options):
    options = {"n_features_to_select": 2, "cv": 3} | options
    return FeatureSelector(GaussianNB() if model is None else model, search, **options)


@pytest.mark.parametrize("search", ["sfs", "pearson"])
def test_polars_frame_reaches_the_estimator_unconverted(search, tmp_path):
    frame = pl.DataFrame(X, NAMES).with_columns(
        b=pl.Series(np.where(y ^ (np.arange(90) < 9), "u", "v"), dtype=pl.Enum(["v", "u"])),
        d=pl.Series([None, *range(89)], dtype=pl.Int16),
    )
    received_schema = {}

    def encode_frame(sub_frame):
        received_schema.update(sub_frame.schema)
        return sub_frame.select(pl.all().to_physical().fill_null(0)).to_numpy()

    model = make_pipeline(FunctionTransformer(encode_frame), GaussianNB(var_smoothing=0.1))
    selector = (
        create_selector(model, search, checkpoint_dir=tmp_path)
        .set_output(transform="polars")
        .fit(frame.lazy(), pl.Series(y))
    )
    assert "b" in received_schema
    assert received_schema.items() <= frame.schema.items()
    assert selector.transform(frame).equals(frame.select(list(selector.get_feature_names_out())))


def test_polars_frame_uses_the_fast_engines():
    selector = create_selector().fit(pl.DataFrame(X, NAMES), y)
    assert (selector.engine_, list(selector.get_feature_names_out())) == ("linear", ["a", "c"])


def test_pandas_output_preserves_the_index_and_dtypes():
    frame = FRAME.astype({"a": "Float32"}).set_axis(range(90, 0, -1))
    selected_frame = create_selector().set_output(transform="pandas").fit_transform(frame, y)
    pd.testing.assert_frame_equal(selected_frame, frame[["a", "c"]])


@pytest.mark.parametrize(
    ("model", "engine"),
    [(make_pipeline(MaxAbsScaler(), KNeighborsClassifier()), "knn"), (SVC(), "svm"), (Ridge(), "sklearn")],
)
def test_sparse_table_uses_a_fast_engine_if_the_result_is_the_same(model, engine):
    table = coo_matrix(np.where(np.arange(6) % 2, X * (X > 1), X))
    fast_selector, reference_selector = (
        create_selector(model, engine=name, fixed_features=[0]).fit(table, y) for name in ("auto", "sklearn")
    )
    assert fast_selector.engine_ == engine
    np.testing.assert_allclose(
        fast_selector.result_.evaluations.avg_score, reference_selector.result_.evaluations.avg_score
    )
    assert fast_selector.transform(table).nnz


def test_sparse_input_error_of_the_model_propagates():
    with pytest.raises(ValueError, match="center sparse"):
        create_selector(make_pipeline(StandardScaler(), SVC())).fit(csr_array(X), y)


@pytest.mark.parametrize("table", [da.from_array(X, chunks=(20, 3)), dd.from_pandas(FRAME, npartitions=3)])
def test_dask_table_is_gathered_in_fit_and_stays_lazy_in_transform(table):
    selector = create_selector().fit(table, da.from_array(y))
    np.testing.assert_array_equal(selector.transform(table).compute(), X[:, [0, 2]])
    gathered_frame = selector.set_output(transform="pandas").transform(table)
    pd.testing.assert_frame_equal(
        gathered_frame, pd.DataFrame(X[:, [0, 2]], columns=selector.get_feature_names_out())
    )
    with pytest.raises(ValueError, match="feature"):
        selector.transform(table[NAMES[:3]] if hasattr(table, "iloc") else table[:, :3])


def test_oversized_dask_table_is_rejected_without_computing_it():
    def load_partition(partition_index):
        assert partition_index == 0
        return pd.DataFrame(np.zeros((100_000, 10)))

    with pytest.raises(InputError, match=r"72\.76 TiB"):
        create_selector().fit(da.zeros((10**11, 100), chunks=(10**9, 100)), y)
    frame = dd.from_map(load_partition, range(100), meta=pd.DataFrame(np.zeros((0, 10))))
    loopback_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        dask.config.set({"distributed.worker.memory.pause": False}),  # it counts the whole process's memory
        LocalCluster(n_workers=1, processes=False, memory_limit="1GiB", **loopback_options) as cluster,
        Client(cluster),
        pytest.raises(InputError, match=r"only 1\.00 GiB"),
    ):
        create_selector().fit(frame, y)


@pytest.mark.parametrize("tol", [0.001, 0.05, 0.2])
@pytest.mark.parametrize(("search", "direction", "sign"), [(SFS, "forward", 1), (SBS, "backward", -1)])
def test_tol_with_patience_1_matches_sklearn(search, direction, sign, tol):
    table = make_regression()
    selector = create_selector(
        LinearRegression(), search(tol=tol, patience=1), n_features_to_select="auto"
    ).fit(*table)
    reference_selector = SequentialFeatureSelector(
        LinearRegression(), tol=sign * tol, direction=direction, cv=3
    ).fit(*table)
    np.testing.assert_array_equal(selector.support_, reference_selector.support_)


def test_custom_scorer_determines_the_selection():
    negated_accuracy = make_scorer(lambda y_true, y_pred: np.mean(y_true == y_pred), greater_is_better=False)
    assert not create_selector(scoring=negated_accuracy).fit(X, y).support_[[0, 2]].any()


def test_screening_starts_from_a_sample_that_the_model_can_fit():
    class MinRowCountClassifier(BernoulliNB):
        def fit(self, X, y):
            if len(X) < 300:
                raise ValueError("too few rows")
            return super().fit(X, y)

    selector = create_selector(MinRowCountClassifier(), screening=True, n_features_to_select=1).fit(
        *make_classification(2000, 12)
    )
    assert selector.result_.evaluations.n_rows.min() in (500, 1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": KNeighborsClassifier(61)}, "n_neighbors is 61, but a fold has only 60"),
        ({"model": make_pipeline(StandardScaler(), RadiusNeighborsClassifier(-1))}, "'radius' parameter"),
        ({"scoring": lambda model, X, y: 0}, "needs a sample_weight argument"),
        ({"start_features": ["z"]}, "start_features has 'z'"),
        ({"start_features": ["a", "b", "c"]}, "more start features"),
        ({"start_features": ["a"], "search": "sbs"}, "fewer start features"),
        ({"start_features": ["a"], "search": "ffsr"}, "FFSR cannot begin"),
        ({"callbacks": ["print"]}, "callbacks must be functions"),
    ],
)
def test_invalid_options_are_rejected_before_connecting_to_a_cluster(options, message, closed_address):
    with pytest.raises(InputError, match=message):
        create_selector(**options, scheduler=closed_address).fit(FRAME, y, sample_weight=np.ones(90))


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("cv", [3, LeaveOneOut()], ids=str)
@pytest.mark.parametrize("row", [0, 40])
def test_single_row_class_is_reported_in_the_error(cv, row):
    labels = np.where(np.arange(len(X)) == row, "rare", "common")
    with pytest.raises(InputError, match=r"class 'common' alone.* 1 row"):
        FeatureSelector(SVC(), cv=cv).fit(X, labels)


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, csr_array])
def test_overflowing_column_is_reported_in_the_error(convert):
    with pytest.raises(InputError, match=r"1e\+100 or more, which is in column\(s\) 'x1'"):
        FeatureSelector(make_pipeline(StandardScaler(with_mean=False), SVC())).fit(
            convert(X * [1, 1e200, 1, 1, 1, 1]), y
        )
