"""A finished run stores the model that was scored, and training rows only if the model consists of them."""

import json
from dataclasses import replace
from pathlib import Path
from threading import Event, current_thread, main_thread

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy.sparse import csr_array
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.rig import ProcessCluster
from distfs import FeatureSelector, submit
from distfs.errors import InputError
from distfs.runs import RunDirectory
from distfs.runs.model import load_model
from distfs.runs.schema import create_schema_table
from distfs.runs.storage import open_directory
from distfs.runs.training import create_training_set
from tests.plans import plan_selector
from tests.runs.attempts import run_attempt, run_uninterrupted
from tests.tables import make_classification

X, y = make_classification()


def find_files_with_values(directory, values):
    """Return the names of the files that contain most of `values`, as float64."""
    contents = {path.name: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}
    return {
        name
        for name, content in contents.items()
        if sum(value.tobytes() in content for value in np.ravel(values)) > len(values) / 2
    }


def read_model_summary(directory):
    return json.loads(Path(directory, "result.json").read_text())["model"]


def create_holdout_plan(estimator, weights=None, **settings):
    selector = FeatureSelector(estimator, "sfs", n_features_to_select=1, cv=2, **settings)
    holdout = np.random.default_rng(0).permutation(70), np.arange(70, 90)
    return plan_selector(selector, X, y, list("abcdef"), None, weights, holdout=holdout)


@pytest.mark.parametrize(("model", "contains_rows"), [("logistic", False), ("knn", True), ("svm", True)])
def test_select_stores_rows_only_in_an_instance_based_model(run_command, table, model, contains_rows):
    output = run_command(f"select table.csv --search sfs -k 1 --model {model} --out run --json")
    assert find_files_with_values("run", table[list("abcdef")].to_numpy()) == (
        {"model.pickle"} if contains_rows else set()
    )
    assert json.loads(output.out)["model"]["holds_training_rows"] == contains_rows
    resumed_output = run_command("resume run --json")
    assert resumed_output.out == output.out
    assert ("training rows" in output.err) == ("training rows" in resumed_output.err) == contains_rows
    assert len(run_command("apply run table.csv --predict").out.split()) == 91


def test_checkpoint_contains_rows_only_while_unfinished(tmp_path):
    plan = create_holdout_plan(GaussianNB())
    directory = RunDirectory.open_or_create(tmp_path, plan, 90)
    run_attempt(directory, plan, max_tile_count=1)
    assert find_files_with_values(tmp_path, X)
    run_attempt(directory, plan)
    assert not find_files_with_values(tmp_path, X)


def test_comparison_leaves_no_rows(run_command, table):
    run_command("compare table.csv --search sfs -k 1 --outer 2 --out run")
    assert not find_files_with_values("run", table[list("abcdef")].to_numpy())


def test_job_leaves_no_rows_and_preserves_existing_files(tmp_path):
    selector = FeatureSelector(GaussianNB(), "sfs", n_features_to_select=1, engine="sklearn")
    (tmp_path / "occupied").mkdir()
    (tmp_path / "occupied/report.html").write_text("original")
    with ProcessCluster(tmp_path) as cluster:
        cluster.add_worker()
        summary = submit(selector, X, y, scheduler=cluster.address, out=tmp_path / "run").result()
        with pytest.raises(Exception, match=r"report\.html"):
            submit(selector, X, y, scheduler=cluster.address, out=tmp_path / "occupied").result()
    assert summary["model"] == {"is_stored": True, "holds_training_rows": False, "note": None}
    assert not find_files_with_values(tmp_path / "run", X)
    assert (tmp_path / "occupied/report.html").read_text() == "original"


class UnweightedForest(RandomForestClassifier):
    def fit(self, X, y):
        return super().fit(X, y)


@pytest.mark.parametrize("forest_type", [RandomForestClassifier, UnweightedForest])
@pytest.mark.parametrize("slot_count", [1, 2], ids=["after assessment", "during assessment"])
def test_stored_model_reproduces_the_held_out_score(tmp_path, forest_type, slot_count):
    weights = np.arange(90.0) % 3 + 1
    plan = create_holdout_plan(forest_type(3), weights, scoring="neg_brier_score")
    result, _ = run_attempt(RunDirectory.open_or_create(tmp_path, plan, 90), plan, slots=slot_count)
    probabilities = load_model(open_directory(tmp_path)).estimator.predict_proba(
        X[70:, result.selected.columns]
    )
    score = -np.average((probabilities[:, 1] - y[70:]) ** 2, weights=weights[70:])
    assert score == pytest.approx(result.assessment.score)


def test_model_of_a_timed_run_is_trained_on_the_scored_sample():
    plan = create_holdout_plan(GaussianNB(), max_time=1000)
    result, _ = run_uninterrupted(plan)
    result(replace(result.assessment, n_training_rows=40))
    sample = plan.task_runner.problem.sample_order[:40]
    rows = [row for row in plan.task_runner.problem.holdout[0][0] if row in sample]
    assert np.array_equal(create_training_set(plan, result).X, X[rows][:, result.selected.columns])


class FrameModel(GaussianNB):
    def fit(self, X, y):
        assert isinstance(X, pd.DataFrame)
        return super().fit(X, y)

    def predict(self, X):
        assert isinstance(X, pd.DataFrame)
        return super().predict(X)


def test_model_preserves_the_sklearn_config(tmp_path):
    with config_context(transform_output="pandas"):
        FeatureSelector(
            make_pipeline(StandardScaler(), FrameModel()), n_features_to_select=1, checkpoint_dir=tmp_path
        ).fit(X[:, :2], y)
    assert len(load_model(open_directory(tmp_path)).estimator.predict(X[:, :1])) == 90


class FinalFitModel(GaussianNB):
    """Calls `on_final_fit` when it is fitted on all rows, which happens only in the final fit."""

    on_final_fit = None

    def fit(self, X, y):
        if len(X) == 90:
            type(self).on_final_fit()
        return super().fit(X, y)


def test_failed_final_fit_preserves_the_result(tmp_path, monkeypatch):
    monkeypatch.setattr(FinalFitModel, "on_final_fit", lambda: 1 / 0)
    with pytest.warns(UserWarning, match="final fit failed: ZeroDivisionError"):
        selector = FeatureSelector(FinalFitModel(), n_features_to_select=1, checkpoint_dir=tmp_path).fit(X, y)
    assert selector.support_.sum() == 1
    assert not read_model_summary(tmp_path)["is_stored"]
    assert not find_files_with_values(tmp_path, X)


def test_final_fit_that_exceeds_max_time_is_deferred(tmp_path, monkeypatch):
    release_event = Event()
    monkeypatch.setattr(
        FinalFitModel, "on_final_fit", lambda: current_thread() is main_thread() or release_event.wait()
    )
    monkeypatch.setattr("distfs.runs.journal.Journal.used_seconds", 1e6)
    monkeypatch.setattr("distfs.runs.directory.MIN_FINAL_FIT_SECONDS", 0.001)
    try:
        FeatureSelector(FinalFitModel(), n_features_to_select=1, max_time=1000, checkpoint_dir=tmp_path).fit(
            X, y
        )
    finally:
        release_event.set()
    assert "exceeded max_time" in read_model_summary(tmp_path)["note"]
    assert find_files_with_values(tmp_path, X) == {"model.pickle"}
    assert len(load_model(open_directory(tmp_path)).estimator.predict(X[:, :1])) == 90
    assert not find_files_with_values(tmp_path, X)


class MemorizingModel(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.rows_ = np.array(X)
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.zeros(len(X), int)


def test_custom_model_that_retains_its_rows_is_reported(tmp_path):
    FeatureSelector(MemorizingModel(), n_features_to_select=1, checkpoint_dir=tmp_path).fit(X, y)
    assert read_model_summary(tmp_path)["holds_training_rows"]


def test_model_is_verified_after_an_upgrade(tmp_path, monkeypatch):
    FeatureSelector(Ridge(), n_features_to_select=1, checkpoint_dir=tmp_path).fit(X, y)
    installed_version = sklearn.__version__
    monkeypatch.setattr("distfs.runs.model._get_sklearn_version", lambda: {"scikit-learn": "99.0"})
    load_model(open_directory(tmp_path))
    monkeypatch.setattr(Ridge, "predict", lambda self, X: self.new_attribute_)
    with pytest.raises(InputError, match=f"Install scikit-learn=={installed_version}"):
        load_model(open_directory(tmp_path))


def test_schema_table_has_the_dtypes_and_categories_but_no_numbers():
    frame = pd.DataFrame(
        {
            "number": [1.5, 2.5, 3.5],
            "count": pd.array([7, None, 9], "Int64"),
            "day": pd.date_range("2020-01-01", periods=3, tz="UTC"),
            "text": ["b", None, "a"],
            "zone": pd.Categorical([3, 1, 3]),
        }
    )
    schema = create_schema_table(frame)
    assert schema.dtypes.equals(frame.dtypes)
    assert not schema[["number", "count"]].any(axis=None)
    assert schema.day.dt.year.max() == 1970
    assert set(schema.text.dropna()) == {"a", "b"}
    assert set(schema.zone) == {1, 3}
    polars_frame = pl.from_pandas(frame.drop(columns="zone"))
    assert create_schema_table(polars_frame).schema == polars_frame.schema
    for array in (X, csr_array(X), frame.to_numpy()):
        schema = create_schema_table(array)
        assert (type(schema), schema.dtype, schema.shape[1]) == (type(array), array.dtype, array.shape[1])
