"""Running a function that may never return."""

from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from threading import Thread


def run_in_background[T](function: Callable[[], T]) -> Future[T]:
    """Call `function` in a daemon thread, which unlike a pool's thread does not block the process exit."""
    future: Future[T] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=copy_context().run, args=[resolve_future], name="distfs-background", daemon=True).start()
    return future
