"""`distfs compare`."""

import json
from argparse import Namespace
from contextlib import chdir, nullcontext

import fsspec

from distfs.cli.inputs import load_input
from distfs.cli.leakage import audit_input
from distfs.cli.main import make_parser
from distfs.cli.planning import draw_command_splits, make_config, make_search
from distfs.cli.session import open_backend, suggest_resume_on_failure
from distfs.cli.stored_command import COMMAND_FILE, check_inputs_preserved, load_command, store_command
from distfs.data.sources import redact_credentials
from distfs.data.writer import is_within, stage_output
from distfs.errors import InputError
from distfs.model_selection.comparison import ComparisonRunner
from distfs.reporting.text import print_to_stderr
from distfs.runner import Display
from distfs.runs import RunDirectory, create_run_url
from distfs.runs.ownership import (
    COMPARISON_FILES,
    check_absent,
    check_replaceable,
    is_written_by_distfs,
    write_output,
)
from distfs.runs.storage import StorageDirectory, open_directory

TABLE_FILE = "comparison.csv"


def run_compare(options: Namespace, input_directory: str | None = None) -> None:
    """Run a comparison. On resume, relative DATA and --test paths resolve against `input_directory`."""
    directory = open_directory(options.out or create_run_url())
    searches = {label: make_search(*method) for label, *method in options.search}
    with chdir(input_directory) if input_directory else nullcontext():
        _check_outputs(options, directory)
        loaded_input = audit_input(load_input(options), options)
    config = make_config(loaded_input, options, next(iter(searches.values())))
    splits = draw_command_splits(loaded_input, options, options.outer)
    runner = ComparisonRunner(
        config, searches, loaded_input.dataset, splits, options.at_size, options.at_score
    )
    command_storage = nullcontext() if input_directory else store_command(directory, options.arguments)
    with open_backend(options) as backend, command_storage:
        print_to_stderr(f"The comparison is stored in {directory.url}.")
        with suggest_resume_on_failure(directory.url):
            comparison = runner.run(backend, directory.url, Display(shows_progress=True))
    comparison.summary["n_rows"] = loaded_input.table.row_count  # excludes the rows of --test
    comparison.summary["reading"] = loaded_input.report
    json_text = json.dumps(comparison.summary)
    csv_bytes = comparison.to_csv().encode()
    write_output(directory, "comparison.json", json_text.encode())
    write_output(directory, TABLE_FILE, csv_bytes)
    print(json_text if options.json else comparison)
    if options.csv:
        try:
            with stage_output(options.csv) as temporary_path:
                temporary_path.write_bytes(csv_bytes)
        except (OSError, ImportError, ValueError) as error:
            raise InputError(f"--csv: {error}. The table is in {directory.url}/{TABLE_FILE}.") from error


def _check_outputs(options: Namespace, directory: StorageDirectory) -> None:
    """Raise InputError if the comparison would overwrite an input, or a file that it did not write."""
    check_inputs_preserved(options, "--out", options.out, COMPARISON_FILES)
    check_inputs_preserved(options, "--csv", options.csv)
    if RunDirectory.exists(directory.url):
        raise InputError(
            f"--out={redact_credentials(directory.url)!r} contains a run of distfs select. "
            "Specify another directory."
        )
    if directory.has_entry(COMMAND_FILE):
        check_replaceable(directory, *COMPARISON_FILES)
    else:
        check_absent(directory, *COMPARISON_FILES)
    if options.csv and is_within(options.csv, directory.url):
        filesystem, path = fsspec.url_to_fs(options.csv)
        if filesystem.isfile(path) and not is_written_by_distfs(TABLE_FILE, filesystem.cat_file(path)):
            raise InputError(
                f"--csv={redact_credentials(options.csv)!r} is invalid: that file in --out is not a "
                "comparison's table, and would be overwritten."
            )


def resume_comparison(options: Namespace) -> None:
    """Repeat the command stored in `options.target`, on the backend that `options` specify."""
    directory = open_directory(options.target)
    arguments, working_directory = load_command(directory)
    stored_options = make_parser().parse_args(arguments)
    stored_options.arguments = arguments
    stored_options.out = directory.url
    stored_options.json = options.json
    stored_options.workers = options.workers
    stored_options.scheduler = options.scheduler
    if stored_options.csv:  # a resume writes only inside the comparison's directory
        print_to_stderr(f"The stored --csv is ignored. The table is written to {directory.url}/{TABLE_FILE}.")
        stored_options.csv = None
    run_compare(stored_options, working_directory)
