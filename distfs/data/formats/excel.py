"""Excel workbooks."""

import re
import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from distfs.data.formats.padding import strip_row_padding
from distfs.data.inference.column_parser import format_cell
from distfs.data.inference.header import HEAD_ROW_COUNT, HeaderLayout
from distfs.data.inference.numbers import detect_decimal_mark
from distfs.data.limits import MAX_SHEET_CELLS
from distfs.data.options import Reading
from distfs.data.raw_table import RawTable, make_unique_names, resolve_name
from distfs.data.sources import BLOCK_BYTES, check_archive_size
from distfs.errors import InputError
from distfs.selection.validation import format_names

NONEMPTY_CELL = re.compile(rb"""\br=["']([A-Z]+)(\d+)["'][^<>/]*><(?!/)""")
BLOCK_OVERLAP_BYTES = 500  # so that an XML tag that spans two blocks is matched
MIN_TABLE_ROWS = 6
MAX_TITLE_ROWS = 10
MAX_LISTED_SHEETS = 8


def read_workbook(path: Path, read_options: Reading) -> RawTable:
    if is_zipfile(path):
        check_archive_size(path)
        _check_sheet_extents(path)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            selected_names = [resolve_name(names, query, "--sheet", "sheet") for query in read_options.sheets]
            selected_names = selected_names or [_find_table_sheet(workbook, names)]
            sheet_tables = {
                name: _read_sheet(workbook.get_sheet_by_name(name, load_merged_cells=True), read_options)
                for name in selected_names
            }
    except CalamineError as error:
        raise InputError(f"The file is not a readable workbook: {error}") from error
    raw_table = _join_sheets(sheet_tables) if len(sheet_tables) > 1 else sheet_tables[selected_names[0]]
    if len(names) > 1 and not read_options.sheets:
        raw_table.notes.append(f"Only the sheet {selected_names[0]!r} is read. See --sheet.")
    return raw_table


def _check_sheet_extents(path: Path) -> None:
    """Enforce MAX_SHEET_CELLS. Calamine allocates a sheet's whole range, and aborts if that fails."""
    with ZipFile(path) as archive:
        if "xl/workbook.bin" in archive.namelist() or "content.xml" in archive.namelist():
            raise InputError("Only .xlsx, .xlsm and .xls workbooks are supported. Convert the file.")
        for member_name in (name for name in archive.namelist() if "sheet" in name.lower()):
            last_column = b"A"
            last_row = 1
            for columns, rows in _scan_cell_addresses(archive, member_name):
                last_column = max(last_column, *set(columns), key=_parse_column_letters)
                last_row = max(last_row, *map(int, set(rows)))
                if _parse_column_letters(last_column) * last_row > MAX_SHEET_CELLS:
                    raise InputError(
                        f"A sheet extends to column {last_column.decode()} and row {last_row:,}, which "
                        f"exceeds the limit of {MAX_SHEET_CELLS:,} cells. Delete any unintended cell there, "
                        "or save the table as CSV."
                    )


def _parse_column_letters(letters: bytes) -> int:
    """Return the 1-based number of the column `letters`: 27 for AA."""
    column_number = 0
    for letter in letters:
        column_number = 26 * column_number + letter - ord("A") + 1
    return column_number


def _scan_cell_addresses(archive: ZipFile, member_name: str) -> Iterator[tuple[tuple[bytes, ...], ...]]:
    """Yield the column letters and the row numbers of the non-empty cells in each block of XML."""
    with archive.open(member_name) as xml_file:
        overlap = b""
        for block in iter(partial(xml_file.read, BLOCK_BYTES), b""):
            if addresses := NONEMPTY_CELL.findall(overlap + block):
                yield tuple(zip(*addresses, strict=True))
            overlap = block[-BLOCK_OVERLAP_BYTES:]


def _find_table_sheet(workbook: CalamineWorkbook, names: list[str]) -> str:
    """Return the name of the only sheet that contains a table. Raise InputError if it is not unique.

    Sheets of notes have few rows or columns. A single column with a table's row count may be the target.
    """
    sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    sheets = {name: sheet for name, sheet in sheets.items() if sheet.height} or sheets
    candidates = {name: sheet for name, sheet in sheets.items() if sheet.height >= MIN_TABLE_ROWS} or sheets
    min_height = min((sheet.height for sheet in candidates.values() if sheet.width > 1), default=0)
    table_names = [name for name, sheet in candidates.items() if sheet.height >= min_height - MAX_TITLE_ROWS]
    if len(table_names) == 1:
        return table_names[0]
    example = " ".join(f"--sheet {shlex.quote(name)}" for name in table_names[:2])
    raise InputError(
        f"The workbook has the sheets {format_names(list(sheets), MAX_LISTED_SHEETS)}. Specify one with "
        f"--sheet, or several to join them, as when the label is on another sheet: {example}"
    )


def _read_sheet(sheet: CalamineSheet, read_options: Reading) -> RawTable:
    if not sheet.height or sheet.start is None:
        raise InputError(f"The sheet {sheet.name!r} has no rows.")
    first_row, first_column = sheet.start
    grid = np.array(sheet.to_python(skip_empty_area=False), dtype=object)[:, first_column:]
    merged_ranges = [
        (top, left - first_column, bottom, right - first_column)
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ()
        if top < len(grid)
        and 0 <= left - first_column < grid.shape[1]
        and grid[top, left - first_column] != ""
    ]
    for top, left, bottom, _ in merged_ranges:
        grid[top : bottom + 1, left] = grid[top, left]
    head_row_count = first_row + (read_options.header or 0) + HEAD_ROW_COUNT
    head_rows = [strip_row_padding([format_cell(cell) for cell in row]) for row in grid[:head_row_count]]
    layout = HeaderLayout(head_rows, read_options, "row")
    data_grid = grid[layout.data_offset :]
    text_cells = (cell for cell in data_grid[:HEAD_ROW_COUNT].flat if isinstance(cell, str))
    decimal = read_options.decimal or detect_decimal_mark(text_cells)
    data_grid[(data_grid == "") | (data_grid == " ")] = np.nan
    frame = pd.DataFrame(data_grid, columns=layout.make_column_names(grid.shape[1])).infer_objects()
    raw_table = layout.extract_table(frame, read_options, decimal)
    for top, left, _, right in merged_ranges:
        if right > left and top + 1 in raw_table.frame.index:
            raise InputError(
                f"Row {top + 1} has a cell that is merged across columns. Unmerge it, or see --footer."
            )
    return raw_table


def _join_sheets(sheet_tables: dict[str, RawTable]) -> RawTable:
    """Join `sheet_tables` by offset from the first data row. Their maximum offsets must be equal."""
    tables = list(sheet_tables.values())
    frames = [table.frame.set_axis(table.frame.index - table.frame.index.min()) for table in tables]
    if len({frame.index.max() for frame in frames}) > 1:
        row_counts = ", ".join(f"{name!r} has {len(table.frame):,}" for name, table in sheet_tables.items())
        raise InputError(f"--sheet: sheets are joined row by row, but their row counts differ: {row_counts}.")
    frames = [
        frame.drop(columns=list(table.excluded_columns)) for frame, table in zip(frames, tables, strict=True)
    ]
    joined_frame = pd.concat(frames, axis=1).sort_index()
    notes = [f"Sheet {name!r}: {note}" for name, table in sheet_tables.items() for note in table.notes]
    joined_frame.index = joined_frame.index + tables[0].frame.index.min()
    joined_frame.columns = make_unique_names(joined_frame.columns, notes)
    return RawTable(joined_frame, decimal=tables[0].decimal, notes=notes)
