"""The mapping between a table's columns and the units that a search moves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from distfs.errors import InputError
from distfs.protocol import Move, Sizes, Subset

FRACTION_DECIMALS = 9  # in floating point, 0.29 * 100 is slightly less than 29


@dataclass(frozen=True)
class FeatureGroups:
    """A unit is a column or a group of columns. Fixed units are in every subset, and hidden from searches."""

    free: tuple[Subset, ...]
    fixed: tuple[Subset, ...] = ()
    excluded: Subset = ()  # columns that are in no unit

    @property
    def free_indices(self) -> Subset:
        """The indices of all free units."""
        return tuple(range(len(self.free)))

    @property
    def labels(self) -> np.ndarray:
        """For each column, the index of the first column of its unit."""
        units = (*self.free, *self.fixed)
        labels = np.arange(sum(map(len, units)) + len(self.excluded))
        labels[[column for unit in units for column in unit]] = [unit[0] for unit in units for _ in unit]
        return labels

    def get_columns(self, subset: Subset) -> Subset:
        """Return the sorted columns of the units in `subset` and of the fixed units."""
        groups = [*self.fixed, *(self.free[unit] for unit in subset)]
        return tuple(sorted(column for group in groups for column in group))

    def get_moved_columns(self, move: Move) -> Move:
        """Return the columns of the units in `move`, in its order."""
        if len(move) == 1:
            return self.free[move[0]]
        return tuple(column for unit in move for column in self.free[unit])

    def find_start_units(self, names: Sequence[str], start_features: Any) -> Subset:
        """Return the free units that contain a column in `start_features`."""
        columns = set(find_columns(names, start_features, "start_features"))
        return tuple(unit for unit, group in enumerate(self.free) if not columns.isdisjoint(group))

    def resolve_sizes(self, n_features_to_select: Any) -> Sizes:
        """Return the range of free unit counts. `n_features_to_select` includes the fixed units."""
        fixed_count = len(self.fixed)
        unit_count = fixed_count + len(self.free)
        if isinstance(n_features_to_select, str) and n_features_to_select == "auto":
            return Sizes(0 if fixed_count else 1, len(self.free), auto=True)
        is_range = isinstance(n_features_to_select, tuple | list) and len(n_features_to_select) == 2
        bounds = n_features_to_select if is_range else [n_features_to_select] * 2
        low, high = (_resolve_count(bound, unit_count) for bound in bounds)
        argument = f"n_features_to_select={n_features_to_select!r}"
        if low > high:
            raise InputError(f"{argument} is backwards: low ({low}) must be <= high ({high}).")
        if high > unit_count:
            has_groups = any(len(unit) > 1 for unit in self.fixed + self.free)
            details = ", where a group counts as one" if has_groups else ""
            if self.excluded:
                details += f", excluding {len(self.excluded)} identifier(s)"
            raise InputError(
                f"Cannot select {high} features ({argument}) from a table with "
                f"{unit_count} feature(s){details}."
            )
        if high < fixed_count:
            raise InputError(
                f"Cannot select {high} features when {fixed_count} are fixed: "
                f"{argument} includes fixed_features."
            )
        return Sizes(max(low - fixed_count, 0), high - fixed_count)


def _resolve_count(size: Any, unit_count: int) -> int:
    """Return `size` as a count. It is either an integer, or a fraction of `unit_count`."""
    if isinstance(size, Integral) and not isinstance(size, bool) and int(size) >= 1:
        return int(size)
    if isinstance(size, Real) and not isinstance(size, Integral) and 0 < float(size) <= 1:
        return max(1, int(round(float(size) * unit_count, FRACTION_DECIMALS)))
    raise InputError(
        "n_features_to_select must be a count from 1 up, a fraction in (0, 1], "
        f'a range (low, high) or "auto", not {size!r}.'
    )


def _index_names(names: Sequence[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(names)}


def _resolve_columns(
    column_count: int, index_by_name: Mapping[str, int], columns: Any, option: str
) -> Subset:
    """Return the sorted indices of `columns`, which is a name, an index or an iterable of them."""
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        columns = [columns]
    indices = set()
    for column in columns:
        if isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < column_count:
            indices.add(int(column))
        elif isinstance(column, str) and column in index_by_name:
            indices.add(index_by_name[column])
        else:
            raise InputError(
                f"{option} has {column!r}, which is not the name or index of any of the "
                f"{column_count} columns."
            )
    return tuple(sorted(indices))


def find_columns(names: Sequence[str], columns: Any, option: str) -> Subset:
    """Return the indices of `columns`, the names or indices in `option`. Return () for None."""
    if columns is None:
        return ()
    return _resolve_columns(len(names), _index_names(names), columns, option)


def make_feature_groups(
    names: Sequence[str], fixed_features: Any, feature_groups: Any, excluded: Subset = ()
) -> FeatureGroups:
    """Build the units from columns given by name or index. A column that is in no group is a unit."""
    if feature_groups is None:
        feature_groups = []
    elif isinstance(feature_groups, dict):
        feature_groups = feature_groups.values()
    index_by_name = _index_names(names)
    groups = [
        _resolve_columns(len(names), index_by_name, group, "feature_groups") for group in feature_groups
    ]
    grouped_columns: set[int] = set()
    for group in groups:
        if shared_columns := grouped_columns.intersection(group):
            raise InputError(
                f"Column {names[min(shared_columns)]!r} is in more than one of the feature_groups."
            )
        grouped_columns.update(group)
    groups += [(column,) for column in range(len(names)) if column not in grouped_columns]
    if excluded:
        groups = [tuple(column for column in group if column not in excluded) for group in groups]
    groups = sorted(filter(None, groups))
    fixed_columns = set(find_columns(names, fixed_features, "fixed_features"))
    return FeatureGroups(
        free=tuple(group for group in groups if fixed_columns.isdisjoint(group)),
        fixed=tuple(group for group in groups if not fixed_columns.isdisjoint(group)),
        excluded=excluded,
    )
