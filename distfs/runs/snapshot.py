"""The files from which an unfinished run's plan is rebuilt: settings, data and the user's own objects."""

import json
import pickle
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4
from zlib import crc32

import cloudpickle

from distfs.errors import InputError
from distfs.runs.codec.plans import decode_spec, encode_spec
from distfs.runs.codec.segments import SegmentReader
from distfs.runs.codec.values import ValueDecoder, ValueEncoder
from distfs.runs.storage import StorageDirectory
from distfs.runs.unpickling import load_pickle
from distfs.selection.plan import Plan
from distfs.selection.plan_spec import build_plan, extract_spec

type Manifest = dict[str, Any]  # the entry "snapshot" of run.json: each file's name by role, and checksums

FILE_SUFFIXES = {"plan": "json", "data": "bin", "objects": "pickle"}
TAG_LENGTH = 8


def save_snapshot(directory: StorageDirectory, plan: Plan) -> Manifest:
    """Store `plan`. The file names have a random tag, so a concurrent attempt cannot overwrite them."""
    encoder = ValueEncoder()
    document = encode_spec(encoder, extract_spec(plan))
    chunks_by_role: dict[str, list[Any]] = {
        "plan": [json.dumps(document, allow_nan=False).encode()],
        "data": encoder.segments.chunks,
    }
    if encoder.pickled_objects:
        chunks_by_role["objects"] = [_pickle_objects(encoder.pickled_objects)]
    tag = uuid4().hex[:TAG_LENGTH]
    manifest: Manifest = {role: f"{role}-{tag}.{FILE_SUFFIXES[role]}" for role in chunks_by_role}
    manifest["checksums"] = {role: compute_checksum(chunks) for role, chunks in chunks_by_role.items()}
    try:
        for role, chunks in chunks_by_role.items():
            directory.create(manifest[role], chunks)
    except BaseException:
        remove_snapshot(directory, manifest)
        raise
    return manifest


def _pickle_objects(objects: list[Any]) -> bytes:
    try:
        return cloudpickle.dumps(objects)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"To be stored, the estimator, scorer and search must pickle: {error}") from error


def load_snapshot(directory: StorageDirectory, manifest: Manifest, python_version: str | None) -> Plan:
    """Rebuild the stored plan. If `manifest` lists an "objects" file, this executes that pickle's code."""
    contents = read_snapshot_files(directory, manifest)
    with translate_load_errors(directory):
        for role, content in contents.items():
            check_checksum(directory, [manifest[role]], [content], manifest["checksums"][role])
        pickled_objects = load_pickle(contents["objects"], python_version) if "objects" in contents else []
        decoder = ValueDecoder(SegmentReader(contents["data"]), pickled_objects)
        return build_plan(decode_spec(decoder, json.loads(contents["plan"])))


def remove_snapshot(directory: StorageDirectory, manifest: Manifest) -> None:
    directory.remove(*get_file_names(directory, manifest).values())


def get_file_names(directory: StorageDirectory, manifest: Manifest) -> dict[str, str]:
    """Return the file names by role. They come from run.json, so they must be unable to name other files."""
    file_names = {role: manifest.get(role) for role in FILE_SUFFIXES if role in manifest or role == "data"}
    for role, name in file_names.items():
        if not re.fullmatch(rf"{role}-[0-9a-f]{{{TAG_LENGTH}}}\.{FILE_SUFFIXES[role]}", str(name)):
            raise InputError(
                f"run.json in {directory.url} is corrupt: snapshot.{role}={name!r} "
                "is not the name of a snapshot file."
            )
    return {role: manifest[role] for role in file_names}


def read_snapshot_files(directory: StorageDirectory, manifest: Manifest) -> dict[str, bytes]:
    """Return the content of each file in `manifest`, by role."""
    file_names = get_file_names(directory, manifest)
    for name in file_names.values():
        if not directory.has_entry(name):
            raise InputError(f"The run in {directory.url} cannot be resumed without its file {name}.")
    return {role: directory.read(name) for role, name in file_names.items()}


def compute_checksum(chunks: Iterable[Any]) -> int:
    checksum = 0
    for chunk in chunks:
        checksum = crc32(chunk, checksum)
    return checksum


def check_checksum(
    directory: StorageDirectory, file_names: list[str], contents: list[bytes], expected_checksum: int
) -> None:
    """Raise InputError unless the concatenation of `contents` has `expected_checksum`."""
    if compute_checksum(contents) != expected_checksum:
        raise InputError(
            f"The run in {directory.url} cannot be resumed: {' or '.join(file_names)} has changed."
        )


@contextmanager
def translate_load_errors(directory: StorageDirectory) -> Iterator[None]:
    """Convert any failure to decode a snapshot, such as a missing module, to InputError."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot load the model of the run in {directory.url}: {type(error).__name__}: {error}. "
            "Its run.json lists the library versions that created it."
        ) from error
