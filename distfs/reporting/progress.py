"""Progress on standard error: a bar on a terminal, and occasional lines in a log."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from distfs.engines.kernels.jit import announce_compilation
from distfs.events import Event, StageStarted, Started
from distfs.reporting.status import Status
from distfs.reporting.text import escape_control_characters

LOG_SECONDS = 5
BAR_WIDTH = 20


class ProgressBar:
    def __init__(self, progress: Progress, stage_title: str | None = None) -> None:
        self._stage_title = stage_title
        self._progress = progress
        self._bar_id = progress.add_task("starting", total=1)
        self._status = Status()
        self._logged_at = monotonic()

    def __call__(self, event: Event) -> None:
        if self._stage_title and isinstance(event, Started):  # a trial shows its title, not its engine
            event = StageStarted(self._stage_title)
        self._status(event)
        if isinstance(event, Started):
            self._print_line(f"{event.search} on the {event.engine} engine, because {event.engine_reason}.")
        line = str(self._status)
        self._progress.update(
            self._bar_id,
            description=escape_control_characters(line),
            completed=self._status.batch.completed_share,
        )
        if self._progress.disable and monotonic() - self._logged_at > LOG_SECONDS:
            self._logged_at = monotonic()
            self._print_line(line)

    def _print_line(self, message: str) -> None:
        self._progress.console.print(
            escape_control_characters(message), markup=False, emoji=False, highlight=False, soft_wrap=True
        )


@contextmanager
def show_progress(stage_title: str | None = None) -> Iterator[ProgressBar]:
    console = Console(stderr=True)
    columns = (
        TimeElapsedColumn(),
        BarColumn(BAR_WIDTH),
        TaskProgressColumn(),
        TextColumn("{task.description}", markup=False),
    )
    is_interactive = console.is_terminal or console.is_jupyter
    progress = Progress(
        *columns, console=console, transient=True, disable=not is_interactive, redirect_stdout=False
    )
    if is_interactive:
        progress.start()
    try:
        with announce_compilation(lambda message: console.print(message, soft_wrap=True)):
            yield ProgressBar(progress, stage_title)
    finally:
        if is_interactive:
            progress.stop()
