"""Counts of the values in a new table that were not among a model's training categories."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from distfs.selection.validation import format_names

MIN_WARNING_FRACTION = 0.05  # of a column's non-missing cells
MAX_EXAMPLE_COUNT = 3


@dataclass
class CategoryCoverage:
    """Running counts for one categorical column, accumulated over the partitions of a table."""

    column_name: str
    training_categories: list[Any]
    cell_count: int = 0  # excludes missing cells
    unseen_count: int = 0
    unseen_examples: list[Any] = field(default_factory=list)

    def add_partition(self, column: pd.Series) -> None:
        values = column.dropna()
        unseen_values = values[~values.isin(self.training_categories)]
        self.cell_count += len(values)
        self.unseen_count += len(unseen_values)
        if not self.unseen_examples:
            self.unseen_examples = unseen_values.unique()[:MAX_EXAMPLE_COUNT].tolist()

    @property
    def is_disjoint(self) -> bool:
        """Whether the column has values, and none of them is a training category."""
        return 0 < self.cell_count == self.unseen_count

    @property
    def is_warning_required(self) -> bool:
        return 0 < self.unseen_count >= MIN_WARNING_FRACTION * self.cell_count

    def format_message(self) -> str:
        return (
            f"In column {self.column_name!r}, {self.unseen_count:,} of {self.cell_count:,} values are "
            f"categories unseen in training, such as {format_names(self.unseen_examples)}. "
            f"The training categories are {format_names(self.training_categories)}."
        )
