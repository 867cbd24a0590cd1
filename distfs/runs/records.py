"""The journal's framing: each record is a checksum, two lengths, a JSON object and a binary payload."""

import json
from collections.abc import Iterator
from struct import Struct
from typing import Any, NamedTuple
from zlib import crc32

CHECKSUM = Struct("<I")
LENGTHS = Struct("<QQ")
HEADER_SIZE = CHECKSUM.size + LENGTHS.size


class Record(NamedTuple):
    fields: dict[str, Any]
    payload: bytes = b""


def encode_record(record: Record) -> bytes:
    fields = json.dumps(record.fields, separators=(",", ":")).encode()
    body = LENGTHS.pack(len(fields), len(record.payload)) + fields + record.payload
    return CHECKSUM.pack(crc32(body)) + body


def decode_records(data: bytes) -> Iterator[Record]:
    """Yield the records in `data`, up to the first that is truncated or corrupt."""
    record_start = 0
    while record_start + HEADER_SIZE <= len(data):
        (expected_checksum,) = CHECKSUM.unpack_from(data, record_start)
        body_start = record_start + CHECKSUM.size
        fields_length, payload_length = LENGTHS.unpack_from(data, body_start)
        fields_start = record_start + HEADER_SIZE
        payload_start = fields_start + fields_length
        record_end = payload_start + payload_length
        if record_end > len(data) or crc32(data[body_start:record_end]) != expected_checksum:
            return
        yield Record(json.loads(data[fields_start:payload_start]), data[payload_start:record_end])
        record_start = record_end
