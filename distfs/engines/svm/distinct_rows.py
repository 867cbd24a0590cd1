"""Deduplication of rows with a hash table. Duplicates train as one point, with the sum of their bounds."""

import numpy as np

from distfs.engines.kernels.jit import kernel

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2 ** 64 divided by the golden ratio
INPUT_SHIFT = np.uint64(32)
MIX_SHIFT = np.uint64(29)
SLOT_SHIFT = np.uint64(24)


@kernel
def find_distinct_rows(
    table: np.ndarray, columns: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Group the rows that are equal in `columns` and `y`. Return each group's first row and each row's group.

    `table` is indexed [column, row].
    """
    row_count = table.shape[1]
    bits = table.view(np.uint64)
    hashes = y.astype(np.uint64)
    for column in columns:
        for row in range(row_count):
            mixed_hash = (
                hashes[row] ^ bits[column, row] ^ (bits[column, row] >> INPUT_SHIFT)
            ) * HASH_MULTIPLIER
            hashes[row] = mixed_hash ^ (mixed_hash >> MIX_SHIFT)
    slot_mask = 2 ** int(np.log2(row_count) + 2) - 1  # a load factor below 1/2
    slots = np.full(slot_mask + 1, -1)
    first_rows = np.empty(row_count, np.int64)
    groups = np.empty(row_count, np.int64)
    group_count = 0
    for row in range(row_count):
        slot = np.int64(hashes[row] >> SLOT_SHIFT) & slot_mask
        while slots[slot] >= 0:
            first_row = first_rows[slots[slot]]
            is_equal = y[first_row] == y[row] and hashes[first_row] == hashes[row]
            for column in columns:
                is_equal = is_equal and table[column, first_row] == table[column, row]
            if is_equal:
                break
            slot = (slot + 1) & slot_mask
        if slots[slot] < 0:
            slots[slot] = group_count
            first_rows[group_count] = row
            group_count += 1
        groups[row] = slots[slot]
    return first_rows[:group_count], groups
