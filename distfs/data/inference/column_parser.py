"""Type inference and parsing for one column of text or mixed values."""

import re
import shlex
from typing import Any, NoReturn
from unicodedata import normalize

import numpy as np
import pandas as pd

from distfs.data.inference.dates import DATE, find_date_types, parse_dates
from distfs.data.inference.numbers import (
    ALWAYS_MISSING,
    MISSING_NUMBERS,
    MISSING_WORDS,
    SPREADSHEET_ERRORS,
    parse_number,
)
from distfs.data.options import Reading
from distfs.data.raw_table import RawTable
from distfs.errors import InputError
from distfs.selection.validation import format_names

BOOLEANS = {"false": "0", "true": "1"}
TEXT_TYPES = ("text", "code")
INTEGER = re.compile(r"0|[-+]?[1-9]\d{0,14}", re.ASCII)
LEADING_ZERO = re.compile(r"0\d+")
UPPERCASE_CODE = re.compile("[A-Z]{2,5}")  # such as NA, EU and APAC
MAX_MIXED_CATEGORY_COUNT = 10  # up to this many distinct values can be categories, even if most are numbers
MIN_CATEGORY_ROWS = 3  # for a non-numeric value among numbers to be a category instead of a typo
ROWS_PER_CATEGORY_OCCURRENCE = 50  # it must also occur once per this many rows
MIN_MAJORITY_VALUE_COUNT = 3
MAX_UNIT_COUNT = 3  # accepts "12 kg" and "300 g", but not seat numbers such as "12A", or addresses
MAX_QUOTED_CHARACTERS = 40


def format_cell(value: Any, decimal: str | None = None) -> str:
    """Return `value` as normalized text. NaN is empty, and other floats use the mark `decimal`."""
    if isinstance(value, float):
        return "" if value != value else str(value).removesuffix(".0").replace(".", decimal or ".")
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return normalize("NFC", text).strip().strip("\ufeff\u200b")


def _is_binary_indicator(categories: np.ndarray) -> bool:
    """Return whether there are at most two categories, each a distinct integer or boolean."""
    if len(categories) > 2:
        return False
    return set(map(str.lower, categories)) <= BOOLEANS.keys() or all(map(INTEGER.fullmatch, categories))


class ColumnParser:
    """Parses each distinct value of a column once. All masks are over `texts`, the distinct values."""

    def __init__(self, raw_table: RawTable, name: str, read_options: Reading) -> None:
        self.raw_table = raw_table
        self.name = name
        self.column = raw_table.frame[name]
        self.missing_markers = ALWAYS_MISSING | set(read_options.missing)
        self.explicit_missing_markers = frozenset(["", *read_options.missing])
        try:
            value_codes, distinct_values = pd.factorize(self.column)
        except (TypeError, NotImplementedError) as error:
            raise InputError(
                f"Column {name!r} contains lists or records. Specify --drop {shlex.quote(name)}."
            ) from error
        texts = [format_cell(value, raw_table.decimal) for value in distinct_values.tolist()]
        texts.append("")  # an empty cell has the code -1, which indexes this element
        text_codes, self.texts = pd.factorize(np.array(texts, dtype=object))
        self.codes = text_codes[value_codes]
        self.row_counts = np.bincount(self.codes, minlength=len(self.texts))
        self.is_present = ~self._make_mask(self.missing_markers | MISSING_NUMBERS)

    def parse_values(self, column_type: str | None, coerce: bool) -> tuple[Any, str]:
        """Return the column's values and type, which is inferred if `column_type` is None.

        If `coerce`, a cell that is invalid for the type is missing instead of an error.
        """
        if isinstance(self.column.dtype, pd.CategoricalDtype) and column_type in (None, "code"):
            is_missing = self._make_mask(self.explicit_missing_markers)  # a declared "NA" is a category
            if column_type or not _is_binary_indicator(self.texts[~is_missing]):
                return self._create_text_array(is_missing), "code"
            column_type = "number"
        is_error = self._make_mask(SPREADSHEET_ERRORS)
        if is_error.any():
            self._add_note(f"{self.row_counts[is_error].sum():,} spreadsheet error(s) count as missing")
        if column_type not in TEXT_TYPES:
            if all(text.lower() in BOOLEANS for text in self.texts[self.is_present]):
                self.texts = np.array([BOOLEANS.get(text.lower(), text) for text in self.texts], dtype=object)
            self.numbers = [
                parse_number(text) if is_present else None
                for text, is_present in zip(self.texts, self.is_present, strict=True)
            ]
        column_type = column_type or self._infer_type()
        if column_type in TEXT_TYPES:
            return self._parse_text(column_type), column_type
        if column_type == "date":
            column_type = self._infer_date_type()
        if column_type == "number":
            values = self._resolve_numbers()
        else:
            values = parse_dates(list(self.texts), column_type)
        is_invalid = self.is_present & np.isnan(values)
        if is_invalid.any():
            if not coerce:
                self._raise_invalid_cells(is_invalid, column_type)
            invalid_count = self.row_counts[is_invalid].sum()
            self._add_note(f"{invalid_count:,} cell(s) that are invalid for its type count as missing")
        return np.where(self.is_present, values, np.nan)[self.codes], column_type

    def _infer_type(self) -> str:
        is_numeric = np.array([bool(number and not number.has_word_unit) for number in self.numbers])
        is_quantity = np.array([bool(number) for number in self.numbers])
        is_non_numeric = self.is_present & ~is_numeric
        value_count = np.count_nonzero(self.is_present)
        if not value_count and self.row_counts[~self._make_mask(self.missing_markers | MISSING_WORDS)].any():
            return "text"
        if not is_non_numeric.any():
            return self._infer_numeric_type()
        if self._is_majority(self.is_present & np.array([bool(DATE.fullmatch(text)) for text in self.texts])):
            return self._infer_date_type()
        is_low_cardinality = value_count <= MAX_MIXED_CATEGORY_COUNT
        min_category_rows = max(MIN_CATEGORY_ROWS, len(self.codes) // ROWS_PER_CATEGORY_OCCURRENCE)
        if is_low_cardinality and self.row_counts[is_non_numeric].min() >= min_category_rows:
            if self._is_majority(is_numeric):
                self._add_note(
                    "the type is categorical because of non-numeric values "
                    f"such as {self.texts[is_non_numeric][0]!r}"
                )
        elif self._is_majority(is_numeric) or (
            not is_low_cardinality
            and self._is_majority(is_quantity)
            and self._count_units() <= MAX_UNIT_COUNT
        ):
            return "number"
        has_only_codes = all(map(UPPERCASE_CODE.fullmatch, self.texts[self.is_present]))
        if "NA" in self.texts and has_only_codes and not {"YES", "NO"} & set(self.texts):
            self._add_note(f"'NA' is a category. If it means missing, specify {self._format_option('text')}")
            return "code"
        return "text"

    def _infer_numeric_type(self) -> str:
        """Return "code" if leading zeros distinguish two values, such as 01 and 1, and otherwise "number"."""
        texts = self.texts[self.is_present]
        if padded_text := next(filter(LEADING_ZERO.fullmatch, texts), None):
            if len({text.lstrip("0") for text in texts}) < len(texts):
                option = self._format_option("number")
                self._add_note(f"leading zeros are significant, so its values are categories; see {option}")
                return "code"
            option = self._format_option("code")
            self._add_note(f"{padded_text!r} is read as a number. For categories, specify {option}")
        return "number"

    def _is_majority(self, mask: np.ndarray) -> bool:
        """Return whether `mask` selects at least 50% of non-missing cells, or over 50% of their values."""
        is_cell_majority = 2 * self.row_counts[mask].sum() >= self.row_counts[self.is_present].sum()
        is_value_majority = mask.sum() >= MIN_MAJORITY_VALUE_COUNT and 2 * mask.sum() > self.is_present.sum()
        return bool(is_cell_majority or is_value_majority)

    def _count_units(self) -> int:
        return len({number.unit for number in self.numbers if number})

    def _resolve_numbers(self) -> np.ndarray:
        """Return the value of each text under the column's decimal mark, or NaN if its unit differs."""
        decimal_mark = self._infer_decimal_mark()
        unit_counts = pd.Series(
            [number.unit for number in self.numbers if number], dtype=object
        ).value_counts()
        unit = unit_counts.index[0] if len(unit_counts) else ""
        if unit == "%":
            self._add_note("percentages are read as fractions")
        elif unit:
            self._add_note(f"the unit {unit!r} is removed")
        values = np.full(len(self.numbers), np.nan)
        for index, number in enumerate(self.numbers):
            if number and (number.unit == unit or not any(number.values.values())):  # 0 is valid in any unit
                values[index] = number.values.get(decimal_mark, np.nan)
        return values

    def _infer_decimal_mark(self) -> str:
        """Return the decimal mark that parses the most `texts`. Raise InputError if it is ambiguous."""
        valid_counts = {
            mark: sum(mark in number.values for number in self.numbers if number) for mark in ".,"
        }
        if valid_counts["."] == valid_counts[","] and not self.raw_table.decimal:
            has_multiple_parses = [
                bool(number and len(set(number.values.values())) > 1) for number in self.numbers
            ]
            is_ambiguous = np.array(has_multiple_parses) & np.array(["," in text for text in self.texts])
            if is_ambiguous.any():
                raise InputError(
                    f"In column {self.name!r}, {self._describe_first_cell(is_ambiguous)}, whose comma may "
                    "separate decimals or thousands. Specify --decimal , or --decimal ."
                )
        return max(".,", key=lambda mark: (valid_counts[mark], mark == self.raw_table.decimal))

    def _infer_date_type(self) -> str:
        date_types = find_date_types([text for text in self.texts if DATE.fullmatch(text)])
        if len(date_types) > 1:
            raise InputError(
                f"In column {self.name!r}, {self._describe_first_cell(self.is_present)}, and the order of "
                f"day and month is ambiguous. Specify {self._format_option('day-first')} or "
                f"{self._format_option('month-first')}."
            )
        return date_types[0]

    def _parse_text(self, column_type: str) -> Any:
        is_missing = self._make_mask(self.missing_markers | SPREADSHEET_ERRORS)
        if column_type != "code":
            is_missing_word = self._make_mask(MISSING_WORDS) & ~is_missing
            if is_missing_word.any():
                self._add_note(
                    f"{format_names(list(self.texts[is_missing_word]))} counts as missing. "
                    f"If it is a category, specify {self._format_option('code')}"
                )
            is_missing |= is_missing_word
        return self._create_text_array(is_missing)

    def _create_text_array(self, is_missing: np.ndarray) -> Any:
        return pd.Series(np.where(is_missing, np.nan, self.texts)).infer_objects().array.take(self.codes)

    def _raise_invalid_cells(self, is_invalid: np.ndarray, column_type: str) -> NoReturn:
        type_noun = "numbers" if column_type == "number" else "dates"
        remaining_count = self.row_counts[is_invalid].sum() - 1
        first_cell = self._describe_first_cell(is_invalid)
        suffix = f" (and {remaining_count:,} more are invalid)" if remaining_count else ""
        raise InputError(
            f"Column {self.name!r} contains {type_noun}, but {first_cell}{suffix}. "
            f"Correct it, or use {self._format_option(column_type)} to count it as missing, "
            "or =text for categories."
        )

    def _make_mask(self, markers: frozenset[str]) -> np.ndarray:
        return np.fromiter((text in markers for text in self.texts), bool, len(self.texts))

    def _describe_first_cell(self, mask: np.ndarray) -> str:
        row_index = int(np.argmax(mask[self.codes]))
        text = self.texts[self.codes[row_index]][:MAX_QUOTED_CHARACTERS]
        return f"{self.raw_table.row_noun} {self.column.index[row_index]} has {text!r}"

    def _format_option(self, column_type: str) -> str:
        return f"--type {shlex.quote(self.name)}={column_type}"

    def _add_note(self, text: str) -> None:
        self.raw_table.notes.append(f"In column {self.name!r}, {text}.")
