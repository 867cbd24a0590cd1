"""The options that determine how a file is read."""

import codecs
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import fields

from distfs.data.formats import FORMATS
from distfs.data.options import COLUMN_TYPES, WHITESPACE, Reading

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "comma": ",", "semicolon": ";"}


def parse_separator(text: str) -> str:
    separator = SEPARATOR_NAMES.get(text, text)
    if len(separator) == 1 and separator.isascii() and separator not in '"\r\n':
        return separator
    raise ArgumentTypeError(f"expected one ASCII character, tab or space, not {text!r}")


def parse_encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError as error:
        raise ArgumentTypeError(f"expected an encoding such as cp1252 or utf-16, not {text!r}") from error
    return "utf-8-sig" if codecs.lookup(text).name == "utf-8" else text


def parse_row_count(text: str) -> int:
    if text == "none":
        return 0
    if text.isdecimal():
        return int(text)
    raise ArgumentTypeError(f"expected a non-negative integer or none, not {text!r}")


def parse_type_override(text: str) -> tuple[str, str]:
    name, _, column_type = text.rpartition("=")
    if name and column_type in COLUMN_TYPES:
        return name, column_type
    raise ArgumentTypeError(f"expected COL={'|'.join(COLUMN_TYPES)}, not {text!r}")


def add_reading_options(
    parser: ArgumentParser, description: str = "These options apply to both DATA and --test."
) -> None:
    add_argument = parser.add_argument_group("reading", description).add_argument
    add_argument(
        "--format", choices=list(FORMATS), help="the file format (default: detected from the content)"
    )
    add_argument(
        "--encoding",
        metavar="NAME",
        type=parse_encoding,
        help="the text encoding, such as cp1252 (default: UTF-8 or UTF-16)",
    )
    add_argument(
        "--separator",
        metavar="CHAR|tab|space",
        type=parse_separator,
        help="the character between cells (default: detected)",
    )
    add_argument("--decimal", metavar=".|,", choices=[".", ","], help="the decimal mark (default: detected)")
    add_argument(
        "--sheet",
        metavar="NAME",
        dest="sheets",
        action="append",
        help="the worksheet; repeat to join sheets row by row (default: the only one with a table)",
    )
    add_argument(
        "--header",
        metavar="LINE|none",
        type=parse_row_count,
        help="the line with the column names, from 1 (default: detected)",
    )
    add_argument(
        "--skip-rows",
        metavar="N",
        type=parse_row_count,
        help="skip N rows below the header (default: a row of units is an error)",
    )
    add_argument(
        "--footer",
        metavar="N",
        type=parse_row_count,
        help="skip N rows at the end (default: footnotes are skipped, and totals are an error)",
    )
    add_argument(
        "--pad-rows",
        action="store_true",
        help="pad short rows with missing cells (default: a short row is an error)",
    )
    add_argument(
        "--missing",
        metavar="VALUE",
        action="append",
        help="an additional marker of a missing cell, such as -999; repeatable (default: none)",
    )
    add_argument(
        "--type",
        metavar="COL=TYPE",
        dest="types",
        type=parse_type_override,
        action="append",
        help=f"set a column's type: {', '.join(COLUMN_TYPES)}; repeatable (default: inferred)",
    )


def make_reading(options: Namespace) -> Reading:
    """Return the reading options in `options`, with defaults for those that are unset."""
    values = {field.name: getattr(options, field.name, None) for field in fields(Reading)}
    values["types"] = dict(values["types"] or ())
    return Reading(**{name: value for name, value in values.items() if value is not None})
