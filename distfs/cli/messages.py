"""Errors and warnings on standard error."""

import warnings
from functools import cache, partial

from distfs.reporting.text import print_to_stderr


def print_diagnostic(severity: str, message: str) -> None:
    print_to_stderr(f"distfs: {severity}: {' '.join(message.splitlines())}")


def deduplicate_warnings() -> None:
    """Print each warning once. A model may warn in every fit, and scikit-learn resets Python's registry."""
    print_warning = cache(partial(print_diagnostic, "warning"))
    warnings.showwarning = lambda message, *_, **__: print_warning(str(message))
