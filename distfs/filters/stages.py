"""Stable identifiers for the stage functions of the built-in filters."""

from collections.abc import Callable
from typing import Any, cast


def set_stage_id[F: Callable[..., Any]](stage_id: str) -> Callable[[F], F]:
    """Return a decorator that records a stage function under `stage_id` instead of its qualified name.

    Journals store the identifier, so changing it makes a resumed run repeat the stage.
    """

    def decorate_function(function: F) -> F:
        cast(Any, function).stage_id = stage_id
        return function

    return decorate_function
