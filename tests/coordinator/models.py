"""A table with three informative columns, and a model that is fast enough for thousands of fits per test."""

from functools import partial

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from distfs import FeatureSelector

INFORMATIVE_COLUMNS = (1, 4, 7)


def make_table(row_count=2000, column_count=12):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    y = rng.integers(2, size=row_count)
    X[:, INFORMATIVE_COLUMNS] += np.outer(y, [1.6, 1.4, 1.2])
    return X, y


class CentroidClassifier(ClassifierMixin, BaseEstimator):
    """Predicts the class, 0 or 1, with the nearer mean."""

    def fit(self, X, y):
        self.classes_ = np.arange(2)
        self.means_ = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
        return self

    def predict(self, X):
        return ((X - self.means_.mean(axis=0)) @ (self.means_[1] - self.means_[0]) > 0).astype(int)

    def score(self, X, y):
        return np.mean(self.predict(X) == y)


create_selector = partial(FeatureSelector, n_features_to_select=3, cv=2)


def get_search_path(fitted_selector):
    return [(step["feature_idx"], step["avg_score"], step["n_rows"]) for step in fitted_selector.history_]


def get_selected_columns(fitted_selector):
    return tuple(fitted_selector.get_support(indices=True).tolist())
