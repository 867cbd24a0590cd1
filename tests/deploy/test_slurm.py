import shutil

import psutil
import pytest

from benchmarks.rig import wait_until
from tests.deploy.services import (
    DEPLOY_DIRECTORY,
    CommandLineClient,
    Service,
    build_client_prefix,
    build_environment,
    find_free_port,
    get_listening_hosts,
    run_command,
)

pytest.importorskip("dask_jobqueue", reason="needs dask-jobqueue")

# Stubs of SLURM's commands that run the job script on this machine. A job's id is that of its process group.
STUB_SCRIPTS = {
    "sbatch": 'cp "$1" job.sh; set -m; bash job.sh >job.log 2>&1 & echo $! | tee job.id',
    "scancel": 'kill -- "-$1"; touch cancelled',
}


def test_job_script_starts_workers_that_run_a_job(processes, certificates, tmp_path, expected_result):
    if "lo" not in psutil.net_if_addrs():
        pytest.skip("needs a loopback interface named lo")
    for name, script in STUB_SCRIPTS.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    unquoted_directory = shutil.copytree(certificates, tmp_path / "certificates")  # a path without spaces
    port = find_free_port()
    command = [
        "python",
        DEPLOY_DIRECTORY / "slurm.py",
        "--certificates",
        unquoted_directory,
        "--runs",
        tmp_path / "runs",
    ]
    command += f"--interface lo --port {port} --jobs 1 --cores 2".split()
    processes.start_service("slurm", Service(command, {"PATH": f"{tmp_path}:{build_environment()['PATH']}"}))
    try:
        processes.wait_for_log_text("slurm", f"tls://127.0.0.1:{port}")
        log_path = tmp_path / "job.log"
        wait_until(lambda: log_path.exists() and log_path.read_text().count("Registered to") == 2)
        job_process = psutil.Process(int((tmp_path / "job.id").read_text()))
        assert get_listening_hosts(
            [*processes.list_processes(), job_process, *job_process.children(recursive=True)]
        ) == {"127.0.0.1"}
        client = CommandLineClient(f"tls://127.0.0.1:{port}", build_client_prefix(certificates))
        assert client.fetch_result(client.submit_job()) == expected_result
    finally:
        processes.processes_by_name["slurm"].terminate()
        exit_status = processes.processes_by_name["slurm"].wait(60)
    assert exit_status == 0
    assert (tmp_path / "cancelled").exists()
    assert len(list(tmp_path.glob("runs/*/result.json"))) == 1


@pytest.mark.parametrize(
    ("directory_name", "message"), [("missing", "has no ca.pem"), ("a b", "without spaces")]
)
def test_invalid_certificates_are_rejected(tmp_path, directory_name, message):
    options = ["--certificates", tmp_path / directory_name, "--runs", tmp_path, "--interface", "lo"]
    process = run_command("python", DEPLOY_DIRECTORY / "slurm.py", *options, check=False)
    assert process.returncode == 2
    assert message in process.stderr
