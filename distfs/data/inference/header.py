"""Location of the data rows in a file or sheet: below any titles and header, and above any footer."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from distfs.data.formats.padding import strip_frame_padding
from distfs.data.inference.footer import count_footnotes, count_total_rows
from distfs.data.inference.numbers import MISSING_NUMBERS, PLAIN_NUMBER, is_number
from distfs.data.options import Reading
from distfs.data.raw_table import RawTable, make_default_name, make_unique_names
from distfs.errors import InputError

HEAD_ROW_COUNT = 200  # the leading rows from which the layout is inferred
TYPE_SAMPLE_SIZE = 7  # cells per column
MIN_ROWS_PER_CATEGORY = 3
MIN_MONOTONIC_NAME_COUNT = 12
MIN_CONSECUTIVE_NAME_COUNT = 3
MIN_YEAR = 1800  # exclusive

type Row = Sequence[str]


class HeaderLayout:
    """The header and the offset of the data, inferred from a table's leading rows of stripped cells."""

    def __init__(self, head_rows: Sequence[Row], read_options: Reading, row_noun: str) -> None:
        self.row_noun = row_noun
        self.notes: list[str] = []
        self._rows = {row_number: row for row_number, row in enumerate(head_rows, 1) if any(row)}
        if not self._rows:
            raise InputError("The table has no rows.")
        rows = list(self._rows.values())
        self._sample_rows = rows[max(1, len(rows) // 4) :] or rows  # the first 25% may be titles
        self.numeric_indices = [
            index
            for index in range(max(map(len, self._sample_rows)))
            if _is_mostly_numeric(self._get_column_sample(index)[-TYPE_SAMPLE_SIZE:])
        ]
        if read_options.header and read_options.header not in self._rows:
            raise InputError(
                f"--header: {row_noun} {read_options.header} is empty, or beyond the end of the table."
            )
        first_row_number = read_options.header or self._skip_titles()
        has_header = (
            self._is_header(first_row_number) if read_options.header is None else read_options.header > 0
        )
        self.header: Row = self._rows[first_row_number] if has_header else ()
        self.data_offset = first_row_number if has_header else first_row_number - 1  # rows above the data
        self.data_offset += read_options.skip_rows or 0
        if read_options.header is None and not has_header:
            self.notes.append("There is no header, so columns are named by position. See --header.")
        if has_header and read_options.skip_rows is None:
            self._check_single_header(first_row_number)

    def _get_column_sample(self, index: int) -> list[str]:
        return [
            row[index] for row in self._sample_rows if index < len(row) and row[index] not in MISSING_NUMBERS
        ]

    def _skip_titles(self) -> int:
        """Return the number of the first row that is neither a title nor a comment."""
        median_cell_count = int(np.median([sum(map(bool, row)) for row in self._sample_rows]))
        for row_number, row in self._rows.items():
            cells = [cell for cell in row if cell]
            is_title = 2 * len(cells) <= median_cell_count and not is_number(cells[0])
            is_comment = cells[0].startswith("#") and len(row) != len(self._sample_rows[-1])
            if not (is_title or is_comment):
                if row_number != min(self._rows):
                    self.notes.append(
                        f"The text above {self.row_noun} {row_number} is skipped. See --header."
                    )
                return row_number
        return min(self._rows)

    def _get_numeric_column_cells(self, row: Row) -> list[str]:
        """Return the non-missing cells of `row` in numeric columns. "-" is kept, since it can be a unit."""
        missing_markers = MISSING_NUMBERS - {"-"}
        cells = (row[index] for index in self.numeric_indices if index < len(row))
        return [cell for cell in cells if cell not in missing_markers]

    def _is_header(self, row_number: int) -> bool:
        """Return whether row `row_number` contains names. Raise InputError if that is ambiguous."""
        row = self._rows[row_number]
        cells = [cell for cell in self._get_numeric_column_cells(row) if cell != "-"]
        non_numeric_count = sum(not is_number(cell) for cell in cells)
        if 2 * non_numeric_count > len(cells):
            return True
        last_row_cells = self._get_numeric_column_cells(self._sample_rows[-1])
        if _is_name_sequence(cells) and not _is_name_sequence(last_row_cells):
            return True
        numeric_indices = set(self.numeric_indices)
        is_category = []  # for each categorical column, whether the row's cell recurs in it
        for index, cell in enumerate(row):
            column = [] if index in numeric_indices else self._get_column_sample(index)
            if column and len(column) >= MIN_ROWS_PER_CATEGORY * len(set(column)):
                is_category.append(cell in column)
        if not cells:
            return 2 * sum(is_category) <= len(is_category)
        if non_numeric_count or (is_category and not any(is_category)):
            raise InputError(
                f"Is {self.row_noun} {row_number} a header? Specify --header {row_number} or --header none."
            )
        return False

    def _check_single_header(self, header_row_number: int) -> None:
        """Raise InputError if the row after the header has only text in the numeric columns."""
        next_row_number = next(
            (row_number for row_number in self._rows if row_number > header_row_number), None
        )
        if next_row_number is None:
            return
        cells = self._get_numeric_column_cells(self._rows[next_row_number])
        if len(cells) > 1 and not any(map(is_number, cells)):
            raise InputError(
                f"{self.row_noun.title()} {next_row_number} has no numbers, unlike those below. If it "
                f"contains names, specify --header {next_row_number}; if units, "
                f"--skip-rows {next_row_number - header_row_number}; if data, --skip-rows 0."
            )

    def make_column_names(self, width: int) -> list[str]:
        """Return `width` unique names, without the header's comment prefix."""
        header = [*self.header, *[""] * (width - len(self.header))]
        return make_unique_names([re.sub(r"^# +(?=\S)", "", header[0]), *header[1:]], self.notes)

    def extract_table(self, frame: pd.DataFrame, read_options: Reading, decimal: str | None) -> RawTable:
        """Return `frame` without padding, empty rows and footer. It must start at row `data_offset`."""
        frame.index = pd.RangeIndex(self.data_offset + 1, self.data_offset + 1 + len(frame))
        strip_frame_padding(frame)
        is_present = frame.notna().to_numpy()
        row_indices = np.flatnonzero(is_present.any(axis=1))
        footer_count = read_options.footer
        if footer_count is None:
            footer_count = self._infer_footer_count(frame, is_present, row_indices)
        row_indices = row_indices[: max(0, len(row_indices) - footer_count)]
        if len(row_indices) < len(frame):
            frame = frame.iloc[row_indices]
            is_present = is_present[row_indices]
        raw_table = RawTable(frame, self.row_noun, decimal=decimal, notes=self.notes)
        self._exclude_unnamed_columns(raw_table, is_present.sum(axis=0))
        return raw_table

    def _infer_footer_count(
        self, frame: pd.DataFrame, is_present: np.ndarray, row_indices: np.ndarray
    ) -> int:
        """Return the number of footnote rows. Raise InputError if totals precede them."""
        footnote_count = count_footnotes(frame, is_present, row_indices)
        if footnote_count:
            row_number = frame.index[row_indices[-footnote_count]]
            self.notes.append(f"The text from {self.row_noun} {row_number} on is skipped. See --footer.")
        data_indices = row_indices[: len(row_indices) - footnote_count]
        if total_row_count := count_total_rows(frame, data_indices):
            row_number = frame.index[data_indices[-total_row_count]]
            raise InputError(
                f"{self.row_noun.title()} {row_number} appears to contain totals. To skip it, specify "
                f"--footer {total_row_count + footnote_count}; to keep it, --footer {footnote_count}."
            )
        return footnote_count

    def _exclude_unnamed_columns(self, raw_table: RawTable, cell_counts: np.ndarray) -> None:
        """Drop the unnamed columns that are empty, and exclude those that are sparse or row labels."""
        frame = raw_table.frame
        empty_names = []
        for index, name in enumerate(frame.columns):
            is_unnamed = name == make_default_name(index) and name not in self.header[index : index + 1]
            is_row_label = (is_unnamed and self.header and index == 0) or name.startswith("Unnamed: 0")
            is_droppable = self.header or not cell_counts[index:].any()
            if is_unnamed and is_droppable and not cell_counts[index]:
                empty_names.append(name)
            elif is_unnamed and self.header and 2 * cell_counts[index] < len(frame):
                raw_table.excluded_columns[name] = "no name and few cells"
            elif is_row_label and (frame[name].dtype.kind != "f" or (frame[name] % 1 == 0).all()):
                raw_table.excluded_columns[name] = "no name, like the row labels that pandas and R write"
        if empty_names:
            raw_table.frame = frame.drop(columns=empty_names)


def _is_mostly_numeric(cells: Row) -> bool:
    return 2 * sum(map(is_number, cells)) > len(cells)


def _is_name_sequence(cells: Row) -> bool:
    """Return whether `cells` are numeric column names, such as 0, 1, 2, or years, or wavelengths."""
    numbers = [float(cell) for cell in cells if PLAIN_NUMBER.fullmatch(cell)]
    differences = [next_number - number for number, next_number in pairwise(numbers)]
    if len(numbers) >= MIN_MONOTONIC_NAME_COUNT:
        return min(differences) > 0 or max(differences) < 0
    is_consecutive = len(numbers) >= MIN_CONSECUTIVE_NAME_COUNT and set(differences) == {1}
    return is_consecutive and (numbers[0] == 0 or numbers[0] > MIN_YEAR)
