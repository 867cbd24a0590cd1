"""A snapshot's data file: a concatenation of uncompressed `.npy` and Arrow IPC segments."""

from io import BytesIO
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy_format

type Segment = list[int]  # the start and stop offsets in the data file


class SegmentWriter:
    """Collects the chunks of a data file, without copying contiguous arrays."""

    def __init__(self) -> None:
        self.chunks: list[memoryview] = []
        self._byte_count = 0

    def write_bytes(self, *buffers: Any) -> Segment:
        """Append `buffers` as one segment."""
        start = self._byte_count
        for buffer in buffers:
            chunk = memoryview(buffer)
            self.chunks.append(chunk)
            self._byte_count += chunk.nbytes
        return [start, self._byte_count]

    def write_array(self, array: np.ndarray) -> Segment:
        """Append `array` in the `.npy` format. Its memory order is preserved, as it affects rounding."""
        header_fields = npy_format.header_data_from_array_1_0(array)
        header = BytesIO()
        npy_format.write_array_header_1_0(header, header_fields)
        values = array.ravel(order="F" if header_fields["fortran_order"] else "C")
        return self.write_bytes(header.getvalue(), values.view(np.uint8))

    def write_arrow(self, column: pa.Array | pa.ChunkedArray) -> Segment:
        """Append `column` as an Arrow IPC stream."""
        table = pa.table({"values": column})
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        return self.write_bytes(sink.getvalue())


class SegmentReader:
    """Reads segments. Each result has its own memory, which is aligned and writeable like the original."""

    def __init__(self, content: bytes) -> None:
        self._content = memoryview(content)

    def read_bytes(self, segment: Segment) -> bytes:
        start, stop = segment
        return self._content[start:stop].tobytes()

    def read_array(self, segment: Segment) -> np.ndarray:
        return npy_format.read_array(BytesIO(self.read_bytes(segment)), allow_pickle=False)

    def read_arrow(self, segment: Segment) -> pa.ChunkedArray:
        column = pa.ipc.open_stream(self.read_bytes(segment)).read_all().column(0)
        column.validate(full=True)
        return column
