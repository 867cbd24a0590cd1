"""One audit of a table, which the library, the commands and jobs share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from distfs.core.problem import take_columns
from distfs.errors import InputError
from distfs.protocol import Subset
from distfs.selection.leakage.columns import find_suspect_columns
from distfs.selection.leakage.copies import find_first_equal_rows, label_copies
from distfs.selection.leakage.row_order import TimeOrder, find_time_order
from distfs.selection.validation import format_names

MAX_SPARSE_COLUMNS = 20_000  # the check needs a dense sample of the rows


@dataclass
class Audit:
    """Constraints on splits and the search. Rows are examined on first use, since many runs never need it."""

    X: Any = field(repr=False)
    y: np.ndarray | None = field(repr=False)
    names: Sequence[str]
    is_classification: bool
    split_copies: bool = False
    date_columns: Sequence[int] = ()
    identifiers: Subset = ()
    excluded_columns: Subset = ()  # the identifiers, unless `keep_identifiers` is true
    leaking_columns: Subset = ()
    cautions: list[str] = field(default_factory=list)

    @property
    def has_classes(self) -> bool:
        """Whether the target is one column of classes."""
        return self.is_classification and self.y is not None and self.y.ndim == 1

    @cached_property
    def copy_labels(self) -> np.ndarray | None:
        """For each row, the index of the first row that it duplicates; None if there are no duplicates."""
        if self.split_copies:
            return None
        return label_copies(
            self._drop_identifiers(), self.first_equal_rows, self.y if self.has_classes else None
        )

    @cached_property
    def first_equal_rows(self) -> np.ndarray:
        """For each row, the index of the first equal row, including coincidental matches."""
        return find_first_equal_rows(self._drop_identifiers(), self.y)

    @cached_property
    def time_order(self) -> TimeOrder | None:
        return find_time_order(self.X, self.y, self.names, self.is_classification, self.date_columns)

    def check_columns(self, keep_identifiers: bool, required_columns: Collection[int]) -> None:
        """Exclude identifiers and reject recodings of the target, except `required_columns`."""
        if issparse(self.X) and len(self.names) > MAX_SPARSE_COLUMNS:
            return
        suspect_columns = find_suspect_columns(
            self.X, self.y, self.names, self.is_classification, self.date_columns
        )
        recoding_columns = set(suspect_columns.recodings).difference(required_columns)
        self.identifiers = tuple(sorted(suspect_columns.identifiers))
        if not keep_identifiers:
            self.excluded_columns = tuple(
                index for index in self.identifiers if index not in required_columns
            )
        if recoding_columns := recoding_columns.difference(self.excluded_columns):
            raise InputError(
                f"Column(s) {self._format_column_names(recoding_columns)} are a one-to-one recoding of the "
                "target, so every score would be perfect. Remove them (--drop), or list them in "
                "fixed_features (--fixed) if they are known before the target is."
            )
        if len(self.excluded_columns) == len(self.names):
            raise InputError(
                f"Every column is an identifier: {self._format_column_names(self.excluded_columns)}. "
                "To select among them, pass keep_identifiers=True (--keep-identifiers)."
            )
        self.leaking_columns = tuple(
            sorted({*suspect_columns.leaking_columns, *suspect_columns.recodings} - {*self.excluded_columns})
        )
        kept_identifiers = {*suspect_columns.possible_identifiers, *self.identifiers} - {
            *self.excluded_columns
        }
        for columns, problem_description in [
            (kept_identifiers, "look like identifiers"),
            (self.leaking_columns, "give away the target"),
        ]:
            if columns:
                self.cautions.append(
                    f"Column(s) {self._format_column_names(columns)} {problem_description}. "
                    "If they are not real features, the scores are too high: remove them (--drop)."
                )

    def _drop_identifiers(self) -> Any:
        """Return `X` without identifiers, since duplicate rows may have different identifiers."""
        if not 0 < len(self.identifiers) < len(self.names):
            return self.X
        return take_columns(self.X, np.delete(np.arange(len(self.names)), self.identifiers))

    def _format_column_names(self, columns: Collection[int]) -> str:
        return format_names([self.names[index] for index in sorted(columns)])
