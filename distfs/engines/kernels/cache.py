"""numba's disk cache, made safe against upgrades and against concurrent compilation."""

import re
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

IMPORT_PATTERN = re.compile(r"^from ([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


class KernelCache(FunctionCache):
    """A function cache that is invalidated by a change to any module that the kernel depends on.

    numba checks only the kernel's source file, but inlines functions and constants from other files.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = VerifiedCacheFile(
            self.cache_path, self._impl.filename_base, compute_source_digest(function.__module__)
        )


class VerifiedCacheFile(IndexDataCacheFile):
    """Stores the key and the source digest in each data file, and verifies them on loading.

    numba numbers its data files without a lock, so an index may point to another signature's code.
    """

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # a write error, such as ENOSPC, is not fatal
            super().save(key, (self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        entry = super().load(key)
        return entry[2] if entry and entry[:2] == (self._source_stamp, key) else None

    def _load_index(self) -> dict[Any, str]:
        # numba unpickles the signatures before it compares the digest, and those of a stale index may
        # refer to a class that has been renamed or moved.
        try:
            return super()._load_index()
        except AttributeError, ImportError:
            return {}


@cache
def compute_source_digest(module_name: str) -> str:
    """Return a digest of the source of `module_name` and of its transitive imports within its package."""
    dependencies = [module_name]
    for dependency in dependencies:
        dependencies += [name for name in _find_imports(dependency) if name not in dependencies]
    return sha256("".join(map(_read_source, sorted(dependencies))).encode()).hexdigest()


@cache
def _read_source(module_name: str) -> str:
    return Path(sys.modules[module_name].__file__ or "").read_text("utf-8")


@cache
def _find_imports(module_name: str) -> set[str]:
    """Return the modules of the same package that `module_name` imports with `from x import y`."""
    package_name = module_name.partition(".")[0]
    imported_modules = set()
    for source_module, imported_names in IMPORT_PATTERN.findall(_read_source(module_name)):
        if source_module.partition(".")[0] == package_name:
            qualified_names = {f"{source_module}.{name}" for name in re.findall(r"\w+", imported_names)}
            submodules = qualified_names & sys.modules.keys()
            imported_modules |= submodules or {source_module}
    return imported_modules
