"""Simulate a complete FFSR run with an SVM on a large cluster: real Dask workers, whose fits sleep."""

import zlib
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from pathlib import Path
from time import monotonic, process_time, sleep
from typing import Any, Self

import dask
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from distfs import FeatureSelector
from distfs.cluster.connection import start_local_cluster
from distfs.events import BatchStarted, BatchTimed, Event
from distfs.execution.pruning import MIN_PRUNING_ROWS

# The subsets and results of `--measure`: libsvm's fit and score on one of five folds of Sensorless.
MEASURED_SUBSETS = [[9], [6, 9], [6, 9, 10, 11], [6, 7, 8, 9, 10, 11, 12, 15], list(range(16))]
MEASURED_SECONDS = [18.6, 7.6, 8.2, 7.5, 10.4]
FOLD_COUNT = 5
RELATIVE_JITTER = 0.1  # so that fits do not finish simultaneously
SURROGATE_ROW_COUNT = 2000
# On a real cluster each worker monitors a separate machine. Here all monitors would share one thread.
REDUCED_MONITORING_CONFIG = {
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.tick.interval": "2s",
}
INLINE_FIT_SECONDS: list[float] = []  # workers append to separate copies


def estimate_libsvm_seconds(X_sample: np.ndarray) -> float:
    """Return a fit time with jitter seeded by `X_sample`, so it is constant for a subset and fold."""
    subset_sizes = [len(subset) for subset in MEASURED_SUBSETS]
    mean_seconds = np.interp(X_sample.shape[1], subset_sizes, MEASURED_SECONDS)
    rng = np.random.default_rng(zlib.crc32(X_sample.tobytes()))
    return mean_seconds * (1 + rng.uniform(-RELATIVE_JITTER, RELATIVE_JITTER))


class SleepingSVM(ClassifierMixin, BaseEstimator):
    """Sleeps for libsvm's fit time divided by `speedup`, and predicts with a surrogate model."""

    def __init__(self, speedup: float = 1) -> None:
        self.speedup = speedup

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.start_time_ = monotonic()
        X_sample = X[:SURROGATE_ROW_COUNT]
        self.simulated_seconds_ = estimate_libsvm_seconds(X_sample)
        self.surrogate_ = QuadraticDiscriminantAnalysis(reg_param=1e-3).fit(X_sample, y[:SURROGATE_ROW_COUNT])
        self.classes_ = self.surrogate_.classes_
        INLINE_FIT_SECONDS.append(self.simulated_seconds_)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        predictions = self.surrogate_.predict(X)
        end_time = self.start_time_ + self.simulated_seconds_ / self.speedup
        sleep(max(0, end_time - monotonic()))
        return predictions


class StepTimer:
    """A callback that sums the wall time of addition steps and of removal steps."""

    def __init__(self) -> None:
        self.seconds_by_step_type: dict[str, float] = defaultdict(float)

    def __call__(self, event: Event) -> None:
        if isinstance(event, BatchStarted):
            self._start_time = monotonic()
            is_removal = set(event.moves[0]) <= set(event.base)
            self._step_type = "removal" if is_removal else "addition"
        elif isinstance(event, BatchTimed):
            self.seconds_by_step_type[self._step_type] += monotonic() - self._start_time


def time_libsvm(X: np.ndarray, y: np.ndarray) -> None:
    """Print the CPU time of one fit and score for each of `MEASURED_SUBSETS`."""
    train_rows, test_rows = next(StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0).split(X, y))
    for columns in MEASURED_SUBSETS:
        start_time = process_time()
        SVC().fit(X[train_rows][:, columns], y[train_rows]).score(X[test_rows][:, columns], y[test_rows])
        print(f"{len(columns)} columns: {process_time() - start_time:.1f} s")


def simulate_cluster(X: np.ndarray, y: np.ndarray, options: Namespace) -> None:
    """Run FFSR inline and on `options.slots` worker threads, and print the parallel efficiency."""

    def fit_selector(speedup: float, **parameters: Any) -> FeatureSelector:
        model = SleepingSVM(speedup)
        return FeatureSelector(model, "ffsr", n_features_to_select=options.size, **parameters).fit(X, y)

    inline_selector = fit_selector(np.inf)
    serial_seconds = sum(INLINE_FIT_SECONDS) / options.speed
    timer = StepTimer()
    with (
        dask.config.set({"distfs.lookahead": not options.no_lookahead} | REDUCED_MONITORING_CONFIG),
        start_local_cluster(options.slots, processes=False) as client,
    ):
        start_time = monotonic()
        cluster_selector = fit_selector(options.speed, scheduler=client.scheduler.address, callbacks=[timer])
        wall_seconds = monotonic() - start_time
    is_same_subset = (inline_selector.support_ == cluster_selector.support_).all()
    print(f"{inline_selector.n_evaluations_} subsets; the same result: {is_same_subset}")
    print(f"one slot, without overhead: {serial_seconds:,.0f} s")
    step_times = [f"{step_type} {seconds:.0f} s" for step_type, seconds in timer.seconds_by_step_type.items()]
    print(f"{options.slots} slots: {wall_seconds:.0f} s ({', '.join(step_times)})")
    print(f"efficiency: {serial_seconds / (options.slots * wall_seconds):.1%}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of sensorless.parquet")
    parser.add_argument("--slots", type=int, default=64)
    parser.add_argument("--size", type=int, default=10, help="the number of features to select")
    parser.add_argument("--speed", type=float, default=1, help="the divisor of the sleep durations")
    parser.add_argument("--no-lookahead", action="store_true")
    parser.add_argument("--measure", action="store_true", help="time libsvm on the table instead")
    options = parser.parse_args()
    frame = pd.read_parquet(options.data / "sensorless.parquet")
    X = scale(frame.drop(columns="target"))
    y, _ = pd.factorize(frame["target"])
    if options.measure:
        time_libsvm(X, y)
        return
    # One process hosts every slot, so use the minimum row count that is scheduled like the full table.
    X, _, y, _ = train_test_split(X, y, train_size=MIN_PRUNING_ROWS, stratify=y, random_state=0)
    simulate_cluster(X, y, options)


if __name__ == "__main__":
    main()
