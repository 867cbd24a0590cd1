from itertools import pairwise

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)

from distfs.core.folds import Folds, draw_folds
from distfs.core.problem import Problem, ProblemSlice

ROW_COUNT = 4000
ROWS = np.arange(ROW_COUNT)[:, None]  # each row contains its index
CLASSES = np.repeat([0, 1, 2], [2995, 1000, 5])
VALUES = np.random.default_rng(0).lognormal(size=ROW_COUNT)
SPLITTERS = [
    KFold(5),
    KFold(200, shuffle=True),
    LeaveOneOut(),
    TimeSeriesSplit(4),
    TimeSeriesSplit(3, max_train_size=10, test_size=500, gap=100),
    ShuffleSplit(10, test_size=0.1),
    RepeatedKFold(n_splits=100, n_repeats=2),
]


def make_problem(y, cv, groups=None, seed=0):
    is_classification = y is CLASSES
    folds = draw_folds(cv, ROWS, y, groups, is_classification, seed=0)
    return Problem(ROWS, y, LogisticRegression() if is_classification else Ridge(), None, folds, seed=seed)


def draw_samples(problem):
    sizes = problem.get_sample_sizes()
    assert len(sizes) > 1
    return [problem.take_slice(ProblemSlice(rows=size)) for size in sizes]


@pytest.mark.parametrize("cv", SPLITTERS, ids=str)
@pytest.mark.parametrize("y", [CLASSES, VALUES, None], ids=["classes", "values", "no target"])
def test_samples_are_nested_and_keep_each_row_in_its_folds(cv, y):
    problem = make_problem(y, cv)
    samples = draw_samples(problem)
    assert [len(sample.X) for sample in samples] == problem.get_sample_sizes()
    assert np.array_equal(samples[-1].X.ravel(), problem.folds.rows)
    for smaller_sample, larger_sample in pairwise(samples):
        assert set(smaller_sample.X.ravel()) < set(larger_sample.X.ravel())
    rows = samples[0].X.ravel()
    folds = samples[0].folds
    if folds.leave_one_out:
        assert len(folds) == len(rows)
        return
    for split, full_split in zip(folds, problem.folds, strict=True):
        for row_indices, full_row_indices in zip(split, full_split, strict=True):
            assert len(row_indices) >= 2
            assert np.array_equal(rows[row_indices], full_row_indices[np.isin(full_row_indices, rows)])


@pytest.mark.parametrize("cv", [StratifiedKFold(5), LeaveOneOut()], ids=str)
def test_samples_preserve_class_proportions(cv):
    for sample in draw_samples(make_problem(CLASSES, cv)):
        assert np.mean(sample.y == 1) == pytest.approx(0.25, abs=0.015)
        assert np.sum(sample.y == 2) >= 2


@pytest.mark.parametrize("cv", [StratifiedKFold(5), RepeatedStratifiedKFold(n_repeats=3)], ids=str)
def test_rare_class_is_in_every_train_and_test_set(cv):
    for sample in draw_samples(make_problem(CLASSES, cv)):
        assert all(set(sample.y[row_indices]) == {0, 1, 2} for split in sample.folds for row_indices in split)


def test_regression_samples_preserve_deciles():
    for sample in draw_samples(make_problem(VALUES, KFold(5))):
        counts, _ = np.histogram(sample.y, np.quantile(VALUES, np.linspace(0, 1, 11)))
        assert counts == pytest.approx(len(sample.y) / 10, abs=4)


def test_train_and_test_groups_are_disjoint_in_samples():
    groups = np.random.default_rng(0).integers(40, size=ROW_COUNT)
    for sample in draw_samples(make_problem(CLASSES, GroupKFold(4), groups)):
        sample_groups = groups[sample.X.ravel()]
        assert all(set(sample_groups[train]).isdisjoint(sample_groups[test]) for train, test in sample.folds)


def test_seed_determines_the_sample():
    sample, same_seed_sample, other_seed_sample = (
        draw_samples(make_problem(VALUES, 5, seed=seed))[0].X.tolist() for seed in (1, 1, 2)
    )
    assert sample == same_seed_sample != other_seed_sample


def test_held_out_rows_are_in_no_sample_and_are_all_assessed():
    training_rows = np.arange(1000, ROW_COUNT)
    holdout_rows = np.arange(1000)
    folds = draw_folds(5, ROWS[training_rows], VALUES[training_rows], None, False, 0).reindex_rows(
        training_rows
    )
    problem = Problem(ROWS, VALUES, Ridge(), None, folds, holdout=Folds([(training_rows, holdout_rows)]))
    for sample in draw_samples(problem):
        holdout_problem = problem.take_slice(ProblemSlice(held_out=True, rows=len(sample.X)))
        [(train, test)] = holdout_problem.folds
        assert sample.X.min() >= 1000
        assert np.array_equal(holdout_problem.X[train], sample.X)
        assert np.array_equal(holdout_problem.X[test].ravel(), holdout_rows)


def test_small_table_has_one_sample_size():
    folds = draw_folds(5, ROWS[:499], None, None, False, 0)
    assert Problem(ROWS[:499], None, Ridge(), None, folds).get_sample_sizes() == [499]
