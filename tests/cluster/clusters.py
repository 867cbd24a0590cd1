"""Real clusters on loopback, and a small search to run on them."""

import os
import subprocess
import sys
from contextlib import contextmanager

from distributed import LocalCluster
from sklearn.naive_bayes import BernoulliNB

from distfs import FeatureSelector
from distfs.events import TileFinished
from tests.tables import make_classification

X, y = make_classification(120)
X = X[:, :4].copy()
FAULTY_COLUMN = 2
SENTINEL_VALUE = 1234.5
X[0, FAULTY_COLUMN] = SENTINEL_VALUE  # row 0 is a test row in one fold, and a training row in the others
NO_INLINE_START = {"distfs.head-start": 0}


def fit_selector(model=None, **options):
    options = {"search": "sfs", "n_features_to_select": 2, "cv": 2, "engine": "sklearn"} | options
    return FeatureSelector(BernoulliNB() if model is None else model, **options).fit(X, y)


def get_scores(selector):
    """Return the fold scores of each evaluated subset."""
    evaluations = selector.result_.evaluations
    return {
        tuple(subset): list(fold_scores)
        for subset, fold_scores in zip(evaluations["feature_idx"], evaluations["cv_scores"], strict=True)
    }


def get_worker_names(events):
    return {event.worker for event in events if isinstance(event, TileFinished)}


def make_faulty_model(action):
    """Return an estimator, pickled by value, that calls `action` when it is fitted on `FAULTY_COLUMN`."""

    class FaultyClassifier(BernoulliNB):
        def fit(self, X, y):
            if (X == SENTINEL_VALUE).any():
                action()
            return super().fit(X, y)

    return FaultyClassifier()


def start_thread_cluster(worker_count, threads_per_worker=1, protocol="tcp://", **scheduler_options):
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=threads_per_worker,
        processes=False,
        protocol=protocol,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False} | scheduler_options,
    )


@contextmanager
def start_dask_process(*arguments, setup_code="", **environment):
    """Yield a process that runs `setup_code` and then the `dask` command with `arguments`."""
    code = f"{setup_code}\nfrom dask.__main__ import main; main()"
    loopback_options = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    command = [sys.executable, "-P", "-c", code, *arguments, *loopback_options]
    with subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def start_worker_process(address, *arguments, **options):
    return start_dask_process("worker", address, "--no-nanny", "--nthreads", "1", *arguments, **options)
