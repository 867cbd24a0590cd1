"""Quickselect, for use inside kernels."""

import numpy as np

from distfs.engines.kernels.jit import inline


@inline
def partition_rows(values: np.ndarray, rows: np.ndarray, start: int, stop: int, split: int) -> None:
    """Reorder `values` and `rows` in `start:stop` so that the smallest (value, row) pairs precede `split`."""
    while stop - start > 1:
        pivot_index = (start + stop) // 2
        last_index = stop - 1
        pivot = values[pivot_index]
        pivot_row = rows[pivot_index]
        values[pivot_index] = values[last_index]
        rows[pivot_index] = rows[last_index]
        store_index = start
        for i in range(start, last_index):  # branchless, because the comparison is unpredictable
            value = values[i]
            row = rows[i]
            values[i] = values[store_index]
            rows[i] = rows[store_index]
            values[store_index] = value
            rows[store_index] = row
            store_index += (value < pivot) | ((value == pivot) & (row < pivot_row))
        values[last_index] = values[store_index]
        rows[last_index] = rows[store_index]
        values[store_index] = pivot
        rows[store_index] = pivot_row
        if store_index == split:
            return
        if store_index < split:
            start = store_index + 1
        else:
            stop = store_index
