"""Time the filter searches on a large table, against ten scikit-learn k-NN cross-validations on all columns.

    python benchmarks/filters.py --data DIR sensorless sklearn rsfs hfs

Each case runs in a separate process, on one core. A search's time is a complete `fit` with a scaled 5-NN as
the model, so it includes scoring the result. "sklearn" is one 5-fold cross-validation of that model.
"""

import json
import resource
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import pandas as pd
from budget import load_split
from cases import FOLD_COUNT
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from distfs import FeatureSelector
from distfs.events import Event, Ranked, Started

KIBIBYTES_PER_GIBIBYTE = 2**20


def measure_search(options: Namespace, search: str) -> dict[str, Any]:
    """Return the score, the times and the peak memory of `search` on `options.table`."""
    frame = pd.concat(load_split(options.data, options.table)).sample(frac=options.share, random_state=0)
    y = frame.pop("target").to_numpy()
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    splitter = StratifiedKFold(FOLD_COUNT)
    measurements: dict[str, Any] = {"table": options.table, "shape": frame.shape, "search": search}
    start_time = perf_counter()
    start_cpu_time = process_time()

    def record_filter_time(event: Event) -> None:
        if isinstance(event, Started):
            measurements["filter_seconds"] = None
        elif isinstance(event, Ranked) and measurements["filter_seconds"] is None:
            measurements["filter_seconds"] = round(perf_counter() - start_time, 1)

    if search == "sklearn":
        with threadpool_limits(1):
            measurements["score"] = cross_val_score(model, frame, y, cv=splitter).mean()
    else:
        subset_size = int(options.k) if options.k.isdecimal() else options.k
        selector = FeatureSelector(
            model, search, n_features_to_select=subset_size, cv=splitter, callbacks=[record_filter_time]
        )
        selector.fit(frame, y)
        measurements |= {"size": int(selector.support_.sum()), "score": selector.best_score_}
    return measurements | {
        "seconds": round(perf_counter() - start_time, 1),
        "cpu_seconds": round(process_time() - start_cpu_time, 1),
        "gigabytes": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / KIBIBYTES_PER_GIBIBYTE, 2),
    }


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--share", type=float, default=1.0, help="the fraction of the rows to use")
    parser.add_argument("-k", default="auto")
    parser.add_argument("table", choices=["sensorless", "blogfeedback"])
    parser.add_argument("searches", nargs="+")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for search in options.searches:
            print(json.dumps(pool.submit(measure_search, options, search).result()), flush=True)


if __name__ == "__main__":
    main()
