"""The options for reading a table."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

COLUMN_TYPES = ("number", "text", "code", "date", "day-first", "month-first")
WHITESPACE = " "  # as a separator: any sequence of spaces and tabs
MAX_BOM_BYTES = 4


@dataclass(frozen=True)
class Reading:
    """Options for reading a table. An option that is None is inferred from the file.

    The fields survive a round trip through JSON. A result stores them as ``result["reading"]["options"]``.

    Parameters
    ----------
    format : {"text", "parquet", "numpy", "excel", "matlab", "arff", "libsvm"}, optional
        The file format.
    encoding : str, optional
        The text encoding. The default is UTF-8, or the encoding that a byte-order mark indicates.
    separator : str, optional
        The character between cells. A space means any sequence of spaces and tabs.
    decimal : {".", ","}, optional
        The decimal mark.
    sheets : sequence of str, default=()
        The worksheets to join row by row, by name or 1-based position. The default is the only one that
        contains a table.
    header : int, optional
        The 1-based line number of the header, or 0 if there is no header.
    skip_rows : int, optional
        The number of rows to skip below the header.
    footer : int, optional
        The number of non-empty rows to skip at the end.
    pad_rows : bool, default=False
        Whether to pad a short row with missing cells instead of raising an error.
    missing : sequence of str, default=()
        Additional values that mark a missing cell.
    types : mapping of str to str, default={}
        Type overrides by column name or 1-based position: "number", "text", "code", "date", "day-first" or
        "month-first". Cells that are invalid for the type become missing.
    columns : mapping of str to str, default={}
        The columns of a previously read table, with their types. If set, only these columns are read, and
        an invalid cell is an error.

    Examples
    --------
    >>> from distfs.data.frames import read_frame
    >>> from distfs.data.options import Reading
    >>> frame = read_frame("sklearn:iris", Reading(types={"target": "code"}))
    >>> frame["target"].unique().tolist()
    ['0', '1', '2']
    """

    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheets: Sequence[str] = ()
    header: int | None = None
    skip_rows: int | None = None
    footer: int | None = None
    pad_rows: bool = False
    missing: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)


def resolve_encoding(path: Path, read_options: Reading) -> str:
    """Return `read_options.encoding`, or else the Unicode encoding that the start of `path` indicates."""
    with path.open("rb") as file:
        return read_options.encoding or json.detect_encoding(file.read(MAX_BOM_BYTES))
