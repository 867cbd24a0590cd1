"""`distfs report`."""

import json
from argparse import Namespace

from distfs.cli.stored_command import open_run
from distfs.reporting.text import escape_control_characters


def run_report(options: Namespace) -> None:
    report_url = open_run(options.directory).write_report()
    print(json.dumps({"report": report_url}) if options.json else escape_control_characters(report_url))
