"""Run the Python and shell blocks of the given pages, or of the README and the whole manual.

docs/internals/development.md gives the rules for writing a block.
"""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from types import ModuleType

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from distfs.cli.main import make_parser

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
BLOCK_PATTERN = re.compile(
    r"^(?P<skip_marker><!-- snippet: skip \(.+\) -->\n)?```(?P<language>.*)\n(?P<code>(?s:.*?))^```$",
    re.MULTILINE,
)
# The arguments of a `distfs` command, up to a comment, a redirection or the end of the command.
COMMAND_PATTERN = re.compile(r"(?:^|&& |\$\()(?:\.venv/bin/)?distfs ([^\n#&|;>)]+)", re.MULTILINE)
NON_CODE_LANGUAGES = ("text", "{eval-rst}")
SHELL_PROCESS_COUNT = 2
SHELL_TIMEOUT_SECONDS = 600
ROW_COUNT = 200
FEATURE_COUNT = 20


@dataclass(frozen=True)
class Snippet:
    page: Path
    line_number: int  # of the opening fence
    language: str
    code: str
    is_skipped: bool

    @property
    def aligned_code(self) -> str:
        """The code after enough empty lines that an error gives the line number in the page."""
        return "\n" * self.line_number + self.code


def read_snippets(page: Path) -> list[Snippet]:
    """Return the code blocks of `page`. An unknown language is an error, since its block would not run."""
    text = page.read_text("utf-8")
    snippets = []
    for match in BLOCK_PATTERN.finditer(text):
        language = match["language"]
        line_number = text.count("\n", 0, match.start("code"))
        if language in ("python", "sh"):
            snippets.append(Snippet(page, line_number, language, match["code"], bool(match["skip_marker"])))
        elif language not in NON_CODE_LANGUAGES:
            sys.exit(f"{page}:{line_number}: the block's language is {language!r}. Use python, sh or text.")
    return snippets


def check_syntax(snippet: Snippet) -> None:
    """Parse `snippet` and its `distfs` commands, without running them."""
    if snippet.language == "python":
        compile(snippet.aligned_code, snippet.page, "exec")
        return
    subprocess.run(["bash", "-n", "-c", snippet.aligned_code, snippet.page], check=True)
    for arguments in COMMAND_PATTERN.findall(snippet.code):
        try:
            make_parser().parse_args(shlex.split(arguments))
        except SystemExit as error:
            if error.code:  # --help and --version exit with 0
                sys.exit(f"{snippet.page}:{snippet.line_number}: `distfs {arguments}` is invalid.")


def write_example_tables(directory: Path) -> None:
    """Write the tables that docs/guides/index.md describes."""
    X, y = make_classification(ROW_COUNT, FEATURE_COUNT, n_informative=4, random_state=0)
    features = pd.DataFrame(X).add_prefix("feature")
    features.to_csv(directory / "new.csv", index_label="id")
    table = features.assign(label=y)
    table.to_csv(directory / "table.csv", index=False)
    table.to_parquet(directory / "table.parquet")

    generator = np.random.default_rng(0)
    customers = pd.DataFrame(
        {
            "city": generator.choice(["Lima", "Oslo", "Pune"], ROW_COUNT),
            "age": generator.uniform(20, 70, ROW_COUNT),
            "pay": generator.normal(50 + 10 * y, 10),
            "label": y,
        }
    )
    customers.to_csv(directory / "customers.csv", index=False)


@contextmanager
def start_cluster(directory: Path) -> Iterator[str]:
    """Run `distfs cluster` in `directory` on a free port, and yield its address."""
    command = ["distfs", "cluster", "--workers", "1", "--port", "0"]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            if not address:
                sys.exit(f"`{shlex.join(command)}` exited without printing an address.")
            yield address
        finally:
            process.terminate()


def run_shell_snippets(snippets: list[Snippet], directory: Path) -> subprocess.CompletedProcess[str]:
    """Run the `sh` blocks among `snippets` as one script, and capture its output."""
    script = "".join(snippet.code for snippet in snippets if snippet.language == "sh")
    return subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", script],
        cwd=directory,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=SHELL_TIMEOUT_SECONDS,
    )


def run_python_snippets(snippets: list[Snippet], directory: Path) -> None:
    """Run the `python` blocks among `snippets` in this process, so that pages share the import time."""
    runner_module = sys.modules["__main__"]
    page_module = ModuleType("__main__")  # so that its classes are pickled by value, as a script's are
    sys.modules["__main__"] = page_module
    try:
        with chdir(directory):
            for snippet in snippets:
                if snippet.language == "python":
                    exec(compile(snippet.aligned_code, snippet.page, "exec"), vars(page_module))
    finally:
        sys.modules["__main__"] = runner_module


def load_runnable_snippets(pages: list[Path]) -> dict[Path, list[Snippet]]:
    """Check the syntax of every block in `pages`, and return those that are not skipped, by page."""
    snippets_by_page: dict[Path, list[Snippet]] = {}
    for page in pages:
        for snippet in read_snippets(page):
            check_syntax(snippet)
            if not snippet.is_skipped:
                snippets_by_page.setdefault(page, []).append(snippet)
    return snippets_by_page


def run_pages(pages: list[Path]) -> None:
    """Run the blocks of each of `pages` in a temporary directory, and exit at the first failure."""
    snippets_by_page = load_runnable_snippets(pages)
    with ExitStack() as stack:
        temporary_root = Path(stack.enter_context(TemporaryDirectory()))
        os.environ["XDG_STATE_HOME"] = str(temporary_root / "state")
        os.environ["DISTFS_RUNS"] = str(temporary_root / "runs")
        if any("SCHEDULER" in snippet.code for snippets in snippets_by_page.values() for snippet in snippets):
            os.environ["SCHEDULER"] = stack.enter_context(start_cluster(temporary_root))

        pool = ThreadPoolExecutor(SHELL_PROCESS_COUNT)
        stack.callback(pool.shutdown, cancel_futures=True)
        page_runs = []
        for index, (page, snippets) in enumerate(snippets_by_page.items()):
            directory = temporary_root / f"page-{index}"
            directory.mkdir()
            write_example_tables(directory)
            page_runs.append((page, directory, pool.submit(run_shell_snippets, snippets, directory)))

        for page, directory, shell_future in page_runs:
            shell_result = shell_future.result()
            print(f"==> {page}\n{shell_result.stdout}", flush=True)
            if shell_result.returncode:
                sys.exit(f"{page}: a shell block exited with status {shell_result.returncode}.")
            run_python_snippets(snippets_by_page[page], directory)


def main() -> None:
    start_time = monotonic()
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    pages = [Path(argument).resolve() for argument in sys.argv[1:]]
    run_pages(pages or [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/**/*.md"))])
    print(f"The snippets passed in {monotonic() - start_time:.0f} s.")


if __name__ == "__main__":
    main()
