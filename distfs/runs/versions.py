"""The versions that a run's scores and pickles depend on."""

import sys
from functools import cache
from importlib.metadata import version

PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


@cache
def get_core_versions() -> dict[str, str]:
    """Return the installed versions of Python, distfs, scikit-learn and NumPy."""
    return {"Python": PYTHON_VERSION} | {name: version(name) for name in ("distfs", "scikit-learn", "numpy")}
