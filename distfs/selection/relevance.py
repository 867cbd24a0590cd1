"""Ordering the units by their univariate relevance to the target, which breaks exact ties in a search."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from distfs.core.feature_groups import FeatureGroups
from distfs.core.problem import Problem
from distfs.filters.table import has_classes
from distfs.protocol import Search
from distfs.search.sequential import Sequential
from distfs.selection.table_sample import draw_sample, encode_rows

CHUNK_COLUMNS = 4096
DECIMALS = 9  # so that rounding errors break no tie


def rank_units(
    problem: Problem, X: Any, names: Sequence[str], feature_groups: FeatureGroups
) -> tuple[int, ...]:
    """Return the free units by descending relevance on the search's rows. `X` is the unconverted table.

    A group ranks as its best column. Equally relevant columns are ordered by a checksum of their values and
    then by name, so that reordering the table's columns does not affect the result.
    """
    rows = problem.folds.rows
    if problem.sample_weight is not None:
        rows = rows[problem.sample_weight[rows] > 0]
    is_classification = problem.y is not None and problem.y.ndim == 1 and has_classes(problem)
    rows = draw_sample(rows, len(names), problem.y if is_classification else None)
    targets = _encode_targets(problem.y, rows, is_classification)
    sample = getattr(X, "iloc", X)[rows]
    chunks = [
        _compute_relevance_and_checksums(
            getattr(sample, "iloc", sample)[:, start : start + CHUNK_COLUMNS], targets
        )
        for start in range(0, len(names), CHUNK_COLUMNS)
    ]
    relevance, checksums = np.hstack(chunks).round(DECIMALS)
    labels = np.array(names)
    column_ranks = np.lexsort([labels, np.strings.str_len(labels), checksums, -relevance]).argsort().tolist()
    unit_ranks = [min(column_ranks[column] for column in unit) for unit in feature_groups.free]
    return tuple(np.argsort(unit_ranks).tolist())


def reorder_units(
    search: Search, feature_groups: FeatureGroups, order: Sequence[int]
) -> tuple[Search, FeatureGroups]:
    """Reindex the free units by `order`. Among equal scores, searches prefer lower indices."""
    if not order:
        return search, feature_groups
    if isinstance(search, Sequential) and search.start:
        search = replace(search, start=tuple(sorted(map(order.index, search.start))))
    return search, replace(feature_groups, free=tuple(feature_groups.free[unit] for unit in order))


def _encode_targets(y: np.ndarray | None, rows: np.ndarray, is_classification: bool) -> np.ndarray:
    """Return centred columns [row, target]: the indicator of each class, or each output."""
    if y is None:
        return np.zeros((len(rows), 1))
    if not is_classification:
        return _normalize_columns(encode_rows(y.reshape(len(y), -1), rows)[0])
    codes = pd.factorize(y[rows])[0]
    indicators = np.equal.outer(codes, np.arange(codes.max() + 1)) / np.sqrt(np.bincount(codes))
    return indicators - indicators.mean(axis=0)


def _compute_relevance_and_checksums(sample: Any, targets: np.ndarray) -> np.ndarray:
    """Return each column's fraction of variance shared with `targets` (r² or eta²), and its checksum."""
    values, is_text = encode_rows(sample, slice(None))
    normalized_values = _normalize_columns(values)
    relevance = np.square(targets.T @ normalized_values).sum(axis=0)
    null_relevance = np.square(targets).sum() / len(values)  # what one degree of freedom explains on average
    for index in np.flatnonzero(is_text):
        codes = values[:, index].astype(int) + 1
        counts = np.bincount(codes)
        sums = np.array([np.bincount(codes, target) for target in targets.T])
        explained_variance = (np.square(sums) / np.maximum(counts, 1)).sum()
        relevance[index] = max(0, explained_variance - null_relevance * max(0, np.count_nonzero(counts) - 2))
    checksums = np.sin(np.arange(len(values)) ** 2) @ normalized_values
    return np.array([relevance, -abs(checksums)])


def _normalize_columns(values: np.ndarray) -> np.ndarray:
    """Centre each column and scale it to unit length. Missing values and constant columns become zeros."""
    is_finite = np.isfinite(values)
    values = np.where(is_finite, values, 0)
    min_divisor = np.finfo(np.float64).tiny
    values /= np.maximum(abs(values).max(axis=0), min_divisor)  # so that no square overflows or underflows
    values -= values.sum(axis=0) / np.maximum(is_finite.sum(axis=0), 1)
    values *= is_finite
    return values / np.maximum(np.sqrt(np.einsum("ij,ij->j", values, values)), min_divisor)
