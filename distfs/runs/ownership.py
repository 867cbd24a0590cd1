"""Distinguishing the files that distfs wrote from a user's files of the same names."""

import json
from contextlib import suppress

from distfs.errors import InputError
from distfs.runs.storage import StorageDirectory

RUN_FILES = ("run.json", "result.json", "report.json", "report.html", "model.pickle", "model-fitted.pickle")
COMPARISON_FILES = ("command.json", "comparison.json", "comparison.csv")
TRIAL_FILE = "trial.json"
PREFIX_BYTE_COUNT = 64  # the prefix length that contains the first key of a truncated JSON file

# Keys of each file's JSON object. The first one is written first. A model's object is its first line.
REQUIRED_KEYS = {
    "result.json": ("features", "selection_score", "n_evaluations"),
    "report.json": ("format", "command", "facts"),
    "model.pickle": ("format", "scikit-learn", "checksum"),
    "model-fitted.pickle": ("format", "scikit-learn", "checksum"),
    "command.json": ("format", "arguments", "directory"),
    "comparison.json": ("format", "methods", "n_splits"),
    "trial.json": ("format", "features", "path"),
}
REQUIRED_TEXT = {
    "report.html": b"<title>distfs report</title>",
    "comparison.csv": b'"search","score","score_sd"',
}


def is_written_by_distfs(name: str, content: bytes) -> bool:
    """Return whether `content` is distfs's version of the file `name`, complete or truncated."""
    if name in REQUIRED_TEXT:
        return not content or REQUIRED_TEXT[name] in content
    required_keys = REQUIRED_KEYS[name]
    with suppress(ValueError):
        document = json.loads(content.partition(b"\n")[0] if name.endswith(".pickle") else content)
        return isinstance(document, dict) and document.keys() >= set(required_keys)
    if not content.strip(b"[{\0 \n"):  # corrupt, and contains no user data
        return True
    prefix = b"".join(content[:PREFIX_BYTE_COUNT].split())
    expected_prefix = f'{{"{required_keys[0]}":'.encode()
    return bool(prefix) and (prefix.startswith(expected_prefix) or expected_prefix.startswith(prefix))


def check_absent(directory: StorageDirectory, *names: str) -> None:
    """Raise InputError if `directory`, which contains no run, has a file with one of `names`."""
    if existing_names := [name for name in names if directory.has_entry(name)]:
        raise InputError(
            f"{directory.url} contains no run, but has a {existing_names[0]}, which would be overwritten. "
            "Choose another directory."
        )


def check_replaceable(directory: StorageDirectory, *names: str) -> None:
    """Raise InputError if a file with one of `names` exists and distfs did not write it."""
    for name in names:
        if directory.has_entry(name) and not is_written_by_distfs(name, directory.read(name)):
            raise InputError(
                f"{name} in {directory.url} was not written by distfs, and is not overwritten. "
                "Move or delete it."
            )


def write_output(directory: StorageDirectory, name: str, content: bytes) -> None:
    """Create the file `name`, or replace the version that distfs wrote."""
    check_replaceable(directory, name)
    directory.replace(name, content)
