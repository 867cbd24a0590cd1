"""The indices of a subset's columns, among those that one step of an estimator receives from all of X."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self


class UnmappableParameterError(Exception):
    """A parameter that refers to columns has no equivalent for a subset. The message has the reason."""


@dataclass(frozen=True)
class ColumnLayout:
    """The input columns of one step."""

    column_count: int  # the column count with all of X
    indices: tuple[int, ...]  # for each column with the subset, its index with all of X
    names: dict[str, int] = field(default_factory=dict)  # indices by name, while they are X's columns
    table: Any = None  # X, if no step has transformed it
    imputers: tuple[Any, ...] = ()  # earlier steps that drop a column that is empty in training

    def map_indices(self, indices: Sequence[int]) -> list[int]:
        """Map `indices` to indices within the subset, omitting the columns that it does not contain."""
        for index in indices:
            if not -self.column_count <= index < self.column_count:
                raise UnmappableParameterError(
                    f"index {index} is out of range for {self.column_count} columns"
                )
        subset_indices = {index: subset_index for subset_index, index in enumerate(self.indices)}
        nonnegative_indices = [index % self.column_count for index in indices]
        return [subset_indices[index] for index in nonnegative_indices if index in subset_indices]

    @classmethod
    def concatenate(cls, layouts: Sequence[Self]) -> Self:
        """Return the layout of the horizontal concatenation of `layouts`."""
        column_count = 0
        indices: list[int] = []
        for layout in layouts:
            indices += [column_count + index for index in layout.indices]
            column_count += layout.column_count
        return cls(column_count, tuple(indices), imputers=sum((layout.imputers for layout in layouts), ()))


@dataclass(frozen=True)
class UnknownLayout:
    """The input of a step whose column positions cannot be derived."""

    cause: str  # the estimator that changes the columns


@dataclass(frozen=True)
class FixedLayout:
    """An input that has the same columns for every subset, such as a fixed number of principal components."""


type AnyLayout = ColumnLayout | UnknownLayout | FixedLayout


def require_layout(layout: AnyLayout) -> ColumnLayout:
    """Return `layout` if positions can be mapped in it, and raise `UnmappableParameterError` otherwise."""
    if isinstance(layout, ColumnLayout):
        return layout
    cause = layout.cause if isinstance(layout, UnknownLayout) else "an earlier step"
    raise UnmappableParameterError(f"it refers to columns by position, and {cause} changes the columns")


def map_column_name(name: str, root_layout: ColumnLayout) -> str | None:
    """Return the equivalent of `name` for the subset, or None if that column is not in the subset.

    `root_layout` is the layout of X. Prefixes that a ColumnTransformer adds are preserved. An unknown name is
    returned unchanged, and then fails in `fit`.
    """
    if root_layout.names:
        suffixes = [name, *(name[match.end() :] for match in re.finditer("__", name))]
        index = next((root_layout.names[suffix] for suffix in suffixes if suffix in root_layout.names), None)
        return name if index is None or index in root_layout.indices else None
    # scikit-learn generates x0, x1, ... from the positions, which differ in each subset.
    match = re.fullmatch(r"((?:.*__)?x)(\d+)", name)
    if not match:
        raise UnmappableParameterError(f"X has no column named {name!r}")
    subset_indices = root_layout.map_indices([int(match[2])])
    return f"{match[1]}{subset_indices[0]}" if subset_indices else None
