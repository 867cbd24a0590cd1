"""A per-thread clock that excludes the time spent compiling, or waiting for numba's compiler lock."""

from threading import local
from time import perf_counter

from numba.core import event

_thread_state = local()


def _get_compile_timer() -> event.TimingListener:
    return vars(_thread_state).setdefault("timer", event.TimingListener())


class _PerThreadListener(event.Listener):
    def on_start(self, lock_event: event.Event) -> None:
        _get_compile_timer().on_start(lock_event)

    def on_end(self, lock_event: event.Event) -> None:
        _get_compile_timer().on_end(lock_event)


event.register("numba:compiler_lock", _PerThreadListener())


def get_work_time() -> float:
    """Return `perf_counter()` minus this thread's compile time, which would distort cost estimates."""
    timer = _get_compile_timer()
    return perf_counter() - (timer.duration if timer.done else 0.0)
