"""The context in which a task's fits run, on a worker and during an inline start."""

from collections.abc import Callable
from contextvars import ContextVar

from distfs.errors import FitError
from distfs.execution.tasks import Task

_is_evaluating = ContextVar("distfs_is_evaluating", default=False)


def count_cells(task: Task) -> int:
    """Return the number of (move, part) pairs in `task`."""
    return len(task.moves) * len(task.parts)


def is_evaluating() -> bool:
    """Return whether `run_evaluation` is active, as for a selector nested in the user's estimator."""
    return _is_evaluating.get()


def run_evaluation[T](function: Callable[[], T]) -> T:
    """Return `function()`. Raise FitError for a `sys.exit`, which would terminate the process."""
    token = _is_evaluating.set(True)
    try:
        return function()
    except SystemExit as error:
        raise FitError(f"A fit called sys.exit({error.code!r}).") from error
    finally:
        _is_evaluating.reset(token)
