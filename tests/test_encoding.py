from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

from distfs import InputError, TableEncoder

DAYS = [date(1970, 1, 1), None, date(1970, 1, 2)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("dtype", ["str", "string", "category", object])
def test_encoder_matches_a_concatenated_imputer_and_one_hot_encoder(seed, dtype):
    generator = np.random.default_rng(seed)
    numbers = pd.Series(generator.normal(size=60)).mask(generator.random(60) < 0.3).to_frame("number")
    words = pd.Series(generator.zipf(1.5, 60)).astype(str).mask(generator.random(60) < 0.3).to_frame("word")
    table = numbers.join(words.astype(dtype).mask(words.isna()))
    one_hot_encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    expected = np.hstack(
        [
            SimpleImputer(strategy="median").fit(numbers[:40]).transform(numbers),
            one_hot_encoder.fit(words[:40].fillna("")).transform(words.fillna("")),
        ]
    )
    for input_table in (table, table.to_numpy(object)):
        np.testing.assert_allclose(TableEncoder().fit(input_table[:40]).transform(input_table), expected)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([True, None, False], object, [1, 0.5, 0]),
        ([Decimal(1), None, Decimal(2)], object, [1, 1.5, 2]),
        ([Decimal(1), None, Decimal(2)], pd.ArrowDtype(pa.decimal128(5, 2)), [1, 1.5, 2]),
        (DAYS, object, [0, 43_200, 86_400]),
        (DAYS, "datetime64[ns]", [0, 43_200, 86_400]),
        (DAYS, "date32[pyarrow]", [0, 43_200, 86_400]),
        ([timedelta(seconds=1), None, timedelta(seconds=3)], "timedelta64[s]", [1, 2, 3]),
    ],
)
def test_numbers_and_times_of_any_type_are_encoded_as_numbers(values, dtype, expected):
    assert TableEncoder().fit_transform(pd.Series(values, dtype=dtype).to_frame()).T.tolist() == [expected]


def test_only_the_most_frequent_categories_are_one_hot_encoded():
    table = pd.DataFrame({"id": [*map(str, range(5000)), "z", "z"]})
    encoded_table = TableEncoder(max_categories=3).set_output(transform="pandas").fit_transform(table)
    assert encoded_table.sum().to_dict() == {"id_0": 1, "id_1": 1, "id_z": 2}
    with pytest.raises(InputError, match="max_categories"):
        TableEncoder(max_categories=0).fit(table)


def test_a_column_that_is_empty_in_training_is_ignored():
    table = pd.DataFrame({"number": [None, None, 7.0], "word": [None, None, "a"]})
    assert TableEncoder().fit(table[:2]).transform(table).tolist() == [[0, 0]] * 3


def test_encoder_passes_the_estimator_checks():
    check_estimator(TableEncoder(), on_skip=None)
