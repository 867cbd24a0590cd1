"""A reference-counted limit of one thread for BLAS and OpenMP."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from threading import Lock, local

from threadpoolctl import LibController, ThreadpoolController


class _ThreadLimit:
    """Limits a set of libraries from the first `acquire` until the last `release`, in any order."""

    def __init__(self) -> None:
        self._reference_count = 0
        self._original_counts: dict[str, tuple[LibController, int]] = {}
        self.reset_lock()

    def reset_lock(self) -> None:
        self._lock = Lock()

    def acquire(self, libraries: Iterable[LibController]) -> None:
        with self._lock:
            for library in libraries:
                if library.filepath not in self._original_counts:
                    self._original_counts[library.filepath] = library, library.get_num_threads()
                _set_thread_count(library, 1)
            self._reference_count += 1

    def release(self) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                for library, thread_count in self._original_counts.values():
                    _set_thread_count(library, thread_count)
                self._original_counts.clear()


class _ThreadState(local):
    def __init__(self) -> None:
        self.limit = _ThreadLimit()


_process_limit = _ThreadLimit()
_thread_state = _ThreadState()
if hasattr(os, "register_at_fork"):  # another thread may hold the lock during a fork
    os.register_at_fork(after_in_child=_process_limit.reset_lock)


def _set_thread_count(library: LibController, thread_count: int) -> None:
    # For OpenBLAS, `set_num_threads` ignores every thread but the first caller, which may not release last.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(thread_count)


def _is_thread_local(library: LibController) -> bool:
    """Return whether the thread limit of `library` applies only to the thread that sets it."""
    if library.prefix == "vcomp":  # Visual C++'s OpenMP
        return False
    if library.internal_api == "openblas":
        return bool(library.threading_layer == "openmp")
    return library.internal_api in ("openmp", "mkl")


@lru_cache(maxsize=1)
def _find_libraries(module_count: int) -> tuple[list[LibController], list[LibController]]:
    """Return the process-wide and the thread-local libraries. `module_count` is the cache key."""
    libraries = ThreadpoolController().lib_controllers
    process_libraries = [library for library in libraries if not _is_thread_local(library)]
    return process_libraries, [library for library in libraries if _is_thread_local(library)]


@contextmanager
def limit_threads() -> Iterator[None]:
    """Limit BLAS and OpenMP to 1 thread, since their results can depend on the thread count.

    The context is reentrant and thread-safe. The last exit restores the original thread counts.
    """
    process_libraries, thread_libraries = _find_libraries(len(sys.modules))
    thread_limit = _thread_state.limit
    _process_limit.acquire(process_libraries)
    thread_limit.acquire(thread_libraries)
    try:
        yield
    finally:
        thread_limit.release()
        _process_limit.release()
