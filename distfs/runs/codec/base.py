"""The interfaces through which a container's codec converts its members."""

from typing import Any, Protocol

from distfs.runs.codec.segments import SegmentReader, SegmentWriter

type Node = dict[str, Any]


class UnsupportedValueError(Exception):
    """The value has no exact JSON representation, so it must be pickled."""


class Encoder(Protocol):
    segments: SegmentWriter

    def encode_value(self, value: Any) -> Any: ...


class Decoder(Protocol):
    segments: SegmentReader

    def decode_value(self, node: Any) -> Any: ...
