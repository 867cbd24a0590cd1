"""Time distfs as a library, and time or estimate a peer."""

from collections.abc import Callable
from itertools import count
from statistics import fmean, median
from time import perf_counter
from typing import Any, NamedTuple

from cases import LoadedCase
from numba.core.event import install_recorder
from rivals import Peer

from distfs import FeatureSelector
from distfs.protocol import Evaluate, Search, Sizes, Steps, Subset, apply_move
from distfs.search import get_search

INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples modulo 1 are a low-discrepancy sequence
MIN_SAMPLE_COUNT = 5
MIN_SINGLE_FIT_SECONDS = 3  # a slower first fit is not repeated, unless it compiled a kernel


class Timing(NamedTuple):
    seconds: float
    selected_subset: Subset | None  # None if `seconds` is an estimate


class RecordingSearch:
    """Wraps `search`, and appends each candidate that it requests to `workload`, including repeats."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self.pools_folds = getattr(search, "pools_folds", False)
        self.workload: list[Subset] = []

    def run(self, units: Subset, sizes: Sizes) -> Steps[str]:
        steps = self._search.run(units, sizes)
        response = None
        while True:
            try:
                request = steps.send(response)
            except StopIteration as stop:
                return stop.value
            if isinstance(request, Evaluate):
                self.workload += [apply_move(request.base, move) for move in request.moves if move]
            response = yield request


def time_call[T](function: Callable[..., T], *arguments: Any) -> tuple[float, T]:
    """Return the wall time in seconds and the result of `function(*arguments)`."""
    start_time = perf_counter()
    result = function(*arguments)
    return perf_counter() - start_time, result


def time_distfs(loaded_case: LoadedCase, repeat_count: int) -> tuple[Timing, str, list[Subset]]:
    """Return the median time of `repeat_count` fits after a warm-up, the engine name, and the workload.

    The workload lists the subsets that a search without a score cache would score.
    """
    case = loaded_case.case

    def fit_selector(search: str | Search, n_jobs: int | None = None) -> FeatureSelector:
        selector = FeatureSelector(
            loaded_case.model,
            search,
            n_features_to_select=case.subset_size,
            cv=loaded_case.folds,
            scoring=case.scoring,
            n_jobs=n_jobs,
        )
        return selector.fit(loaded_case.X, loaded_case.y)

    recording_search = RecordingSearch(get_search(case.search))
    n_jobs = loaded_case.core_count if loaded_case.core_count > 1 else None
    with install_recorder("numba:compile") as compilations:
        seconds, warm_up_selector = time_call(fit_selector, recording_search)
    if seconds < MIN_SINGLE_FIT_SECONDS or compilations.buffer or n_jobs:
        seconds = median(time_call(fit_selector, case.search, n_jobs)[0] for _ in range(repeat_count))
    selected_subset = tuple(warm_up_selector.get_support(indices=True))
    return Timing(seconds, selected_subset), warm_up_selector.engine_, recording_search.workload


def time_peer(peer: Peer, loaded_case: LoadedCase, workload: list[Subset], max_seconds: float) -> Timing:
    """Time one complete run if `peer` supports the search and its estimated time is within `max_seconds`.

    Otherwise return the estimate, which is extrapolated from a sample of `workload`.
    """
    workload = sorted(workload, key=len)
    durations = []
    peer.evaluate_subset(workload[-1])  # warm-up
    for sample_count in count(1):
        subset_index = int(sample_count * INVERSE_GOLDEN_RATIO % 1 * len(workload))
        seconds, _ = time_call(peer.evaluate_subset, workload[subset_index])
        durations.append(seconds)
        if sample_count < MIN_SAMPLE_COUNT:
            continue
        estimated_seconds = len(workload) * fmean(durations) / loaded_case.core_count
        if estimated_seconds <= max_seconds and loaded_case.case.search in peer.supported_searches:
            return Timing(*time_call(peer.select_features))
        if sum(durations) >= max_seconds or sample_count >= len(workload):
            break
    return Timing(estimated_seconds, None)
