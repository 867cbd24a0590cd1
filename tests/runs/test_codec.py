"""Values round-trip through JSON and binary segments, and JSON can name only allowed classes."""

import json
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pytest
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from distfs import SFS, Prefiltered, ReliefF, TableEncoder
from distfs.runs.codec.segments import SegmentReader
from distfs.runs.codec.values import ValueDecoder, ValueEncoder
from distfs.search import SEARCHES

MATRIX = np.arange(12.0).reshape(3, 4)
MIXED_FRAME = pd.DataFrame(
    {
        "float": [0.1, np.nan, -np.inf],
        "category": pd.Categorical(["b", None, "a"], categories=["z", "b", "a"], ordered=True),
        "int": np.array([1, 2, 3], np.int8),
        "str": ["a", None, "é"],
        "other float": [1.0, 2.0, 3.0],
        "object": pd.Series([1, True, "1"], dtype=object),
        "object str": pd.Series(["a", None, np.nan], dtype=object),
        "object date": [date(2020, 1, 2), Decimal("1.10"), pd.NA],
        "python str": pd.array(["a", None, "c"], "string[python]"),
        "nullable int": pd.array([2**62 + 1, None, 3], "Int64"),
        "nullable bool": pd.array([True, None, False], "boolean"),
        "arrow": pd.array([1.5, None, 3], pd.ArrowDtype(pa.float32())),
        "int category": pd.Categorical([3, 1, 3], categories=[3, 1]),
        "naive time": pd.to_datetime(["2020-01-01", None, "2021-01-01"]),
        "aware time": pd.date_range("2020-01-01", periods=3, tz="Europe/Paris", unit="ms"),
        "duration": pd.to_timedelta([1, 2, None], unit="s"),
        "bool": [True, False, True],
    }
)


def round_trip_value(value):
    """Return `value` after encoding and decoding, and the objects that required a pickle."""
    encoder = ValueEncoder()
    text = json.dumps(encoder.encode_value(value), allow_nan=False)
    decoder = ValueDecoder(SegmentReader(b"".join(encoder.segments.chunks)), encoder.pickled_objects)
    return decoder.decode_value(json.loads(text)), encoder.pickled_objects


@pytest.mark.parametrize(
    "frame",
    [
        MIXED_FRAME,
        MIXED_FRAME.iloc[[2, 0]].rename_axis(index="row", columns="feature"),
        MIXED_FRAME.set_index(pd.date_range("2020-01-01", periods=3)),
        MIXED_FRAME[["str"]],
        pd.DataFrame(MATRIX),
        pd.DataFrame(MATRIX, columns=["a", "a", 1, ("b", 2)], index=list("xyz")),
    ],
    ids=["mixed", "named axes", "time index", "one column", "range labels", "mixed labels"],
)
def test_pandas_frame_round_trips_without_a_pickle(frame):
    actual, pickled_objects = round_trip_value(frame)
    pd.testing.assert_frame_equal(
        actual, frame, check_exact=True, check_index_type=True, check_column_type=True
    )
    assert actual.map(repr).equals(frame.map(repr))
    assert not pickled_objects


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"a": pd.arrays.SparseArray([0.0, 1.0]), "b": [1, 2]}),
        pd.DataFrame({"a": pd.cut([1, 5], 2)}),
        pd.DataFrame({"a": [{1}, {2}]}),
        pd.DataFrame(MATRIX, columns=pd.MultiIndex.from_product([["a", "b"], [1, 2]])),
    ],
    ids=["sparse column", "interval categories", "set cells", "multi-index"],
)
def test_unsupported_part_of_a_frame_falls_back_to_a_pickle(frame):
    actual, pickled_objects = round_trip_value(frame)
    pd.testing.assert_frame_equal(actual, frame, check_exact=True)
    assert pickled_objects


@pytest.mark.parametrize(
    "array",
    [
        MATRIX,
        np.asfortranarray(MATRIX, np.float32),
        MATRIX[:, ::2],
        MATRIX[:, 1],
        np.array([], int),
        np.array(["a", "bc"]),
        np.array([["a", None], [1.5, "a"]], object),
        np.array(["2020-01-01"], "datetime64[D]"),
    ],
)
def test_array_round_trip_preserves_its_values_dtype_and_memory_order(array):
    actual, pickled_objects = round_trip_value(array)
    np.testing.assert_array_equal(actual, array, strict=True)
    assert np.isfortran(actual) == np.isfortran(array)
    assert actual.flags.writeable
    assert not pickled_objects


@pytest.mark.parametrize("sparse_type", [csr_array, csr_matrix])
def test_sparse_matrix_round_trips_without_a_pickle(sparse_type):
    actual, pickled_objects = round_trip_value(sparse_type(MATRIX, dtype=np.float32))
    assert type(actual) is sparse_type
    np.testing.assert_array_equal(actual.toarray(), MATRIX.astype(np.float32), strict=True)
    assert not pickled_objects


def test_polars_frame_round_trips_without_a_pickle():
    frame = pl.DataFrame(
        {
            "float": [0.5, None, np.nan],
            "str": ["a", None, "c"],
            "enum": pl.Series(["b", "a", "b"], dtype=pl.Enum(["z", "b", "a"])),
            "category": pl.Series(["b", "a", None], dtype=pl.Categorical),
            "date": [date(2020, 1, 1)] * 3,
        }
    )
    actual, pickled_objects = round_trip_value(frame)
    polars.testing.assert_frame_equal(actual, frame, check_exact=True)
    assert not pickled_objects


@pytest.mark.parametrize(
    "value",
    [
        *(search_type() for search_type in SEARCHES.values()),
        Prefiltered(ReliefF(n_neighbors=3), 0.5, SFS(patience=7, start=(1, 2))),
        make_pipeline(TableEncoder(5), StandardScaler(), SVC(C=np.float64(2), class_weight={0: 1.5, "b": 2})),
        make_pipeline(make_column_transformer((SimpleImputer(), ["a"])), RandomForestClassifier(7)),
        MLPClassifier((10,), max_fun=np.inf),
    ],
    ids=lambda value: type(value).__name__,
)
def test_built_in_search_or_estimator_round_trips_without_a_pickle(value):
    actual, pickled_objects = round_trip_value(value)
    assert type(actual) is type(value)
    assert repr(actual) == repr(value)
    assert not pickled_objects


class CustomModel(GaussianNB):
    pass


@pytest.mark.parametrize(
    "estimator",
    [
        CustomModel(),
        FunctionTransformer(np.log1p),
        clone(StandardScaler().set_output(transform="pandas")),
        StandardScaler().fit(MATRIX),
        make_pipeline(GaussianNB(), memory="cache"),
    ],
    ids=["subclass", "callable parameter", "set_output", "fitted", "memory"],
)
def test_estimator_with_custom_code_or_state_is_pickled(estimator):
    actual, pickled_objects = round_trip_value(estimator)
    assert vars(actual) == vars(estimator)
    assert len(pickled_objects) == 1


@pytest.mark.parametrize(
    "node",
    [
        *(
            {"type": "estimator", "class": class_name, "parameters": {}}
            for class_name in (
                "builtins.dict",
                "distfs.FeatureSelector",
                "sklearn.utils.Bunch",
                "sklearn.datasets.load_iris",
                "sklearn.conftest.Model",
                "sklearn.clone.Model",
            )
        ),
        {"type": "estimator", "class": "sklearn.pipeline.Pipeline", "parameters": {"memory": "cache"}},
        {"type": "search", "name": "builtins.dict", "parameters": {}},
        {"type": "function", "name": "builtins.dict"},
    ],
)
def test_node_that_names_a_disallowed_object_is_rejected(node):
    with pytest.raises(ValueError, match="is not"):
        ValueDecoder(SegmentReader(b""), []).decode_value(node)
