"""ARFF files, dense and sparse."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import arff
import pandas as pd

from distfs.data.limits import check_shape
from distfs.data.options import Reading, resolve_encoding
from distfs.data.raw_table import RawTable, make_raw_table
from distfs.errors import InputError

# liac-arff supports neither dates nor tabs after a keyword, and it rounds the values of integer attributes.
DECLARATION_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        (r"^\s*(@\w+)\s+", r"\1 "),
        (r"""\sdate(\s+("[^"]*"|'[^']*'|[-\w:/.]*[-:/.][-\w:/.]*))?\s*$""", " string"),
        (r"\s(integer|real|numeric)\s*(\[[^]]*\])?\s*$", " real"),
    ]
]
MEKA_LABEL_COUNT = re.compile(r"(?<!\S)-C +-?(\d+)")  # follows a colon in the relation's name
MAX_MEKA_OPTION_CHARACTERS = 20
MAX_ERROR_CHARACTERS = 200


def read_arff(path: Path, read_options: Reading) -> RawTable:
    with path.open(encoding=resolve_encoding(path, read_options)) as file:
        first_characters = [line.lstrip()[:1] for line in file]
        row_count = len(first_characters) - sum(map(first_characters.count, ("@", "%", "")))
        attribute_count = first_characters.count("@") - 2  # without @relation and @data
        check_shape(row_count, attribute_count)
        file.seek(0)
        try:
            content = arff.load(_rewrite_declarations(file))
        except arff.ArffException as error:
            raise InputError(_format_parse_error(error)) from error
    attributes = content["attributes"]
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in attributes])
    nominal_dtypes = {name: "category" for name, declaration in attributes if isinstance(declaration, list)}
    raw_table = make_raw_table(frame.astype(nominal_dtypes))
    raw_table.numeric_task = "regression"
    raw_table.label_column = next((name for name in raw_table.frame.columns if name.lower() == "class"), None)
    meka_options = content["relation"].partition(":")[2][:MAX_MEKA_OPTION_CHARACTERS]
    if match := MEKA_LABEL_COUNT.search(meka_options):
        raw_table.label_count = int(match[1])
    return raw_table


def _rewrite_declarations(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        if line.lstrip().startswith("@"):
            for pattern, replacement in DECLARATION_REWRITES:
                line = pattern.sub(replacement, line)
        yield line


def _format_parse_error(error: arff.ArffException) -> str:
    try:
        return str(error)[:MAX_ERROR_CHARACTERS]
    except TypeError, ValueError:  # the message is a format string, which a % in the data invalidates
        return f"Line {error.line} does not match the attribute declarations."
