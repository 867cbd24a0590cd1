"""An unfinished run's plan is rebuilt from its snapshot, which pickles only the user's own objects."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.naive_bayes import BernoulliNB

from distfs import SFS
from distfs.cli.models import MODELS
from distfs.coordinator.loop import Coordinator
from distfs.runs import RunDirectory
from distfs.runs.fingerprint import compute_fingerprint
from distfs.selection.config import SelectionConfig
from distfs.selection.dataset import Dataset
from distfs.selection.nested_planner import make_nested_plan
from distfs.selection.plan_spec import extract_spec
from tests.runs.attempts import create_plan, get_trace, run_attempt, run_uninterrupted
from tests.tables import make_classification

X, y = make_classification()


def raise_runtime_error(*_, **__):
    raise RuntimeError("injected failure")


def disable_unpickling(monkeypatch):
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, raise_runtime_error)
    monkeypatch.setattr("distfs.runs.unpickling.VersionCheckingUnpickler.load", raise_runtime_error)


def reload_plan(plan, directory):
    return RunDirectory.open_or_create(directory, plan, len(y)).load_plan()


@pytest.fixture
def create_unfinished_run(run_command, table, monkeypatch):
    """Return a function that stores a failed run in "run", on a table with strings and missing values."""
    table = table.assign(
        a=table.a.mask(table.index % 9 == 0),
        color=np.resize(["red", "green", "blue", None], len(table)),
        label=table.pop("label").map({0: "no", 1: "yes"}),
    )
    table.to_csv("table.csv", index=False)

    def start_run(options):
        with monkeypatch.context() as patch:
            patch.setattr(Coordinator, "run", raise_runtime_error)
            stderr_text = run_command(f"select table.csv --target label -k 1 --out run {options}", 1).err
        assert "injected failure" in stderr_text

    return start_run


@pytest.mark.parametrize("model", MODELS)
def test_plan_of_every_named_model_loads_without_unpickling(create_unfinished_run, monkeypatch, model):
    create_unfinished_run(f"--model {model} --engine sklearn")
    disable_unpickling(monkeypatch)
    plan = RunDirectory("run").load_plan()
    assert compute_fingerprint(plan) == json.loads(Path("run/run.json").read_text())["settings"]
    assert not list(Path("run").glob("*.pickle"))


def test_resume_rejects_an_edited_model_module(create_unfinished_run, run_command, monkeypatch):
    def write_module(scale):
        Path("scaled_model.py").write_text(
            "from sklearn.tree import DecisionTreeClassifier\n"
            "class Model(DecisionTreeClassifier):\n"
            f"    def fit(self, X, y): return super().fit({scale} * X, y)\n"
        )
        monkeypatch.delitem(sys.modules, "scaled_model", raising=False)

    monkeypatch.syspath_prepend(Path.cwd())
    write_module(1)
    create_unfinished_run("--model scaled_model:Model --drop color")
    write_module(100)
    assert "model's code has changed" in run_command("resume run", 2).err
    write_module(1)
    run_command("resume run")
    assert len(RunDirectory("run").read_summary()["features"]) == 1


@pytest.mark.parametrize(
    "options",
    [
        "--model bayes --scoring f1_macro --prefilter pearson:3",
        "--model bayes --engine sklearn --search sfs --assess nested --cv 2",
    ],
)
def test_named_model_resumes_without_unpickling(create_unfinished_run, run_command, monkeypatch, options):
    # This run also loads the compiled kernels, whose cache files are pickles.
    expected = json.loads(run_command(f"select table.csv --target label -k 1 --json {options}").out)
    create_unfinished_run(options)
    disable_unpickling(monkeypatch)
    run = RunDirectory("run")
    run_attempt(run, run.load_plan())  # inline, because Dask's own messages are pickles
    assert run.read_summary() == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"fixed_features": [0], "feature_groups": [[0, 1], [2, 4]], "n_features_to_select": (1, 3)},
        {"search": "sfs", "start_features": [3], "rule": "one_se", "error_score": np.nan},
        {"table": (X[:20, :3], y[:20]), "cv": LeaveOneOut(), "n_features_to_select": 1},
        {"table": (csr_array(X), y), "screening": True, "random_state": 3},
        {"table": (pl.DataFrame(X), y), "n_features_to_select": 0.3},
    ],
    ids=["groups", "start", "leave-one-out", "sparse", "polars"],
)
def test_rebuilt_plan_equals_the_original(tmp_path, settings):
    plan = create_plan(estimator=BernoulliNB(), **{"cv": 2} | settings)
    rebuilt_plan = reload_plan(plan, tmp_path)
    assert compute_fingerprint(rebuilt_plan) == compute_fingerprint(plan)
    assert extract_spec(rebuilt_plan).findings == extract_spec(plan).findings
    assert rebuilt_plan.summary == plan.summary
    assert get_trace(run_uninterrupted(rebuilt_plan)[0]) == get_trace(run_uninterrupted(plan)[0])
    assert not list(tmp_path.glob("*.pickle"))


@pytest.mark.parametrize("convert_table", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_outer_folds_share_one_stored_table(tmp_path, convert_table):
    data = Dataset(convert_table(X), y, list("abcdef"))
    plan = make_nested_plan(SelectionConfig(estimator=BernoulliNB()), data, list(KFold(3).split(X)))
    rebuilt_plan = reload_plan(plan, tmp_path)
    [data_path] = tmp_path.glob("data-*")
    assert data_path.read_bytes().count(X[0, 0].tobytes()) == 1
    assert len(rebuilt_plan.outer) == 3
    for outer_plan in rebuilt_plan.outer:
        assert outer_plan.task_runner.problem.X is rebuilt_plan.task_runner.problem.X


def test_pickle_contains_only_custom_objects(tmp_path):
    class CustomSearch(SFS):
        pass

    plan = create_plan(estimator=BernoulliNB(), search=CustomSearch(), scoring=lambda model, X, y: 0.5)
    rebuilt_plan = reload_plan(plan, tmp_path)
    [pickle_path] = tmp_path.glob("objects-*.pickle")
    search, scorer = pickle.loads(pickle_path.read_bytes())
    assert type(search) is type(rebuilt_plan.search) is CustomSearch
    assert scorer(None, X, y) == rebuilt_plan.task_runner.problem.scoring(None, X, y) == 0.5
