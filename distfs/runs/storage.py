"""A run's files, on a local disk or in an object store."""

import os
import posixpath
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from glob import escape, glob
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from uuid import uuid4

from fsspec import AbstractFileSystem, url_to_fs
from fsspec.implementations.local import LocalFileSystem

from distfs.errors import DistfsError, InputError

type AppendFunction = Callable[[bytes], object]

PRIVATE_DIRECTORY_MODE = 0o700
PRIVATE_FILE_MODE = 0o600
EXCLUSIVE_CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class StorageError(DistfsError, OSError):
    """A run's files cannot be read or written."""


class StorageDirectory:
    """A directory with object store semantics: files are written atomically, and never appended to."""

    def __init__(self, url: str, filesystem: AbstractFileSystem, path: str) -> None:
        self.url = url
        self._filesystem = filesystem
        self._root = path.rstrip("/")

    def has_entry(self, name: str) -> bool:
        """Return whether the file or subdirectory `name` exists."""
        with self._translate_errors("read"):
            self._filesystem.invalidate_cache(self._root)  # another process may have written to it
            return self._filesystem.exists(self._get_path(name))

    def read(self, name: str) -> bytes:
        with self._translate_errors("read"):
            return self._filesystem.cat_file(self._get_path(name))

    def read_all(self, subdirectory: str) -> dict[str, bytes]:
        """Return the content of each file in `subdirectory`, by file name."""
        with self._translate_errors("read"):
            self._filesystem.invalidate_cache(self._get_path(subdirectory))
            paths = sorted(self._filesystem.find(self._get_path(subdirectory)))
            contents = self._filesystem.cat_ranges(paths, None, None, on_error="raise") if paths else []
        return {posixpath.basename(path): content for path, content in zip(paths, contents, strict=True)}

    def glob(self, pattern: str) -> list[str]:
        """Return the names that match `pattern`, relative to this directory."""
        with self._translate_errors("read"):
            paths = self._filesystem.glob(f"{escape(self._root)}/{pattern}")
        component_count = pattern.count("/") + 1
        return ["/".join(path.split("/")[-component_count:]) for path in sorted(paths)]

    def check_contained(self, name: str) -> None:
        """Raise InputError if the subdirectory `name` resolves to a path outside this directory."""

    def create(self, name: str, chunks: Iterable[Any]) -> None:
        """Write `chunks` to a new file. Raise FileExistsError if `name` exists."""
        with self._translate_errors("write to"):
            self._make_directory(self._root)
            with self._filesystem.open(self._get_path(name), "xb") as file:
                for chunk in chunks:
                    file.write(chunk)

    def replace(self, name: str, content: bytes) -> None:
        """Create or overwrite the file `name` atomically."""
        with self._translate_errors("write to"):
            self._filesystem.pipe_file(self._get_path(name), content)

    def remove(self, *names: str) -> None:
        """Delete the files `names`, ignoring failures."""
        for name in names:
            with suppress(OSError):
                self._filesystem.rm_file(self._get_path(name))

    @contextmanager
    def open_log(self, subdirectory: str, name: str) -> Iterator[AppendFunction]:
        """Yield a function that appends to a series of numbered files.

        A background thread uploads them. Each file contains all content queued since the previous upload.
        """
        pending_contents = SimpleQueue[bytes]()
        file_indices = count()
        uploads: list[Future[None]] = []

        def upload_pending_contents() -> None:
            if content := b"".join(pending_contents.get() for _ in range(pending_contents.qsize())):
                self.replace(f"{subdirectory}/{name}.{next(file_indices)}", content)

        def append_bytes(content: bytes) -> None:
            pending_contents.put(content)
            uploads.append(upload_pool.submit(upload_pending_contents))
            while uploads and uploads[0].done():
                uploads.pop(0).result()

        with self._translate_errors("write to"):
            self._make_directory(self._get_path(subdirectory))
        with ThreadPoolExecutor(max_workers=1) as upload_pool:
            yield append_bytes
        for upload in uploads:
            upload.result()

    def _make_directory(self, path: str) -> None:
        """Create `path` only if its top-level directory exists, so that `makedirs` creates no bucket."""
        leading_slash = "/" if path.startswith("/") else ""
        top_level = leading_slash + path.lstrip("/").partition("/")[0]
        with suppress(PermissionError):  # credentials may cover only a prefix; the write reports a real error
            if self._filesystem.exists(top_level):
                self._filesystem.makedirs(path, exist_ok=True)

    def _get_path(self, name: str) -> str:
        return f"{self._root}/{name}"

    @contextmanager
    def _translate_errors(self, operation: str) -> Iterator[None]:
        """Convert any exception other than FileExistsError to StorageError."""
        try:
            yield
        except FileExistsError:
            raise
        except Exception as error:  # each backend library has its own exception types
            cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
            raise StorageError(f"Cannot {operation} {self.url}: {cause}.") from error


class LocalStorageDirectory(StorageDirectory):
    """A local directory. A run contains a copy of the user's data, so only its owner has read access."""

    def glob(self, pattern: str) -> list[str]:
        return sorted(glob(pattern, root_dir=self._root))

    def check_contained(self, name: str) -> None:
        root = Path(self._root or "/").resolve()
        if not Path(self._get_path(name)).resolve().is_relative_to(root):
            raise InputError(f"{name} in {self.url} leads outside that directory, so it is not written to.")

    def create(self, name: str, chunks: Iterable[Any]) -> None:
        with self._translate_errors("write to"):
            descriptor = self._open_new_file(name)
            try:
                for chunk in chunks:
                    _write_all_bytes(descriptor, chunk)
                os.fsync(descriptor)
            except BaseException:
                self.remove(name)
                raise
            finally:
                os.close(descriptor)

    def replace(self, name: str, content: bytes) -> None:
        temporary_name = f".{uuid4().hex}"
        self.create(temporary_name, [content])
        try:
            with self._translate_errors("write to"):
                with suppress(FileNotFoundError):
                    shutil.copymode(self._get_path(name), self._get_path(temporary_name))
                os.replace(self._get_path(temporary_name), self._get_path(name))
        except BaseException:
            self.remove(temporary_name)
            raise

    @contextmanager
    def open_log(self, subdirectory: str, name: str) -> Iterator[AppendFunction]:
        """Yield a function that appends to one unbuffered file, so that a killed process loses no record."""

        def append_bytes(content: bytes) -> None:
            with self._translate_errors("write to"):
                _write_all_bytes(descriptor, content)

        self.check_contained(subdirectory)
        with self._translate_errors("write to"):
            descriptor = self._open_new_file(f"{subdirectory}/{name}.0")
        try:
            yield append_bytes
        finally:
            os.close(descriptor)

    def _open_new_file(self, name: str) -> int:
        path = self._get_path(name)
        os.makedirs(os.path.dirname(path), mode=PRIVATE_DIRECTORY_MODE, exist_ok=True)
        return os.open(path, EXCLUSIVE_CREATE_FLAGS, PRIVATE_FILE_MODE)


def _write_all_bytes(descriptor: int, content: Any) -> None:
    remaining_bytes = memoryview(content)
    while remaining_bytes:
        written_count = os.write(descriptor, remaining_bytes)
        remaining_bytes = remaining_bytes[written_count:]


def resolve_run_url(name: str) -> str:
    """Return the URL of `name` under $DISTFS_RUNS, which defaults to ./distfs-runs."""
    return posixpath.join(os.environ.get("DISTFS_RUNS") or "distfs-runs", name)


def open_directory(url: str | os.PathLike[str]) -> StorageDirectory:
    """Return the directory at a path or an fsspec URL. It need not exist yet."""
    if not isinstance(url, str | os.PathLike) or not os.fspath(url):
        raise InputError(f"A run's directory must be a path or a URL, not {url!r}.")
    try:
        filesystem, path = url_to_fs(os.fspath(url))
    except (ImportError, ValueError, OSError) as error:
        raise InputError(f"Cannot store a run at {url}: {error}") from error
    if not isinstance(filesystem, LocalFileSystem):
        return StorageDirectory(os.fspath(url), filesystem, path)
    if os.path.lexists(path) and not os.path.isdir(path):
        raise InputError(f"Cannot store a run at {url}: it is a file, not a directory.")
    return LocalStorageDirectory(path, filesystem, path)
