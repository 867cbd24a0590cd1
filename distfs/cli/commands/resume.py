"""`distfs resume`."""

from argparse import Namespace

from distfs.cli.session import print_result, run_in_foreground
from distfs.cli.stored_command import is_comparison_directory
from distfs.runs import RunDirectory
lazy from distfs.cli.commands.compare import resume_comparison
lazy from distfs.cli.commands.submit import resume_job


def run_resume(options: Namespace) -> None:
    if is_comparison_directory(options.target):
        resume_comparison(options)
    elif options.scheduler and not RunDirectory.exists(options.target):
        resume_job(options)
    else:
        directory = RunDirectory(options.target)
        if not directory.read_summary():
            plan = directory.load_plan()
            directory.check_model_code(plan)
            run_in_foreground(plan, directory, options)
        print_result(directory, options)
