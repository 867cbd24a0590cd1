"""The file formats.

To add a format, write one module in this package with a function `(path, read_options) -> RawTable`
that calls `check_shape`, and add one entry to `FORMATS`. Detection, `--format`, URLs and compression then
work for it.

`distfs --help` imports this module, so readers are referenced by name and imported on first use.
"""

import re
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

lazy from distfs.data.options import Reading
lazy from distfs.data.raw_table import RawTable

SIGNATURE_BYTES = 2**20  # the prefix of a file that signatures are matched against
MAX_TOKEN_BYTES = 100


class FileFormat(NamedTuple):
    reader: str  # "module:function", relative to this package
    signature: bytes | None = None  # a regular expression that matches the start of such a file


# The first matching signature is used, so .npz archives precede other zip archives. The fallback is "text".
FORMATS = {
    "text": FileFormat("delimited:read_delimited"),
    "parquet": FileFormat("parquet:read_parquet", rb"PAR1"),
    "numpy": FileFormat("matrices:read_numpy", rb"\x93NUMPY|PK\x03\x04.{26}[^\0]{1,200}?\.npy"),
    "excel": FileFormat("excel:read_workbook", rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "matlab": FileFormat("matrices:read_matlab", rb"MATLAB \d\.\d MAT-file"),
    "arff": FileFormat("arff:read_arff", rb"(?i)(\xef\xbb\xbf)?(\s|%[^\n]*\n)*+@relation\s"),
    "libsvm": FileFormat(
        "matrices:read_libsvm",
        rb"(\s|#[^\n]*\n|[-+.\d]+( +qid:\d+)? *\r?\n)*+[-+.,\deE]+([ \t]+qid:\d+)?"
        rb"([ \t]+\d+:[-+.\deE]+)++[ \t]*([\r\n#]|\Z)",
    ),
}


def detect_format(path: Path) -> str:
    """Return the format of `path` by its content, since extensions such as .data and .xls are unreliable."""
    if path.is_dir():
        return "parquet"
    with path.open("rb") as file:
        prefix = file.read(SIGNATURE_BYTES)
    if len(prefix) == SIGNATURE_BYTES and b" " in prefix[-MAX_TOKEN_BYTES:]:
        prefix = prefix.rpartition(b" ")[0]  # the last token may be truncated
    for name, file_format in FORMATS.items():
        if file_format.signature and re.match(file_format.signature, prefix, re.DOTALL):
            return name
    return "text"


def read_file(path: Path, format_name: str, read_options: Reading) -> RawTable:
    """Read the local file `path` with the reader of `format_name`."""
    reader = resolve_name(f"{__name__}.{FORMATS[format_name].reader}")
    return reader(path, read_options)
