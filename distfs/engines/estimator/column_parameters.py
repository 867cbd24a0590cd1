"""The estimator parameters that have one value per column, and their values for a subset."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from distfs.engines.estimator.column_layout import (
    AnyLayout,
    ColumnLayout,
    UnmappableParameterError,
    map_column_name,
    require_layout,
)

# String values that apply to all columns. The last five are XGBoost's feature types.
GLOBAL_KEYWORDS = {"", "auto", "from_dtype", "pairwise", "no_interactions", "q", "c", "i", "int", "float"}


class NoUsableColumnsError(Exception):
    """The estimator would ignore every column of the subset."""


@dataclass(frozen=True)
class ParameterMapper:
    """Maps the parameters of one estimator."""

    layout: AnyLayout  # of the estimator's input
    root_layout: ColumnLayout  # of X
    owner_names: frozenset[str]  # from `get_owner_names`

    def map_vector(self, value: Any) -> Any:
        """Map the per-column `value`: a sequence, a dict by name or index, or a string like "(1,0,-1)"."""
        if isinstance(value, Mapping):
            return {
                mapped_key: entry
                for key, entry in value.items()
                for mapped_key in self._map_references([key])
            }
        if isinstance(value, str):
            text = ",".join(self.map_vector(_split_string(value)))
            return f"({text})" if value.lstrip().startswith(("(", "[")) else text
        layout = self._require_stable_layout()
        entries = list(value)
        if len(entries) != layout.column_count:
            raise UnmappableParameterError(
                f"the value has {len(entries)} entries for {layout.column_count} columns"
            )
        if isinstance(value, list | tuple):
            return type(value)(entries[index] for index in layout.indices)
        return np.asarray(value)[list(layout.indices)]

    def map_monotone_constraints(self, value: Any) -> Any:
        """Map `value` with `map_vector`. For XGBoost, first pad a short sequence with zeros."""
        if "xgboost" not in self.owner_names or isinstance(value, Mapping):
            return self.map_vector(value)
        entries = [int(entry) for entry in (_split_string(value) if isinstance(value, str) else value)]
        padding = [0] * (self._require_stable_layout().column_count - len(entries))
        return self.map_vector((*entries, *padding))

    def map_matrix(self, value: Any) -> Any:
        """Map `value`, a 2D array with one column per input column."""
        return self.map_vector(np.asarray(value).T).T

    def map_selection(self, value: Any) -> Any:
        """Map the column set `value`: a mask, indices, names, or LightGBM's "0,2" or "name:a,b"."""
        if isinstance(value, str):
            if value.startswith("name:"):
                names = self._map_references(_split_string(value.removeprefix("name:")))
                return "name:" + ",".join(names) if names else ""
            return ",".join(map(str, self._map_references(map(int, _split_string(value)))))
        if np.asarray(value).dtype == bool:
            return self.map_vector(value)
        return self._map_references(value)

    def map_groups(self, value: Any) -> Any:
        """Map the interaction groups `value`: nested sequences, or a string like "[[0,1],[2]]"."""
        if isinstance(value, str):
            is_nested = value.replace(" ", "").startswith("[[") or value.strip() == "[]"
            text = json.dumps(self.map_groups(json.loads(value if is_nested else f"[{value}]")))
            return (text if is_nested else text[1:-1]).replace(" ", "")
        groups = [group for group in map(self._map_references, value) if group]
        if len(value) and not groups and "lightgbm" in self.owner_names:
            raise NoUsableColumnsError  # LightGBM ignores unlisted columns, but treats [] as no constraint
        return groups

    def map_metric_parameters(self, value: Any) -> Any:
        """Map the column weights `w` and the variances `V` in a distance's `metric_params`."""
        return {
            key: self.map_vector(entry) if key in ("w", "V") and entry is not None else entry
            for key, entry in value.items()
        }

    def reject_file(self, value: Any) -> Any:
        raise UnmappableParameterError(f"the file {value!r} refers to columns by position")

    def _map_references(self, references: Iterable[Any]) -> list[Any]:
        """Map the column names and indices in `references`, omitting columns outside the subset."""
        mapped_references: list[Any] = []
        for reference in references:
            if isinstance(reference, str):
                mapped_references += filter(None, [map_column_name(reference, self.root_layout)])
            elif isinstance(reference, Integral):
                mapped_references += self._require_stable_layout().map_indices([int(reference)])
            else:
                raise UnmappableParameterError(f"{reference!r} is neither a column name nor an index")
        return mapped_references

    def _require_stable_layout(self) -> ColumnLayout:
        """Return the layout, with `keep_empty_features=True` on its imputers so that no index shifts."""
        layout = require_layout(self.layout)
        for imputer in layout.imputers:
            imputer.keep_empty_features = True
        return layout


def _split_string(value: str) -> list[str]:
    if ":" in value:
        raise UnmappableParameterError(f"the format of {value!r} is not supported; pass a list or a dict")
    return [entry.strip() for entry in value.strip("()[] ").split(",") if entry.strip()]


type MapFunction = Callable[[ParameterMapper, Any], Any]


def _create_rules(function: MapFunction, names: str) -> dict[str, MapFunction]:
    return dict.fromkeys(names.split(), function)


# These names mean the same in every estimator that has them.
_RULES = {
    **_create_rules(ParameterMapper.map_monotone_constraints, "monotone_constraints"),
    **_create_rules(ParameterMapper.map_vector, "monotonic_cst feature_weights feature_types"),
    **_create_rules(ParameterMapper.map_groups, "interaction_cst interaction_constraints"),
    **_create_rules(ParameterMapper.map_selection, "categorical_features categorical_feature cat_features"),
}
# These apply only to a class, or a package, and its subclasses.
_RULES_BY_OWNER = {
    "lightgbm": {
        **_create_rules(
            ParameterMapper.map_vector,
            "mc monotone_constraint feature_contri feature_contrib fc fp feature_penalty max_bin_by_feature "
            "cegb_penalty_feature_lazy cegb_penalty_feature_coupled",
        ),
        **_create_rules(ParameterMapper.map_selection, "cat_feature cat_column categorical_column"),
        **_create_rules(
            ParameterMapper.reject_file,
            "forcedsplits_filename forced_splits_filename forced_splits_file forced_splits fs "
            "forcedbins_filename",
        ),
    },
    "catboost": {
        **_create_rules(ParameterMapper.map_selection, "text_features embedding_features ignored_features"),
        **_create_rules(
            ParameterMapper.map_vector, "first_feature_use_penalties per_object_feature_penalties"
        ),
    },
}
# For these, a scalar or a string applies to all columns.
_ARRAY_RULES_BY_OWNER = {
    "OneHotEncoder": _create_rules(ParameterMapper.map_vector, "categories drop"),
    "OrdinalEncoder": _create_rules(ParameterMapper.map_vector, "categories"),
    "TargetEncoder": _create_rules(ParameterMapper.map_vector, "categories"),
    "KBinsDiscretizer": _create_rules(ParameterMapper.map_vector, "n_bins"),
    "IterativeImputer": _create_rules(ParameterMapper.map_vector, "min_value max_value"),
    "CategoricalNB": _create_rules(ParameterMapper.map_vector, "min_categories"),
    "BernoulliNB": _create_rules(ParameterMapper.map_vector, "alpha"),
    "ComplementNB": _create_rules(ParameterMapper.map_vector, "alpha"),
    "MultinomialNB": _create_rules(ParameterMapper.map_vector, "alpha"),
    "RBF": _create_rules(ParameterMapper.map_vector, "length_scale length_scale_bounds"),
    "NeighborsBase": _create_rules(ParameterMapper.map_metric_parameters, "metric_params"),
    "SplineTransformer": _create_rules(ParameterMapper.map_matrix, "knots"),
    "KMeans": _create_rules(ParameterMapper.map_matrix, "init"),
    "MiniBatchKMeans": _create_rules(ParameterMapper.map_matrix, "init"),
}
# For these, an array of this size also applies to all columns.
_BROADCAST_SIZES = {"length_scale": 1, "length_scale_bounds": 2}


def get_owner_names(estimator: Any) -> frozenset[str]:
    """Return the names of the estimator's class and base classes, and of their top-level packages."""
    classes = type(estimator).__mro__
    return frozenset(name for cls in classes for name in (cls.__name__, cls.__module__.partition(".")[0]))


def find_rule(owner_names: frozenset[str], name: str, value: Any) -> MapFunction | None:
    """Return the function that maps the parameter `name`, or None if `value` does not refer to columns."""
    if not isinstance(value, Iterable) or (isinstance(value, str) and value in GLOBAL_KEYWORDS):
        return None
    if name in _RULES:
        return _RULES[name]
    for owner in owner_names:
        if rule := _RULES_BY_OWNER.get(owner, {}).get(name):
            return rule
        rule = _ARRAY_RULES_BY_OWNER.get(owner, {}).get(name)
        if rule and not isinstance(value, str):
            is_broadcast = name in _BROADCAST_SIZES and np.asarray(value).size == _BROADCAST_SIZES[name]
            return None if is_broadcast else rule
    return None
