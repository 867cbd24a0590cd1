import os
import subprocess
import sys
from functools import partial
from threading import Lock

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from distfs import SFS, FeatureSelector
from distfs.errors import InputError
from distfs.events import TileFinished
from distfs.runs.fingerprint import compute_fingerprint, describe_changes
from tests.runs.attempts import create_plan, get_trace, stop_after
from tests.tables import make_classification

X, y = make_classification()
FRAME = pd.DataFrame(X, columns=list("abcdef"))


def create_selector(url, **settings):
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    return FeatureSelector(model, SFS(), n_features_to_select=3, checkpoint_dir=url).set_params(**settings)


def fit_until_interrupted(selector, *data):
    with pytest.raises(KeyboardInterrupt):
        clone(selector).set_params(callbacks=[stop_after(3)]).fit(*data)


def test_refit_resumes_on_other_workers_and_finished_run_needs_no_cluster(url, closed_address):
    expected = get_trace(create_selector(None).fit(X, y).result_)
    events = []
    fit_until_interrupted(create_selector(url), X, y)
    assert get_trace(create_selector(url, n_jobs=2, verbose=1).fit(X, y).result_) == expected
    replayed_selector = create_selector(url, scheduler=closed_address, callbacks=[events.append]).fit(X, y)
    assert get_trace(replayed_selector.result_) == expected
    assert events
    assert not any(isinstance(event, TileFinished) for event in events)


@pytest.mark.parametrize(
    ("settings", "expected_change"),
    [
        ({"estimator__kneighborsclassifier__n_neighbors": 3}, r"\S+ \S+__n_neighbors \(was 5, now 3\)"),
        ({"estimator__standardscaler": MinMaxScaler()}, r"\S+ \S+ \(was StandardScaler, now MinMaxScaler\)"),
        ({"search": "sbs"}, r"search \(was SFS, now SBS\)"),
        ({"search": SFS(patience=9)}, r"search patience \(was 3, now 9\)"),
        ({"n_features_to_select": 2}, "n_features_to_select"),
        ({"cv": KFold(5)}, "the folds"),
        ({"scoring": "f1"}, "scoring"),
        ({"rule": "one_se"}, "rule"),
        ({"fixed_features": [1]}, "fixed_features"),
        ({"feature_groups": [[1, 2]]}, "feature_groups"),
        ({"engine": "sklearn"}, "engine"),
        ({"error_score": np.nan}, "error_score"),
        ({"max_time": 50}, "max_time"),
        ({"screening": True}, "screening"),
        ({"random_state": 1}, "random_state"),
    ],
)
def test_changed_setting_is_named_in_the_error(tmp_path, settings, expected_change):
    fit_until_interrupted(create_selector(tmp_path), X, y)
    with pytest.raises(InputError, match=f"Changed: {expected_change}[^;]*$"):
        create_selector(tmp_path, **settings).fit(X, y)


@pytest.mark.parametrize(
    ("data", "expected_change"),
    [
        ({"X": FRAME.replace(X[40, 3], np.nextafter(X[40, 3], 99))}, "the table"),
        ({"X": FRAME.rename(columns={"a": "z"})}, "the column names"),
        ({"y": 1 - y}, "the target"),
        ({"groups": np.arange(90) // 3}, "groups"),
        ({"sample_weight": np.full(90, 2.0)}, "sample_weight"),
    ],
)
def test_changed_data_is_named_in_the_error(tmp_path, data, expected_change):
    create_selector(tmp_path).fit(FRAME, y)
    with pytest.raises(InputError, match=f"Changed: .*{expected_change}"):
        create_selector(tmp_path).fit(**{"X": FRAME, "y": y} | data)


def compare_settings(stored_settings, current_settings):
    stored_fingerprint = compute_fingerprint(create_plan(**stored_settings))
    return describe_changes(stored_fingerprint, compute_fingerprint(create_plan(**current_settings)))


def create_scaled_scorer(factor):
    return lambda model, X, y: factor * model.score(X, y)


@pytest.mark.parametrize(
    "create_scorer",
    [
        create_scaled_scorer,
        lambda value: make_scorer(fbeta_score, beta=value),
        lambda value: make_scorer(partial(fbeta_score, beta=value)),
        lambda value: eval(f"lambda model, X, y: model.score(X, y) - {value}"),
        lambda value: eval("lambda model, X, y: model.score(X, y) - COSTS['a']", {"COSTS": {"a": value}}),
    ],
    ids=["closure", "keyword", "partial", "code", "global"],
)
def test_scorer_fingerprint_depends_on_its_code_and_external_variables(create_scorer):
    assert compare_settings({"scoring": create_scorer(1)}, {"scoring": create_scorer(1)}) == []
    [change] = compare_settings({"scoring": create_scorer(1)}, {"scoring": create_scorer(2)})
    assert change.startswith("scoring")


def test_scorer_fingerprint_ignores_variables_that_it_mutates(tmp_path):
    calls = []

    def log_and_score(model, X, y):
        calls.append(1)
        return model.score(X, y)

    create_selector(tmp_path, scoring=log_and_score, n_features_to_select=1).fit(X, y)
    create_selector(tmp_path, scoring=log_and_score, n_features_to_select=1).fit(X, y)
    assert len(calls) == 6 * 5


@pytest.mark.parametrize("convert_table", [np.asfortranarray, pd.DataFrame, csr_array])
def test_table_fingerprint_depends_on_values_for_each_table_type(convert_table):
    original_settings, copied_settings, reordered_settings = (
        {"table": (convert_table(table), y), "engine": "sklearn"} for table in (X, X.copy(), X[::-1])
    )
    assert compare_settings(original_settings, copied_settings) == []
    assert compare_settings(original_settings, reordered_settings) == ["the table"]


def test_unpicklable_scorer_raises_input_error(tmp_path):
    lock = Lock()
    with pytest.raises(InputError, match=r"must pickle.*lock"):
        create_selector(tmp_path, scoring=lambda model, X, y: lock and model.score(X, y)).fit(X, y)


SCRIPT = """
import sys
import numpy as np
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from distfs import FeatureSelector
from distfs.events import TileFinished

KINDS = {"alpha", "beta", "gamma", "delta"}

class Model(GaussianNB):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y)

class ParitySplitter:
    def split(self, X, y, groups):
        yield np.arange(0, len(X), 2), np.arange(1, len(X), 2)

events = []
FeatureSelector(
    make_pipeline(FunctionTransformer(lambda X: np.log1p(X)), Model()),
    scoring=lambda model, X, y: model.score(X, y) * len(KINDS) * ("a" in {"a", "b", "c"}),
    cv=ParitySplitter(), checkpoint_dir=sys.argv[1], callbacks=[events.append],
).fit(*load_iris(return_X_y=True))
print(any(isinstance(event, TileFinished) for event in events))
"""


def test_lambdas_and_custom_classes_have_the_same_fingerprint_in_another_process(tmp_path):
    def run_script(script, hash_seed):
        """Return "True" if the script scored any tile, and "False" if it only replayed the journal."""
        script_path = tmp_path / f"script{hash_seed}.py"
        script_path.write_text(script)
        command = [sys.executable, script_path, tmp_path / "run"]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output(command, env=environment, text=True).strip()

    assert run_script(SCRIPT, "1") == "True"
    assert run_script("# every line has moved\n" + SCRIPT, "2") == "False"
