"""Reading a data frame from any source."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pandas as pd

from distfs.data.formats import detect_format, read_file
from distfs.data.inference.column_types import parse_columns, resolve_type_overrides
from distfs.data.options import Reading
from distfs.data.raw_table import RawTable, match_name
from distfs.data.sources import open_local_path, redact_credentials
from distfs.errors import InputError
from distfs.selection.validation import format_names
lazy from distfs.data.formats.datasets import read_named_dataset

DATASET_PREFIXES = ("sklearn:", "openml:")


def read_frame(source: str, read_options: Reading) -> pd.DataFrame:
    """Read a table, with each column converted to numbers or text.

    Parameters
    ----------
    source : str
        A path, an fsspec URL, ``sklearn:NAME`` or ``openml:ID``.
    read_options : Reading
        If ``read_options.columns`` is set, only those columns are read, with those types.

    Returns
    -------
    pandas.DataFrame
        The table, indexed by line or row number from 1, with NaN for missing cells.

    Raises
    ------
    InputError
        If `source` is unreadable or ambiguous. The message names the option that resolves an ambiguity.

    Examples
    --------
    >>> from distfs.data.frames import read_frame
    >>> from distfs.data.options import Reading
    >>> read_frame("sklearn:iris", Reading()).shape
    (150, 5)
    >>> read_frame("sklearn:iris", Reading(columns={"target": "number"})).shape
    (150, 1)
    """
    return parse_table(read_raw_table(source, read_options), read_options)


def parse_table(raw_table: RawTable, read_options: Reading) -> pd.DataFrame:
    """Return the columns in `read_options.columns`, or else all data columns, as numbers or text."""
    if read_options.columns:
        matches = match_names(raw_table.frame.columns, list(read_options.columns))
        raw_table.frame = raw_table.frame.rename(columns={match: name for name, match in matches.items()})
        names = list(matches)
    else:
        names = [name for name in raw_table.frame.columns if name not in raw_table.excluded_columns]
    type_overrides = resolve_type_overrides(raw_table.frame.columns, read_options)
    frame, _ = parse_columns(raw_table, names, type_overrides, read_options)
    return frame


def match_names(names: Sequence[str], required_names: Sequence[str]) -> dict[str, str]:
    """Map each of `required_names` to its match in `names`. Raise InputError if any has none."""
    matches = {name: match for name in required_names if (match := match_name(names, name)) is not None}
    if missing_names := [name for name in required_names if name not in matches]:
        raise InputError(f"The table lacks the column(s) {format_names(missing_names)}.")
    return matches


def read_raw_table(source: str, read_options: Reading) -> RawTable:
    """Read all rows of `source`, without parsing its text cells."""
    with translate_read_errors(source, read_options):
        if source.startswith(DATASET_PREFIXES):
            raw_table = read_named_dataset(source)
        else:
            with open_local_path(source) as path:
                raw_table = read_file(path, read_options.format or detect_format(path), read_options)
    if raw_table.frame.empty:
        raise InputError(f"{redact_credentials(source)!r} has no rows.")
    return raw_table


@contextmanager
def translate_read_errors(source: str, read_options: Reading) -> Iterator[None]:
    """Convert any exception to an InputError that names `source`."""
    quoted_source = repr(redact_credentials(source))
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"There is no file {quoted_source}.") from error
    except UnicodeError as error:
        raise InputError(
            f"{quoted_source} is not {read_options.encoding or 'Unicode'} text. Specify --encoding, such as "
            "cp1252 (Excel's Western European CSV), or --format."
        ) from error
    except Exception as error:  # each reader, codec and file system defines different exception types
        reason = redact_credentials(str(error)) or type(error).__name__
        raise InputError(f"Cannot read {quoted_source}: {reason}") from error
