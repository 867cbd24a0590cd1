"""Resolution of a path or URL to an uncompressed local file."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO
from zipfile import ZipFile

import fsspec
from fsspec.compression import compr
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from distfs.data.limits import check_file_size
from distfs.errors import InputError
from distfs.selection.validation import format_names

BLOCK_BYTES = 2**20


def redact_credentials(text: str) -> str:
    """Return `text` without its URLs' user information and queries, which may contain secrets."""
    return re.sub(r"://(?:[^?\s]*@)?([^?\s]*)\S*", r"://\1", text)


@contextmanager
def open_local_path(source: str, is_streamed: bool = False) -> Iterator[Path]:
    """Yield a local path for `source`: a temporary copy if it is remote, compressed or a pipe.

    If `is_streamed`, the size limit does not apply to a file that needs no copy.
    """
    filesystem, path = fsspec.url_to_fs(source)
    compression = infer_compression(redact_credentials(source).partition("::")[0].lower())
    is_local = isinstance(filesystem, LocalFileSystem)
    if is_local and not compression and (filesystem.isdir(path) or Path(path).is_file()):
        if not is_streamed:
            check_file_size(filesystem.size(path))
        yield Path(path)
        return
    is_http = source.startswith("http")
    with TemporaryDirectory(prefix="distfs-") as temporary_directory:
        copy_path = Path(temporary_directory, "copy")
        if not is_http and filesystem.isdir(path):
            check_file_size(filesystem.du(path))
            filesystem.get(path, str(copy_path), recursive=True)
        else:
            open_options = {"block_size": 0} if is_http else {}
            with filesystem.open(path, **open_options) as stream:
                _copy_stream(stream, copy_path)
        yield _decompress_file(copy_path, compression) if compression else copy_path


def _decompress_file(path: Path, compression: str) -> Path:
    output_path = path.with_name("decompressed")
    with ExitStack() as stack:
        compressed_file = stack.enter_context(path.open("rb"))
        if compression == "zip":
            stream = _open_single_member(ZipFile(compressed_file))
        else:
            stream = compr[compression](compressed_file, mode="rb")
        _copy_stream(stack.enter_context(stream), output_path, compressed_file)
    return output_path


def _open_single_member(archive: ZipFile) -> IO[bytes]:
    names = [name for name in archive.namelist() if not re.search(r"/$|__MACOSX/|\.DS_Store", name)]
    if len(names) != 1:
        raise InputError(
            f"The archive contains {len(names)} files ({format_names(names)}). "
            "Specify one as zip://NAME::ARCHIVE."
        )
    return archive.open(names[0])


def _copy_stream(stream: IO[bytes], path: Path, compressed_file: IO[bytes] | None = None) -> None:
    with path.open("wb") as output_file:
        while block := stream.read(BLOCK_BYTES):
            output_file.write(block)
            check_file_size(output_file.tell(), compressed_file.tell() if compressed_file else None)


def check_archive_size(path: Path) -> None:
    """Apply the size limits to the zip archive `path`, such as a workbook or an .npz file."""
    with ZipFile(path) as archive:
        check_file_size(sum(member.file_size for member in archive.infolist()), path.stat().st_size)
