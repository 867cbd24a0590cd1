"""How transformers and meta-estimators change the layout of the columns that they output."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.compose import make_column_selector

from distfs.encoding import is_numeric_column, list_columns
from distfs.engines.estimator.column_layout import AnyLayout, ColumnLayout, FixedLayout, UnknownLayout

# Meta-estimators that fit their inner estimator on columns that differ from their input.
COLUMN_CHANGING_WRAPPERS = {
    "RFE",
    "SequentialFeatureSelector",
    "FeatureSelector",
    "IterativeImputer",
    "ClassifierChain",
    "RegressorChain",
}


def get_inner_layout(
    estimator: Any, owner_names: frozenset[str], parameter: str, layout: AnyLayout
) -> AnyLayout:
    """Return the input layout of the inner estimator that `estimator` stores in `parameter`."""
    unknown_layout = UnknownLayout(type(estimator).__name__)
    if parameter == "final_estimator":  # in stacking, its input is the predictions
        return unknown_layout if getattr(estimator, "passthrough", False) else FixedLayout()
    if parameter == "transformer" and "TransformedTargetRegressor" in owner_names:
        return FixedLayout()
    if hasattr(estimator, "bootstrap_features"):  # bagging
        fraction = estimator.max_features
        uses_all_columns = isinstance(fraction, float) and fraction == 1 and not estimator.bootstrap_features
        return layout if uses_all_columns else unknown_layout
    return unknown_layout if owner_names & COLUMN_CHANGING_WRAPPERS else layout


def get_output_layout(step: Any, owner_names: frozenset[str], layout: AnyLayout) -> AnyLayout:
    """Return the output layout of the pipeline `step`, whose input layout is `layout`."""
    if isinstance(layout, FixedLayout) or (hasattr(step, "fit_resample") and not hasattr(step, "transform")):
        return layout
    has_fixed_component_count = isinstance(getattr(step, "n_components", None), Integral)
    if "ClassNamePrefixFeaturesOutMixin" in owner_names and has_fixed_component_count:
        return FixedLayout()
    if isinstance(layout, UnknownLayout):
        return layout
    if not _is_one_to_one(step, owner_names, layout):
        return UnknownLayout(type(step).__name__)
    drops_empty_columns = not getattr(step, "keep_empty_features", True)
    imputers = (*layout.imputers, step) if drops_empty_columns else layout.imputers
    return replace(layout, table=None, imputers=imputers)


def _is_one_to_one(step: Any, owner_names: frozenset[str], layout: ColumnLayout) -> bool:
    """Return whether `step` outputs exactly one column for each input column, in the same order."""
    if "TableEncoder" in owner_names:
        table = layout.table.to_pandas() if hasattr(layout.table, "to_pandas") else layout.table
        if table is None or not hasattr(table, "iloc"):
            return table is not None and table.dtype.kind in "biuf"
        return all(map(is_numeric_column, list_columns(table)))
    if "FunctionTransformer" in owner_names:
        return step.func is None or isinstance(step.func, np.ufunc) or step.feature_names_out == "one-to-one"
    if "TargetEncoder" in owner_names:  # a multiclass target produces one column per class
        return getattr(step, "target_type", None) in ("binary", "continuous")
    if "KBinsDiscretizer" in owner_names:
        return bool(step.encode == "ordinal")
    if hasattr(step, "keep_empty_features"):
        return not step.add_indicator
    return "OneToOneFeatureMixin" in owner_names


def resolve_selection(selection: Any, layout: AnyLayout) -> list[int] | None:
    """Return the indices of a ColumnTransformer's `selection` with all of X, or None if unknown."""
    if not isinstance(layout, ColumnLayout):
        return None
    if isinstance(selection, make_column_selector) and hasattr(layout.table, "iloc"):
        selection = selection(layout.table)
    if callable(selection):
        return None
    try:
        if isinstance(selection, slice):
            start, stop = (
                layout.names[bound] if isinstance(bound, str) else bound
                for bound in (selection.start, selection.stop)
            )
            stop = stop + 1 if isinstance(selection.stop, str) else stop  # a slice of names includes `stop`
            return list(range(layout.column_count)[start : stop : selection.step])
        if np.asarray(selection).dtype == bool:
            return np.flatnonzero(selection).tolist() if len(selection) == layout.column_count else None
        return [
            layout.names[column] if isinstance(column, str) else range(layout.column_count)[column]
            for column in np.atleast_1d(selection).tolist()
        ]
    except KeyError, IndexError:
        return None


def select_columns(layout: AnyLayout, indices: list[int] | None) -> AnyLayout:
    """Return the input layout of a ColumnTransformer's transformer, from its resolved `indices`."""
    if indices is None or not isinstance(layout, ColumnLayout):
        return UnknownLayout("ColumnTransformer")
    subset = set(layout.indices)
    names_by_index = {index: name for name, index in layout.names.items()}
    names = {names_by_index[index]: i for i, index in enumerate(indices) if index in names_by_index}
    subset_indices = tuple(i for i, index in enumerate(indices) if index in subset)
    return ColumnLayout(len(indices), subset_indices, names, imputers=layout.imputers)


def concatenate_outputs(outputs: list[AnyLayout], cause: str) -> AnyLayout:
    """Return the layout of the concatenated `outputs`. `cause` names the estimator that joins them."""
    column_layouts = [output for output in outputs if isinstance(output, ColumnLayout)]
    if len(column_layouts) == len(outputs):
        return ColumnLayout.concatenate(column_layouts)
    return next((output for output in outputs if isinstance(output, UnknownLayout)), UnknownLayout(cause))
