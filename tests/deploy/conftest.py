import shutil

import pytest

from tests.deploy.services import (
    DEPLOY_DIRECTORY,
    SELECT_ARGUMENTS,
    ServiceProcesses,
    parse_result,
    run_command,
)


@pytest.fixture
def processes(tmp_path):
    service_processes = ServiceProcesses(tmp_path)
    yield service_processes
    service_processes.kill_processes()


@pytest.fixture
def certificates(tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    run_command(DEPLOY_DIRECTORY / "make-certificates.sh", tmp_path / "test certificates")
    return tmp_path / "test certificates"


@pytest.fixture(scope="session")
def expected_result(tmp_path_factory):
    """The result of a local run with the arguments of the submitted jobs."""
    runs_directory = tmp_path_factory.mktemp("runs")
    return parse_result(
        run_command(
            "distfs", "select", *SELECT_ARGUMENTS, "--workers", "1", "--json", DISTFS_RUNS=runs_directory
        )
    )
