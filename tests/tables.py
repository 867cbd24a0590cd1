"""Small seeded tables. Their values are continuous, so distances do not tie."""

import numpy as np
import pandas as pd


def make_regression(n_rows=90, n_columns=6, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, n_columns))
    y = X[:, 0] + X[:, 2] - 0.5 * X[:, -1] + 0.5 * generator.normal(size=n_rows)
    return X * generator.uniform(0.5, 4, n_columns) + generator.normal(size=n_columns), y


def make_classification(n_rows=90, n_columns=6, seed=0, n_classes=2):
    X, y = make_regression(n_rows, n_columns, seed)
    return X, np.digitize(y, np.quantile(y, np.linspace(0.1, 1, n_classes + 1)[1:-1]))


def make_frame(row_count=200):
    """Return a DataFrame with columns "a" to "d", and binary labels that depend on column "b"."""
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(row_count, 4)), columns=list("abcd"))
    return X, (X.b.to_numpy() + 0.5 * generator.normal(size=row_count) > 0).astype(int)


def make_random_walks():
    """Return X and y whose columns are independent Gaussian random walks."""
    walks = np.random.default_rng(0).normal(size=(300, 5)).cumsum(axis=0)
    return walks[:, 1:], walks[:, 0]


def make_oversampled_noise(copy_count=4):
    """Return 120 rows, each repeated `copy_count` times and shuffled, and labels independent of X."""
    generator = np.random.default_rng(0)
    rows = generator.permutation(120 * copy_count) % 120
    return generator.normal(size=(120, 4))[rows], rows % 2
