"""Which differences between a stored run and a plan are changed settings."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from distfs import FeatureSelector, TableEncoder
from distfs.errors import InputError
from distfs.runs import RunDirectory
from tests.runs.attempts import create_plan


@pytest.mark.parametrize(
    "convert_column",
    [
        lambda column: column.astype(int),
        lambda column: column.cat.reorder_categories([2, 1, 0]),
        lambda column: column.cat.as_ordered(),
    ],
    ids=["integer", "category order", "ordered"],
)
def test_changed_dtype_is_rejected(table, convert_column):
    X = table[["a"]].assign(code=np.arange(90) % 3).astype({"code": "category"})
    selector = FeatureSelector(make_pipeline(TableEncoder(), LogisticRegression()), checkpoint_dir="run")
    selector.fit(X, table.label)
    with pytest.raises(InputError, match="the column types"):
        selector.fit(X.assign(code=convert_column(X.code)), table.label)


def test_only_result_affecting_config_is_a_setting(tmp_path):
    RunDirectory.open_or_create(tmp_path, create_plan(), 90)
    with config_context(display="text"):
        RunDirectory.open_or_create(tmp_path, create_plan(), 90)
    with config_context(transform_output="pandas"), pytest.raises(InputError, match="transform_output"):
        RunDirectory.open_or_create(tmp_path, create_plan(), 90)


def test_excluded_columns_are_a_setting(tmp_path):
    plan = create_plan()
    RunDirectory.open_or_create(tmp_path, plan, 90)
    changed_plan = replace(plan, summary=replace(plan.summary, excluded_columns=(0,)))
    with pytest.raises(InputError, match="the excluded columns"):
        RunDirectory.open_or_create(tmp_path, changed_plan, 90)


@pytest.mark.parametrize(
    ("key", "stored_text", "was_default", "leaf_size", "passes_after_upgrade"),
    [
        ("rule", None, False, 30, False),
        ("search patience", None, False, 30, False),
        ("unknown", "1", False, 30, False),
        ("estimator leaf_size", None, False, 30, True),  # added
        ("estimator leaf_size", None, False, 10, False),
        ("estimator removed", "1", True, 30, True),
        ("estimator removed", "1", False, 30, False),
        ("estimator leaf_size", "20", True, 30, True),  # its default changed
        ("estimator leaf_size", "20", False, 30, False),
        ("estimator leaf_size", "20", True, 10, False),
    ],
)
@pytest.mark.parametrize("is_upgraded", [False, True])
def test_different_key_passes_only_as_an_upgraded_default(
    tmp_path, key, stored_text, was_default, leaf_size, passes_after_upgrade, is_upgraded
):
    plan = create_plan(estimator=KNeighborsClassifier(leaf_size=leaf_size))
    RunDirectory.open_or_create(tmp_path, plan, 90)
    path = Path(tmp_path, "run.json")
    description = json.loads(path.read_text())
    for section, value in [("settings", stored_text), ("defaults", was_default and "scikit-learn")]:
        description[section].pop(key, None)
        if value:
            description[section][key] = value
    if is_upgraded:
        description["versions"]["scikit-learn"] = "1.0"
    path.write_text(json.dumps(description))
    if is_upgraded and passes_after_upgrade:
        RunDirectory.open_or_create(tmp_path, plan, 90)
    else:
        with pytest.raises(InputError, match=f"Changed: {key} "):
            RunDirectory.open_or_create(tmp_path, plan, 90)
