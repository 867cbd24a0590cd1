"""`distfs apply`."""

import json
import os
import re
import shlex
import sys
from argparse import Namespace
from dataclasses import replace

import fsspec

from distfs.cli.application import TableTransformer, get_stored_reading
from distfs.cli.reading_arguments import make_reading
from distfs.cli.stored_command import open_run
from distfs.data.options import Reading
from distfs.data.sources import redact_credentials
from distfs.data.writer import is_within, write_partitions
from distfs.errors import InputError
from distfs.reporting.text import print_to_stderr
from distfs.runs.model import load_model
from distfs.runs.storage import open_directory

TABLE_NAME = re.compile(r"\.(csv|parquet|pq)(\.\w+)?$", re.IGNORECASE)  # matches none of a run's files


def _check_output_path(output_url: str, data_url: str, run_url: str) -> None:
    """Raise InputError if writing `output_url` would modify the input or a file of the run."""
    prefix = f"--out: {redact_credentials(output_url)!r} would change"
    if is_within(output_url, data_url):
        raise InputError(f"{prefix} the input.")
    if not is_within(output_url, run_url):
        return
    filesystem, run_path = fsspec.url_to_fs(run_url)
    run_entries = [path for path in filesystem.ls(run_path, detail=False) if not TABLE_NAME.search(path)]
    is_run_file = any(is_within(output_url, filesystem.unstrip_protocol(path)) for path in run_entries)
    if is_run_file or not TABLE_NAME.search(output_url):
        raise InputError(f"{prefix} the run's files. Specify a .csv or a .parquet file outside them.")


def _merge_reading_options(stored_reading: Reading, new_reading: Reading) -> Reading:
    """Return `stored_reading`, updated with the non-default fields of `new_reading`."""
    defaults = vars(Reading())
    overrides = {name: value for name, value in vars(new_reading).items() if value != defaults[name]}
    overrides["types"] = {**stored_reading.types, **new_reading.types}
    return replace(stored_reading, **overrides)


def run_apply(options: Namespace) -> None:
    if options.json and not options.out:
        raise InputError("--json describes what was written, so it needs --out.")
    directory = open_run(options.directory)
    summary = directory.read_summary()
    if not summary:
        raise InputError(
            f"The run is unfinished. Continue it with: distfs resume {shlex.quote(directory.url)}"
        )
    if options.out:
        _check_output_path(options.out, options.data, directory.url)
    read_options = _merge_reading_options(get_stored_reading(summary), make_reading(options))
    model = load_model(open_directory(directory.url)) if options.predict else None
    transformer = TableTransformer(summary, read_options, options.keep, model)
    try:
        row_count = write_partitions(transformer.transform_partitions(options.data), options.out)
    except BrokenPipeError:  # as when piped to `head`; Python would report it again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    warnings = transformer.get_warnings()
    for warning in warnings:
        print_to_stderr(f"Warning: {warning}")
    if options.json:
        print(json.dumps({"n_rows": row_count, "features": summary["features"], "warnings": warnings}))
    elif options.out:
        print_to_stderr(f"Wrote {row_count:,} rows to {redact_credentials(options.out)}.")
