"""A Parquet file, or a directory of Parquet files."""

from pathlib import Path

import pandas as pd
from pyarrow import dataset

from distfs.data.limits import check_file_size, check_shape
from distfs.data.options import Reading
from distfs.data.raw_table import RawTable, make_raw_table


def read_parquet(path: Path, read_options: Reading) -> RawTable:
    parquet_dataset = dataset.dataset(path, format="parquet", partitioning="hive")
    check_shape(parquet_dataset.count_rows(), len(parquet_dataset.schema))
    row_groups = [group for fragment in parquet_dataset.get_fragments() for group in fragment.row_groups]
    check_file_size(sum(group.total_byte_size for group in row_groups))
    frame = pd.read_parquet(path)
    # Arrow restores only text categories. Numeric ones are declared in the pandas metadata.
    for column in (parquet_dataset.schema.pandas_metadata or {}).get("columns", ()):
        if column["pandas_type"] == "categorical" and column["name"] in frame:
            frame[column["name"]] = frame[column["name"]].astype("category")
    index_names = [str(name) for name in frame.index.names if name is not None and name not in frame.columns]
    if len(index_names) == frame.index.nlevels:
        frame = frame.rename_axis(index_names).reset_index()
    raw_table = make_raw_table(frame)
    raw_table.excluded_columns = {name: "the index" for name in index_names if name in raw_table.frame}
    return raw_table
