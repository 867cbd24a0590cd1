"""Allocation of arrays that start on a cache line, for use inside kernels."""

import numpy as np

from distfs.engines.kernels.jit import kernel

CACHE_LINE_BYTES = 64
FLOAT32_BYTES = 4


@kernel
def align_to_cache_line(buffer: np.ndarray) -> np.ndarray:
    """Return the view of `buffer` that starts on a cache line and is `CACHE_LINE_BYTES` shorter."""
    start = -np.int64(buffer.ctypes.data) % CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + len(buffer) - CACHE_LINE_BYTES // buffer.itemsize]


@kernel
def allocate_aligned(size: int) -> np.ndarray:
    """Return `size` float32 zeros that start on a cache line."""
    return align_to_cache_line(np.zeros(size + CACHE_LINE_BYTES // FLOAT32_BYTES, np.float32))
