"""Writing a table one partition at a time, with atomic replacement of the output file."""

import os
import posixpath
import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO
from uuid import uuid4

import fsspec
import pyarrow as pa
from fsspec.compression import compr
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression
from pyarrow import csv, parquet

from distfs.data.sources import redact_credentials
from distfs.errors import InputError
from distfs.reporting.spreadsheet import escape_formulas

UNSUPPORTED_SUFFIXES = (
    ".xlsx",
    ".xlsm",
    ".xls",
    ".tsv",
    ".json",
    ".arff",
    ".mat",
    ".npy",
    ".npz",
    ".feather",
)


def is_within(target: str, source: str) -> bool:
    """Return whether `target` is `source`, the archive that contains it, or a path inside it.

    Each is a path or an fsspec URL, and `target` need not exist. Local paths are compared by inode, so
    symbolic links and hard links count, including those inside `source`.
    """
    try:
        target_filesystem, target_path = fsspec.url_to_fs(target.split("::")[-1])
        source_filesystem, source_path = fsspec.url_to_fs(source.split("::")[-1])
    except ImportError, ValueError:  # reading or writing reports the invalid URL
        return False
    if isinstance(target_filesystem, LocalFileSystem) and isinstance(source_filesystem, LocalFileSystem):
        return _is_local_subpath(Path(target_path), Path(source_path))
    return target_filesystem.protocol == source_filesystem.protocol and PurePosixPath(
        posixpath.normpath(target_path)
    ).is_relative_to(posixpath.normpath(source_path))


def _is_local_subpath(target: Path, source: Path) -> bool:
    resolved_path = target.resolve()
    # If `target` is a symbolic link, check both its location and its destination.
    location = target.parent.resolve() / target.name if os.path.islink(target) else resolved_path
    target_inodes = {*map(_get_inode, [target, *resolved_path.parents, *location.parents])} - {None}
    source_paths = chain([source], source.rglob("*") if os.path.isdir(source) else ())
    return any(_get_inode(path) in target_inodes for path in source_paths)


def _get_inode(path: Path) -> tuple[int, int] | None:
    """Return the device and inode numbers of `path`, following links, or None if it is inaccessible."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def write_partitions(partitions: Iterator[pa.Table], output_url: str | None) -> int:
    """Write Parquet or CSV according to the suffix of `output_url`, and return the row count.

    If `output_url` is None, write CSV to standard output.
    """
    if output_url is None:
        return _write_stream(partitions, sys.stdout.buffer, is_parquet=False)
    lowercase_url = output_url.lower()
    prefix = f"Cannot write {redact_credentials(output_url)!r}"
    if lowercase_url.endswith(UNSUPPORTED_SUFFIXES):
        raise InputError(f"{prefix}: specify a .csv or a .parquet file.")
    try:
        open_compressor = compr[infer_compression(lowercase_url)]
        with (
            stage_output(output_url) as temporary_path,
            temporary_path.open("wb") as file,
            open_compressor(file, mode="w") as stream,
        ):
            return _write_stream(partitions, stream, is_parquet=lowercase_url.endswith((".parquet", ".pq")))
    except (OSError, ImportError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or redact_credentials(str(error))
        raise InputError(f"{prefix}: {reason}.") from error


def stage_output(target: str) -> AbstractContextManager[Path]:
    """Return a context that yields a temporary path, and moves that file to `target` only on success."""
    filesystem, path = fsspec.url_to_fs(target)
    if not isinstance(filesystem, LocalFileSystem):
        return _stage_remote_output(filesystem, path)
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe, or /dev/null
        return nullcontext(Path(path))
    return _stage_local_output(Path(path).resolve())


@contextmanager
def _stage_local_output(path: Path) -> Iterator[Path]:
    with TemporaryDirectory(prefix=".distfs-", dir=path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        yield temporary_path
        if path.exists():
            with suppress(OSError):  # the mode's group bits apply to this group
                shutil.chown(temporary_path, group=path.stat().st_gid)
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)


@contextmanager
def _stage_remote_output(filesystem: fsspec.AbstractFileSystem, path: str) -> Iterator[Path]:
    bucket, separator, _ = path.lstrip("/").partition("/")
    with suppress(PermissionError):  # credentials may cover only a prefix of the bucket
        if separator and not filesystem.exists(path[: path.index(bucket)] + bucket):
            raise FileNotFoundError(f"the bucket {bucket!r} does not exist")  # put_file would create it
    with TemporaryDirectory(prefix="distfs-") as temporary_directory:
        temporary_path = Path(temporary_directory, posixpath.basename(path))
        yield temporary_path
        # Not every store uploads atomically, so an existing file is replaced only after a complete upload.
        upload_path = f"{path}.{uuid4().hex}.tmp" if filesystem.exists(path) else path
        try:
            filesystem.put_file(str(temporary_path), upload_path)
            if upload_path != path:
                filesystem.mv(upload_path, path)
        except BaseException:
            with suppress(OSError):
                filesystem.rm_file(upload_path)
            raise


def _write_stream(partitions: Iterator[pa.Table], stream: IO[bytes], is_parquet: bool) -> int:
    if not is_parquet:
        partitions = map(_escape_table_formulas, partitions)
    writer_class = parquet.ParquetWriter if is_parquet else csv.CSVWriter
    first_partition = next(partitions)
    row_count = 0
    with writer_class(stream, first_partition.schema) as writer:
        for partition in chain([first_partition], partitions):
            writer.write_table(partition.cast(first_partition.schema))
            row_count += len(partition)
    return row_count


def _escape_table_formulas(table: pa.Table) -> pa.Table:
    columns = [_escape_column_formulas(column) for column in table.columns]
    return pa.table(columns, names=[escape_formulas(name) for name in table.column_names])


def _escape_column_formulas(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    outer_type_name = str(column.type).split("<")[0]
    if "string" not in outer_type_name and "binary" not in outer_type_name:
        return column
    encoded_column = column.cast(pa.string()).combine_chunks().dictionary_encode()
    escaped_values = pa.array(map(escape_formulas, encoded_column.dictionary.to_pylist()), pa.string())
    return escaped_values.take(encoded_column.indices)
