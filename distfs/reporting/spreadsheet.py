"""CSV output whose text a spreadsheet does not evaluate as a formula."""

import csv
import re
from collections.abc import Iterable
from io import StringIO
from typing import Any

FORMULA_STARTS = ("=", "+", "-", "@")
# Has no operator, function name or cell reference, so a spreadsheet cannot evaluate it as a formula.
SIGNED_NUMBER = re.compile(r"[-+][$£¥€]?[.,]?\d(?:[\d.,]|[ '\xa0\u202f]\d{3}\b)*+(?:[eE][-+]?\d+)? ?[%$£¥€]?")


def format_csv(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    """Return `rows` as CSV with formulas escaped. Numbers are unquoted, and None is an empty cell."""
    text = StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(escape_formulas, row) for row in [header, *rows])
    return text.getvalue()


def escape_formulas(cell: Any) -> Any:
    """Return `cell`, prefixed with an apostrophe if it is text that a spreadsheet would evaluate."""
    if not isinstance(cell, str) or SIGNED_NUMBER.fullmatch(cell.strip()):
        return cell
    return f"'{cell}" if cell.lstrip().startswith(FORMULA_STARTS) else cell
