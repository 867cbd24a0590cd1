"""The errors that distfs raises explicitly. Their messages are written for users."""

from traceback import walk_tb

FIT_NOTE_PREFIX = "Raised in fold"  # of the note that the scikit-learn engine adds to a model's exception
PARSER_PACKAGES = ("pandas", "pyarrow", "numpy", "scipy", "sklearn", "fsspec", "openpyxl", "xlrd", "h5py")
INTERRUPTED_EXIT_STATUS = 130  # a command's exit status after Ctrl-C


class DistfsError(Exception):
    """The base class of the errors that distfs raises. The message names the cause."""


class InputError(DistfsError, ValueError):
    """The data or the settings are invalid. It is also a ValueError.

    Examples
    --------
    >>> from distfs import SFS
    >>> SFS(patience=0)
    Traceback (most recent call last):
    distfs.errors.InputError: SFS(patience=0) is invalid: patience must be an integer from 1 up.
    """


class ClusterError(DistfsError, RuntimeError):
    """The cluster is unreachable or cannot run tasks, or a job has no result. It is also a RuntimeError."""


class FitError(DistfsError, RuntimeError):
    """A fit crashed its process, or did not return."""


class ClusterWarning(UserWarning):
    """The run continues, but the cluster has a problem, such as a fit that appears to hang."""


def is_fit_error(error: BaseException) -> bool:
    """Return whether a model or scorer raised `error` in a fold. Serialization preserves its note."""
    return any(note.startswith(FIT_NOTE_PREFIX) for note in getattr(error, "__notes__", ()))


def is_input_error(error: BaseException) -> bool:
    """Return whether `error` results from the data or settings, so a resumed run would raise it too."""
    return isinstance(error, InputError) or (isinstance(error, ValueError) and is_fit_error(error))


def is_rejected_by_library(error: BaseException) -> bool:
    """Return whether `error` is a ValueError from an estimator, scikit-learn or a file parser."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    modules = [frame.f_globals.get("__name__", "") for frame in frames]
    distfs_indices = [index for index, module in enumerate(modules) if module.startswith("distfs.")]
    if not isinstance(error, ValueError) or not distfs_indices:
        return False
    caller_index = distfs_indices[-1]
    is_data_reader = modules[caller_index].startswith("distfs.data.")
    if caller_index + 1 == len(frames):  # compiled parsers have no frames, but their own exception types
        return is_data_reader and type(error) is not ValueError
    package = modules[caller_index + 1].partition(".")[0]
    is_estimator = hasattr(frames[caller_index + 1].f_locals.get("self"), "get_params")
    return is_estimator or package == "sklearn" or (is_data_reader and package in PARSER_PACKAGES)
