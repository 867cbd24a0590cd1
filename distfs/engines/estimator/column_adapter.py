"""Adaptation of an estimator that was configured for all columns of a table to a subset of them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from distfs.engines.estimator.column_layout import (
    AnyLayout,
    ColumnLayout,
    FixedLayout,
    UnknownLayout,
    UnmappableParameterError,
    map_column_name,
    require_layout,
)
from distfs.engines.estimator.column_parameters import (
    NoUsableColumnsError,
    ParameterMapper,
    find_rule,
    get_owner_names,
)
from distfs.engines.estimator.step_layouts import (
    concatenate_outputs,
    get_inner_layout,
    get_output_layout,
    resolve_selection,
    select_columns,
)
from distfs.errors import InputError
from distfs.protocol import Subset

USAGE_NOTE = (
    "The estimator receives only a subset's columns. After a step that changes the columns, refer to them by "
    'name, with set_output(transform="pandas"), or in a ColumnTransformer with make_column_selector.'
)
GRID_PARAMETERS = ("param_grid", "param_distributions")


class ColumnAdapter:
    """Maps ColumnTransformers' column lists, and per-column parameters, to a subset of `X`."""

    def __init__(self, estimator: Any, X: Any) -> None:
        self._estimator = estimator
        self._X = X
        columns = getattr(X, "columns", [])
        self._names = {name: index for index, name in enumerate(columns) if isinstance(name, str)}
        self.is_required = _has_column_references(estimator)

    def adapt_estimator(self, columns: Subset) -> Any:
        """Return the estimator for `columns`, or None if it would drop every column.

        Raise `InputError` if a parameter refers to columns and cannot be mapped.
        """
        if not self.is_required:
            return self._estimator
        estimator = clone(self._estimator)
        root_layout = ColumnLayout(self._X.shape[1], tuple(map(int, columns)), self._names, self._X)
        rewriter = _EstimatorRewriter(root_layout)
        try:
            rewriter.rewrite_estimator(estimator, root_layout)
        except NoUsableColumnsError:
            return None
        drops_all_columns = rewriter.transformer_has_input and not any(rewriter.transformer_has_input)
        return None if drops_all_columns else estimator

    def add_usage_note(self, error: Exception) -> None:
        """Add `USAGE_NOTE` to `error` if the estimator contains a ColumnTransformer."""
        if any(map(_is_column_transformer, self._estimator.get_params().values())):
            error.add_note(USAGE_NOTE)


class _EstimatorRewriter:
    """One in-place traversal of a cloned estimator."""

    def __init__(self, root_layout: ColumnLayout) -> None:
        self._root_layout = root_layout
        self.transformer_has_input: list[bool] = []  # for each ColumnTransformer

    def rewrite_estimator(self, estimator: Any, layout: AnyLayout) -> AnyLayout:
        """Rewrite `estimator` for the input `layout`, and return the layout of its output."""
        if not _is_estimator(estimator):  # "passthrough", or a frozen estimator
            is_passthrough = estimator is None or isinstance(estimator, str)
            return layout if is_passthrough else UnknownLayout(type(estimator).__name__)
        owner_names = get_owner_names(estimator)
        if "Pipeline" in owner_names:
            for _, step in estimator.steps:
                layout = self.rewrite_estimator(step, layout)
            return layout
        if "FeatureUnion" in owner_names:
            steps = [step for _, step in estimator.transformer_list if step != "drop"]
            return concatenate_outputs(
                [self.rewrite_estimator(step, layout) for step in steps], "FeatureUnion"
            )
        if _is_column_transformer(estimator):
            return self._rewrite_column_transformer(estimator, layout)
        parameters = estimator.get_params(deep=False)
        grids = {
            name: self._map_grid(estimator.estimator, parameters.pop(name), layout)
            for name in GRID_PARAMETERS
            if name in parameters and "estimator" in parameters
        }
        if grids:
            estimator.set_params(**grids)
        for name, value in parameters.items():
            for inner_estimator in _iterate_estimators(value):
                self.rewrite_estimator(
                    inner_estimator, get_inner_layout(estimator, owner_names, name, layout)
                )
            rule = find_rule(owner_names, name, value)
            if rule and not isinstance(layout, FixedLayout):
                mapper = ParameterMapper(layout, self._root_layout, owner_names)
                try:
                    estimator.set_params(**{name: rule(mapper, value)})
                except UnmappableParameterError as error:
                    raise _create_mapping_error(estimator, f"{name}={value!r}", error) from None
        return get_output_layout(estimator, owner_names, layout)

    def _map_grid(self, estimator: Any, grid: Any, layout: AnyLayout) -> Any:
        """Map the candidate values of a hyperparameter search."""
        if not isinstance(grid, Mapping):
            return [self._map_grid(estimator, subgrid, layout) for subgrid in grid]
        mapped_grid = dict(grid)
        for name, values in grid.items():
            if isinstance(values, list | tuple | np.ndarray):  # and not a distribution
                mapped_grid[name] = [self._map_candidate(estimator, name, value, layout) for value in values]
        return mapped_grid

    def _map_candidate(self, estimator: Any, name: str, value: Any, layout: AnyLayout) -> Any:
        if not _may_refer_to_columns(value):
            return value
        candidate = clone(estimator).set_params(**{name: clone(value, safe=False)})
        self.rewrite_estimator(candidate, layout)
        return candidate.get_params()[name]

    def _rewrite_column_transformer(self, column_transformer: Any, layout: AnyLayout) -> AnyLayout:
        if isinstance(layout, FixedLayout):
            return layout
        transformers = []
        outputs = []
        used_indices: set[int] | None = set()
        for name, step, selection in column_transformer.transformers:
            try:
                mapped_selection = self._map_selection(selection, layout)
            except UnmappableParameterError as error:
                raise _create_mapping_error(
                    column_transformer, f"the columns {selection!r} of {name!r}", error
                ) from None
            transformers.append((name, step, mapped_selection))
            indices = resolve_selection(selection, layout)
            used_indices = None if used_indices is None or indices is None else used_indices.union(indices)
            if step != "drop" and indices != []:
                outputs.append(self.rewrite_estimator(step, select_columns(layout, indices)))
        if column_transformer.remainder != "drop":
            remainder_indices = None
            if used_indices is not None and isinstance(layout, ColumnLayout):
                remainder_indices = [
                    index for index in range(layout.column_count) if index not in used_indices
                ]
            outputs.append(
                self.rewrite_estimator(
                    column_transformer.remainder, select_columns(layout, remainder_indices)
                )
            )
        column_transformer.transformers = transformers
        has_input = any(np.size(selection) for _, step, selection in transformers if step != "drop")
        self.transformer_has_input.append(has_input or column_transformer.remainder != "drop")
        return concatenate_outputs(outputs, "ColumnTransformer")

    def _map_selection(self, selection: Any, layout: AnyLayout) -> Any:
        """Map the columns of one of a ColumnTransformer's transformers."""
        if callable(selection):
            return selection
        if not isinstance(selection, slice):
            if np.ndim(selection) == 0:  # one column, which its transformer receives as a 1D array
                return next(iter(self._map_selection([selection], layout)), [])
            if all(isinstance(column, str) for column in selection):
                names = [map_column_name(column, self._root_layout) for column in selection]
                return [name for name in names if name is not None]
        input_layout = require_layout(layout)
        if input_layout.imputers:
            raise UnmappableParameterError(
                f"{type(input_layout.imputers[0]).__name__} may drop an empty column"
            )
        indices = resolve_selection(selection, input_layout)
        if indices is None:
            raise UnmappableParameterError("they are not among the step's input columns")
        return input_layout.map_indices(indices)


def _create_mapping_error(estimator: Any, parameter: str, reason: Exception) -> InputError:
    class_name = type(estimator).__name__
    return InputError(
        f"Cannot map {parameter} in {class_name} to a subset of the columns: {reason}. {USAGE_NOTE}"
    )


def _is_estimator(value: Any) -> bool:
    """Return whether `value` is an estimator instance, except a FrozenEstimator, which `clone` shares."""
    is_instance = hasattr(value, "get_params") and not isinstance(value, type)
    return is_instance and type(value).__name__ != "FrozenEstimator"


def _is_column_transformer(estimator: Any) -> bool:
    return hasattr(estimator, "transformers") and hasattr(estimator, "remainder")


def _iterate_estimators(value: Any) -> Iterator[Any]:
    """Yield the estimators in a parameter's value, such as a list of (name, estimator) pairs."""
    if _is_estimator(value):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iterate_estimators(item)


def _may_refer_to_columns(value: Any) -> bool:
    """Return whether the grid candidate `value` may refer to columns. Numbers and identifiers cannot."""
    if isinstance(value, str):
        return not value.isidentifier()
    return _is_estimator(value) or isinstance(value, list | tuple | Mapping | np.ndarray)


def _has_column_references(estimator: Any) -> bool:
    """Return whether a parameter of `estimator`, or of a nested estimator, may refer to columns."""
    if not _is_estimator(estimator):
        return False
    owner_names = get_owner_names(estimator)
    return _is_column_transformer(estimator) or any(
        name in GRID_PARAMETERS
        or find_rule(owner_names, name, value)
        or any(map(_has_column_references, _iterate_estimators(value)))
        for name, value in estimator.get_params(deep=False).items()
    )
