"""The scikit-learn configuration and the thread limits under which tasks run."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context, get_config
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, RobustScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_info, threadpool_limits

from distfs import FeatureSelector
from distfs.core.folds import Folds
from distfs.core.problem import SEARCH, Problem
from distfs.engines.estimator.engine import SklearnEngine
from distfs.execution import thread_limits
from distfs.execution.task_runner import TaskRunner
from distfs.execution.tasks import ScoreTask
from distfs.execution.thread_limits import limit_threads
from tests.tables import make_classification


def score_working_memory(model, X, y):
    return get_config()["working_memory"]


@pytest.fixture(autouse=True)
def isolate_thread_limit(monkeypatch):
    """Use a new process-wide limit, since blocked fits from other tests may still hold the shared one."""
    monkeypatch.setattr(thread_limits, "_process_limit", thread_limits._ThreadLimit())


def get_thread_counts(user_api):
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == user_api}


@pytest.mark.parametrize(
    ("config", "expected"),
    [({"working_memory": 77, "unknown_option": 1}, 77), (None, get_config()["working_memory"])],
)
def test_unpickled_task_runner_applies_the_planned_config(config, expected):
    X, y = make_classification()
    folds = Folds(list(KFold(2).split(X)))
    problem = Problem(X, y, BernoulliNB(), score_working_memory, folds, sklearn_config=config)
    task_runner = pickle.loads(pickle.dumps(TaskRunner(problem, SklearnEngine)))
    with ThreadPoolExecutor(1) as executor:
        result = executor.submit(task_runner.run, ScoreTask(SEARCH, (), [(0,)], range(2)), "").result()
        assert executor.submit(get_config).result() == get_config()
    assert (result.aggregates == expected).all()


def test_local_cluster_applies_the_config():
    selector = FeatureSelector(
        BernoulliNB(), "sfs", n_features_to_select=1, scoring=score_working_memory, n_jobs=1
    )
    with config_context(working_memory=77):
        assert selector.fit(*make_classification()).best_score_ == 77


@pytest.mark.parametrize(
    "steps",
    [
        [RobustScaler(), SVC()],
        [StandardScaler(), LogisticRegression()],
        [RobustScaler(), LinearDiscriminantAnalysis()],
        [StandardScaler(), BernoulliNB()],
        [StandardScaler(), FunctionTransformer(pd.DataFrame.abs), DecisionTreeClassifier(random_state=0)],
    ],
    ids=lambda steps: type(steps[-1]).__name__,
)
def test_pandas_output_does_not_change_scores(steps):
    X, y = make_classification()
    X[0, 1] = 1e8  # so that the fast engines refit some subsets with scikit-learn
    model = make_pipeline(*steps)
    with config_context(transform_output="pandas", enable_metadata_routing=True):
        selector = FeatureSelector(model, "sfs", n_features_to_select=2, cv=KFold(3)).fit(X, y)
        expected = cross_val_score(model, X[:, selector.get_support()], y, cv=KFold(3))
    assert selector.best_score_ == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("exit_order", [(0, 1), (1, 0)])
def test_overlapping_thread_limits_last_until_the_final_exit(exit_order):
    stacks = [ExitStack(), ExitStack()]
    with (
        threadpool_limits(2),
        ThreadPoolExecutor(1) as first_executor,
        ThreadPoolExecutor(1) as second_executor,
    ):
        executors = [first_executor, second_executor]
        original_blas = get_thread_counts("blas")
        original_openmp = first_executor.submit(get_thread_counts, "openmp").result()
        for executor, stack in zip(executors, stacks, strict=True):
            executor.submit(stack.enter_context, limit_threads()).result()
        first_index, last_index = exit_order
        executors[first_index].submit(stacks[first_index].close).result()
        remaining_counts = [
            executors[last_index].submit(get_thread_counts, api).result() for api in ("blas", "openmp")
        ]
        executors[last_index].submit(stacks[last_index].close).result()
        assert remaining_counts == [{1}, {1}]
        for executor in executors:
            assert executor.submit(get_thread_counts, "blas").result() == original_blas
            assert executor.submit(get_thread_counts, "openmp").result() == original_openmp


def test_thread_limit_is_restored_after_an_exception():
    with threadpool_limits(2):
        original_info = threadpool_info()
        with pytest.raises(KeyError), limit_threads(), limit_threads():
            raise KeyError
        assert threadpool_info() == original_info
