"""Persistent runs: a directory with a description, a journal and a result."""

from distfs.runs.directory import RunDirectory, create_run_url
from distfs.runs.migration import match_run_format
from distfs.runs.storage import StorageError

__all__ = ["RunDirectory", "StorageError", "create_run_url", "match_run_format"]
