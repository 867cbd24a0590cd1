import numpy as np
import pandas as pd
import pytest

from distfs.data.inference.tasks import infer_task

RNG = np.random.default_rng(0)
CASES = {
    "two labels": ([3, 70], "classification"),
    "few labels, one of them rare": ([2, 4, 8] * 20 + [9], "classification"),
    "26 unbalanced classes": (np.repeat(np.arange(26), np.arange(2, 28)), "classification"),
    "40 balanced classes": (np.repeat(np.arange(1, 41), 10), "classification"),
    "200 balanced classes": (np.repeat(np.arange(200), RNG.integers(9, 12, 200)), "classification"),
    "40 unbalanced classes": (RNG.integers(40, size=400), None),
    "long-tailed classes": (np.repeat(np.arange(60), 60 // np.arange(1, 61)), None),
    "repeated codes": (np.repeat(np.arange(100, 500, 10), 10), None),
    "counts with 20 values": (RNG.poisson(12, 300), None),
    "prices": (RNG.lognormal(5, 1, 2000).astype(int), "regression"),
    "ages": (RNG.normal(45, 12, 300).astype(int), "regression"),
    "ranks": (np.arange(100), "regression"),
    "fractions": ([0.5, 1.5] * 20, "regression"),
}


@pytest.mark.parametrize("case_name", CASES)
def test_task_is_inferred_from_the_values(case_name):
    values, expected = CASES[case_name]
    assert infer_task(pd.Series(values)) == expected
