"""The sample sizes on which a search can be screened."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from distfs.core.feature_groups import FeatureGroups
from distfs.core.problem import ProblemSlice
from distfs.engines.base import UnsupportedModelError
from distfs.engines.fast import FastEngine
from distfs.execution.task_runner import TaskRunner
from distfs.execution.thread_limits import limit_threads
from distfs.protocol import Search, Sizes, Subset
from distfs.search.sequential import AUTO_STEPS


def find_usable_sample_sizes(
    task_runner: TaskRunner, feature_groups: FeatureGroups, sizes: Sizes, search: Search
) -> list[int]:
    """Return the problem's sample sizes, without those that are too small to fit the model."""
    sample_sizes = task_runner.problem.get_sample_sizes()
    probe_subsets = _create_probe_subsets(feature_groups, sizes, search)
    while len(sample_sizes) > 1 and not _is_usable_size(task_runner, sample_sizes[0], probe_subsets):
        sample_sizes.pop(0)
    return sample_sizes


def _is_usable_size(task_runner: TaskRunner, sample_size: int, probe_subsets: Sequence[Subset]) -> bool:
    """Return whether the smallest fold of the sample has a finite score for any of `probe_subsets`."""
    try:
        engine = task_runner.get_engine(ProblemSlice(rows=sample_size))
    except UnsupportedModelError:
        return False
    if isinstance(engine, FastEngine):
        return True
    folds = engine.problem.folds
    smallest_fold = 0 if folds.leave_one_out else int(np.argmin([len(train) for train, _ in folds]))
    for columns in probe_subsets:
        with suppress(Exception), warnings.catch_warnings(action="ignore"), limit_threads():
            if np.isfinite(
                engine.compute_aggregates(columns, [()], range(smallest_fold, smallest_fold + 1))
            ).all():
                return True
    return False


def _create_probe_subsets(feature_groups: FeatureGroups, sizes: Sizes, search: Search) -> list[Subset]:
    """Return up to two subsets of the largest size that `search` scores, in case one has a faulty column."""
    all_units = feature_groups.free_indices
    if getattr(search, "forward", True):
        size = min(sizes.high, AUTO_STEPS) if sizes.auto else sizes.high
    else:
        size = len(all_units)
    subsets = (all_units[:size], all_units[len(all_units) - size :])
    return list(dict.fromkeys(map(feature_groups.get_columns, subsets)))
