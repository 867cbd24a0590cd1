"""The `distfs` command."""

import gc
import os
import sys
import traceback
import warnings
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from importlib import import_module
from time import monotonic
from types import ModuleType
from typing import NoReturn

from distfs import __version__
from distfs.cli.arguments import REPEATABLE, add_selection_options, parse_port
from distfs.cli.compare_arguments import add_comparison_options
from distfs.cli.reading_arguments import add_reading_options
from distfs.errors import (
    INTERRUPTED_EXIT_STATUS,
    DistfsError,
    is_fit_error,
    is_input_error,
    is_rejected_by_library,
)
lazy from distfs.cli.messages import deduplicate_warnings, print_diagnostic

OUT_DEFAULT_HELP = "default: a new directory under $DISTFS_RUNS, or ./distfs-runs"
UNEXPECTED_ERROR_EXIT_STATUS = 1
INPUT_ERROR_EXIT_STATUS = 2

type AddCommand = Callable[..., ArgumentParser]


def make_parser() -> ArgumentParser:
    """Return the parser of all commands, from which the command reference is also generated."""
    parser = ArgumentParser(
        prog="distfs", description="Select a table's columns by cross-validating a model on them."
    )
    parser.add_argument("--version", action="version", version=f"distfs {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, handler: str, summary: str, usage: str | None = None) -> ArgumentParser:
        """Add a subparser. `handler` is "module:function" in distfs.cli.commands."""
        description = f"{summary[0].upper()}{summary[1:]}."
        subparser = subparsers.add_parser(name, help=summary, description=description, usage=usage)
        subparser.add_argument("--json", action="store_true", help="print one JSON value (default: text)")
        subparser.set_defaults(handler=handler)
        return subparser

    _add_foreground_commands(add_command)
    _add_run_directory_commands(add_command)
    _add_job_commands(add_command)
    return parser


def _add_foreground_commands(add_command: AddCommand) -> None:
    select_parser = add_command(
        "select", "select:run_select", "select features, and wait for the result", "%(prog)s DATA [options]"
    )
    add_selection_options(select_parser)
    _add_backend_options(select_parser)
    select_parser.add_argument("--out", metavar="DIR", help=f"the run directory ({OUT_DEFAULT_HELP})")

    compare_parser = add_command(
        "compare",
        "compare:run_compare",
        "run several searches on the same outer splits, and compare their held-out scores",
        "%(prog)s DATA --search A --search B ... [options]",
    )
    add_comparison_options(compare_parser)
    _add_backend_options(compare_parser)
    compare_parser.add_argument(
        "--out", metavar="DIR", help=f"the comparison directory, to create or continue ({OUT_DEFAULT_HELP})"
    )

    resume_parser = add_command("resume", "resume:run_resume", "continue a run or a job from its journal")
    resume_parser.add_argument(
        "target", metavar="DIR|ID", help="a run or comparison directory, or with --scheduler a job ID"
    )
    _add_backend_options(resume_parser)


def _add_run_directory_commands(add_command: AddCommand) -> None:
    report_parser = add_command(
        "report", "report:run_report", "write report.html for a finished or unfinished run"
    )
    report_parser.add_argument("directory", metavar="DIR", help="the run directory")

    apply_parser = add_command(
        "apply",
        "apply:run_apply",
        "reduce a new table to a run's selected columns, or predict for it",
        "%(prog)s DIR DATA [options]",
    )
    apply_parser.add_argument("directory", metavar="DIR", help="the directory of a finished run")
    apply_parser.add_argument("data", metavar="DATA", help="the new table's path or URL; it needs no target")
    apply_parser.add_argument(
        "--predict",
        action="store_true",
        help="write the model's predictions; this runs code from DIR (default: write the selected columns)",
    )
    apply_parser.add_argument(
        "--keep", metavar="COL", help="also write this column; repeatable (default: none)", **REPEATABLE
    )
    apply_parser.add_argument(
        "--out", metavar="FILE", help="the output file, CSV or .parquet (default: CSV on standard output)"
    )
    add_reading_options(
        apply_parser,
        "The run's options replace these defaults, except for --format, --skip-rows and --footer.",
    )


def _add_job_commands(add_command: AddCommand) -> None:
    cluster_parser = add_command(
        "cluster", "cluster:run_cluster", "run a local cluster for jobs, until Ctrl-C"
    )
    cluster_parser.add_argument(
        "--workers", metavar="N", type=int, default=-1, help="the number of workers (default: one per core)"
    )
    cluster_parser.add_argument(
        "--port",
        metavar="P",
        type=parse_port,
        default=8786,
        help="the scheduler's port; 0 selects a free one (default: 8786)",
    )

    submit_parser = add_command(
        "submit",
        "submit:run_submit",
        "start a selection on a cluster, and print its job ID",
        "%(prog)s DATA --scheduler ADDRESS [options]",
    )
    add_selection_options(submit_parser)
    submit_parser.add_argument(
        "--out", metavar="URL", help=f"the run directory, which the workers write ({OUT_DEFAULT_HELP})"
    )
    jobs_parser = add_command("jobs", "jobs:run_jobs", "list a cluster's jobs")
    status_parser = add_command("status", "jobs:run_status", "print a job's status")
    status_parser.add_argument(
        "--follow", action="store_true", help="print progress until the job ends (default: print once)"
    )
    result_parser = add_command("result", "jobs:run_result", "wait for a job, and print its result")
    result_parser.add_argument(
        "--timeout", metavar="SECONDS", type=float, help="the maximum time to wait (default: no limit)"
    )
    cancel_parser = add_command("cancel", "jobs:run_cancel", "stop a job, and keep its journal")
    for subparser in (status_parser, result_parser, cancel_parser):
        subparser.add_argument("id", metavar="ID", help="the job ID that submit printed")
    for subparser in (submit_parser, jobs_parser, status_parser, result_parser, cancel_parser):
        subparser.add_argument(
            "--scheduler", metavar="ADDRESS", required=True, help="the Dask scheduler's address (required)"
        )


def _add_backend_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("execution").add_mutually_exclusive_group()
    group.add_argument(
        "--workers",
        metavar="N",
        type=int,
        default=-1,
        help="the number of local workers (default: one per core)",
    )
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="the address of a Dask scheduler (default: local workers)"
    )


def run_cli(
    arguments: Sequence[str] | None = None, load_module: Callable[[str], ModuleType] = import_module
) -> int:
    """Run the command in `arguments`, by default `sys.argv[1:]`, and return its exit status."""
    options = make_parser().parse_args(arguments)
    options.started_at = monotonic()
    options.arguments = sys.argv[1:] if arguments is None else arguments
    module_name, _, function_name = options.handler.partition(":")
    try:
        with warnings.catch_warnings():
            deduplicate_warnings()
            run_command = getattr(load_module(f"distfs.cli.commands.{module_name}"), function_name)
            run_command(options)
    except Exception as error:
        if isinstance(error, DistfsError) or is_input_error(error) or is_rejected_by_library(error):
            print_diagnostic("error", str(error))
            return INPUT_ERROR_EXIT_STATUS
        traceback.print_exception(error)
        severity = "model error" if is_fit_error(error) else "internal error"
        print_diagnostic(severity, f"{type(error).__name__}: {error}")
        return UNEXPECTED_ERROR_EXIT_STATUS
    except KeyboardInterrupt:
        print("distfs: interrupted", file=sys.stderr)
        return INTERRUPTED_EXIT_STATUS
    return 0


def _import_without_gc(module_name: str) -> ModuleType:
    """Import `module_name`, and exempt its objects, which live until exit, from garbage collection."""
    gc.disable()
    try:
        return import_module(module_name)
    finally:
        gc.freeze()
        gc.enable()


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit with its status."""
    # The resource tracker releases the workers' locks after an abrupt exit, and would report them as leaked.
    os.environ["PYTHONWARNINGS"] = os.environ.get("PYTHONWARNINGS", "") + ",ignore:resource_tracker"
    exit_status = run_cli(load_module=_import_without_gc)
    if exit_status == INTERRUPTED_EXIT_STATUS:  # Dask's exit handler fails if a cluster was still starting
        sys.stdout.flush()
        os._exit(exit_status)
    gc.freeze()  # skips the garbage collections at exit
    sys.exit(exit_status)
