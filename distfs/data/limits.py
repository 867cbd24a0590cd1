"""Size limits of input tables, checked before memory is allocated."""

from distfs.errors import InputError

MAX_FILE_BYTES = 2**33  # after decompression
MAX_COMPRESSION_RATIO = 500
RATIO_CHECK_THRESHOLD_BYTES = 2**28  # smaller files may have any compression ratio
MAX_LINE_CHARACTERS = 2**25
MAX_ROWS = 50_000_000
MAX_COLUMNS = 500_000
MAX_CELLS = 500_000_000
MAX_SHEET_CELLS = 50_000_000  # from A1 to the farthest non-empty cell


def check_shape(row_count: int, column_count: int) -> None:
    """Raise InputError if a table of this shape exceeds a limit."""
    for count, limit, unit in [
        (column_count, MAX_COLUMNS, "columns"),
        (row_count, MAX_ROWS, "rows"),
        (row_count * column_count, MAX_CELLS, "cells, including zeros"),
    ]:
        if count > limit:
            raise InputError(f"The table has at least {count:,} {unit}, and the limit is {limit:,}.")


def check_file_size(byte_count: int, compressed_byte_count: int | None = None) -> None:
    """Raise InputError if `byte_count`, or its ratio to `compressed_byte_count`, exceeds a limit."""
    if byte_count > MAX_FILE_BYTES:
        raise InputError(f"The file exceeds the limit of {MAX_FILE_BYTES / 2**30:g} GiB.")
    if not compressed_byte_count:
        return
    if byte_count > max(RATIO_CHECK_THRESHOLD_BYTES, MAX_COMPRESSION_RATIO * compressed_byte_count):
        raise InputError(
            f"The file decompresses to more than the limit of {MAX_COMPRESSION_RATIO} times its size. "
            "Decompress it first."
        )
