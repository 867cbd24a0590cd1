"""Reading selected columns of a table that may exceed memory, one partition of rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd
from pyarrow import dataset

from distfs.data.formats import detect_format, read_file
from distfs.data.formats.delimited import read_delimited_partitions
from distfs.data.frames import DATASET_PREFIXES, read_raw_table, translate_read_errors
from distfs.data.options import Reading
from distfs.data.raw_table import RawTable, make_unique_names
from distfs.data.sources import BLOCK_BYTES, open_local_path
from distfs.errors import InputError

PARTITION_CELL_COUNT = 2**20
MAX_PARTITION_ROWS = 2**16

# Takes a table's column names, and maps the name of each output column to one of them.
type ColumnResolver = Callable[[Sequence[str]], Mapping[str, str]]


def read_partitions(
    source: str, read_options: Reading, resolve_columns: ColumnResolver
) -> Iterator[RawTable]:
    """Yield the non-empty partitions of `source`. Parquet columns keep their nullable Arrow types."""
    if source.startswith(DATASET_PREFIXES):
        yield from _project_columns([read_raw_table(source, read_options)], resolve_columns)
        return
    with translate_read_errors(source, read_options), open_local_path(source, is_streamed=True) as path:
        is_empty = True
        for partition in _read_file_partitions(path, read_options, resolve_columns):
            if len(partition.frame):
                is_empty = False
                yield partition
        if is_empty:
            raise InputError("The table has no rows.")


def _read_file_partitions(
    path: Path, read_options: Reading, resolve_columns: ColumnResolver
) -> Iterator[RawTable]:
    """Stream Parquet and delimited text. Read any other format as a single partition."""
    match read_options.format or detect_format(path):
        case "parquet":
            return _read_parquet_partitions(path, resolve_columns)
        case "text":
            partitions = read_delimited_partitions(path, read_options, PARTITION_CELL_COUNT)
            return _project_columns(partitions, resolve_columns)
        case format_name:
            return _project_columns([read_file(path, format_name, read_options)], resolve_columns)


def _project_columns(partitions: Iterable[RawTable], resolve_columns: ColumnResolver) -> Iterator[RawTable]:
    source_names: Mapping[str, str] = {}
    for partition in partitions:
        source_names = source_names or resolve_columns(list(partition.frame.columns))
        # `reindex` restores an unnamed column that was dropped because it is empty in this partition.
        frame = partition.frame.reindex(columns=list(source_names.values()))
        partition.frame = frame.set_axis(list(source_names), axis=1)
        yield partition


def _read_parquet_partitions(path: Path, resolve_columns: ColumnResolver) -> Iterator[RawTable]:
    parquet_dataset = dataset.dataset(path, format="parquet", partitioning="hive")
    schema = parquet_dataset.schema
    field_names = dict(zip(make_unique_names(schema.names, []), schema.names, strict=True))
    source_names = resolve_columns(list(field_names))
    projection = {name: dataset.field(field_names[match]) for name, match in source_names.items()}
    row_number = 1
    for fragment in parquet_dataset.get_fragments():
        # One row group at a time, because Arrow's read-ahead is unbounded if the consumer is slow.
        for row_group in fragment.split_by_row_group():
            for batch in row_group.to_batches(
                schema=schema,
                columns=projection,
                batch_size=min(MAX_PARTITION_ROWS, 1 + PARTITION_CELL_COUNT // len(projection)),
                fragment_scan_options=dataset.ParquetFragmentScanOptions(
                    use_buffered_stream=True, buffer_size=BLOCK_BYTES, pre_buffer=False
                ),
                use_threads=False,
            ):
                frame = batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
                yield RawTable(frame.set_axis(pd.RangeIndex(row_number, row_number + len(frame))))
                row_number += len(frame)
