"""Preprocessing that the scikit-learn engine runs once for a small numeric table, instead of per subset."""

import warnings
from collections.abc import Callable
from copy import copy
from functools import partial
from numbers import Number, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Binarizer

from distfs.core.folds import Split
from distfs.core.problem import Problem, take_rows
from distfs.engines.preprocessing import SCALERS
from distfs.protocol import Subset

MAX_CELL_COUNT = 2**22  # over all folds; two copies are stored, so 64 MB
# These accept `check_input=False`. On a small table, their input validation takes longer than the fit.
TREE_MODELS = {"DecisionTreeClassifier", "DecisionTreeRegressor", "ExtraTreeClassifier", "ExtraTreeRegressor"}
COORDINATE_DESCENT_MODELS = {"ElasticNet", "Lasso"}


def _has_only_scalar_attributes(estimator: Any) -> bool:
    """Return whether all attributes of `estimator` are scalars: immutable, and not column lists."""
    return all(isinstance(value, Number | str | None) for value in vars(estimator).values())


def make_model_factory(estimator: Any) -> Callable[[], Any]:
    """Return a function that creates copies of the unfitted `estimator`."""
    return partial(copy if _has_only_scalar_attributes(estimator) else clone, estimator)


class PreprocessedFolds:
    """Each fold's train and test arrays, transformed by the pipeline's leading column-wise `steps`."""

    def __init__(self, problem: Problem, steps: list[Any], model: Any, is_builtin_model: bool) -> None:
        X = problem.X
        self.create_model = make_model_factory(model)
        self._splits = [_transform_split(X, split, steps, np.asarray) for split in problem.folds]
        self._single_column_splits = self._splits
        if steps and isinstance(X, np.ndarray):  # NumPy sums a single column in a different order
            self._single_column_splits = [
                _transform_split(X, split, steps, np.asfortranarray) for split in problem.folds
            ]
        max_float32 = np.finfo(np.float32).max
        self.can_assume_finite = is_builtin_model and all(
            (abs(array) < max_float32).all() for split in self._splits for array in split
        )
        self.fit_options: dict[str, Any] = {}
        self.predict_options: dict[str, Any] = {}
        self._dtype: Any = None
        self._test_order: Any = "F" if hasattr(X, "iloc") else "C"  # the layout of an unprocessed X
        self._train_order: Any = self._test_order
        if self.can_assume_finite and problem.y is not None and problem.y.ndim == 1:
            self._disable_input_checks(model, problem.y)

    def _disable_input_checks(self, model: Any, y: np.ndarray) -> None:
        """Pass `check_input=False` if `model` accepts it, with the dtype and order that it then requires."""
        model_name = type(model).__name__
        if model_name in TREE_MODELS and model.criterion != "poisson":  # poisson requires y validation
            self.fit_options = {"check_input": False}
            self.predict_options = {"check_input": False}
            self._dtype = np.float32
        elif model_name in COORDINATE_DESCENT_MODELS and self._splits[0][0].dtype == y.dtype == np.float64:
            self.fit_options = {"check_input": False}
            self._train_order = "F"

    def take_split(self, columns: Subset, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `columns` of the train and test arrays of `fold`, as copies that a model may overwrite."""
        X_train, X_test = (self._splits if len(columns) > 1 else self._single_column_splits)[fold]
        return (
            np.asarray(X_train.take(columns, axis=1), self._dtype, self._train_order),
            np.asarray(X_test.take(columns, axis=1), self._dtype, self._test_order),
        )


def _transform_split(
    X: Any, split: Split, steps: list[Any], convert_order: Callable[[Any], Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Fit `steps` on the training rows of `split`, and return the transformed train and test arrays."""
    X_train, X_test = (take_rows(X, rows) for rows in split)
    if isinstance(X, np.ndarray):
        X_train = convert_order(X_train)
    for step in map(clone, steps):
        X_train = step.fit_transform(X_train)
        X_test = step.transform(X_test)
        if not isinstance(X_train, np.ndarray) or X_train.shape[1] != X.shape[1]:
            raise ValueError(f"{type(step).__name__} did not return an array with {X.shape[1]} columns.")
    return np.ascontiguousarray(X_train), np.ascontiguousarray(X_test)


def _is_column_wise(step: Any) -> bool:
    return type(step) in SCALERS or (type(step) is SimpleImputer and not step.add_indicator)


def _is_small_numeric_table(X: Any, fold_count: int) -> bool:
    if not (isinstance(X, np.ndarray) or hasattr(X, "iloc")):
        return False
    dtypes = {str(dtype) for dtype in (X.dtypes if hasattr(X, "iloc") else [X.dtype])}
    has_supported_dtypes = dtypes <= {"float64", "int64"} or dtypes == {"float32"}
    return has_supported_dtypes and X.size * fold_count <= MAX_CELL_COUNT


def _split_column_wise_steps(estimator: Any) -> tuple[list[Any], Any]:
    """Return the leading steps of `estimator` that transform each column independently, and the remainder."""
    steps = []
    model = estimator
    while type(model) is Pipeline and (len(model) == 1 or _is_column_wise(model[0])):
        if len(model) == 1:
            model = model[0]
        else:
            steps.append(model[0])
            model = model[1:]
    if type(model) is BernoulliNB and isinstance(model.binarize, Real) and float(model.binarize) >= 0:
        steps.append(Binarizer(threshold=model.binarize))
        model = copy(model).set_params(binarize=None)
    return steps, model


def preprocess_folds(problem: Problem) -> PreprocessedFolds | None:
    """Return the preprocessed folds, or None if the model or the scorer could behave differently on them.

    `problem.estimator` must not require a `ColumnAdapter`.
    """
    if callable(problem.scoring) or not _is_small_numeric_table(problem.X, len(problem.folds)):
        return None
    steps, model = _split_column_wise_steps(problem.estimator)
    is_builtin_model = type(model).__module__.startswith("sklearn.") and _has_only_scalar_attributes(model)
    if not (is_builtin_model or steps):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return PreprocessedFolds(problem, steps, model, is_builtin_model)
    except Exception:  # an invalid column must fail only the subsets that contain it
        return None
