import json

import pandas as pd
from sklearn.datasets import load_iris

from distfs.cli.main import run_cli


def test_nested_tuned_job_matches_select_and_stores_a_model(shared_cluster, tmp_path, monkeypatch, capfd):
    def run_command(command_line):
        assert run_cli(command_line.split()) == 0
        return json.loads(capfd.readouterr().out)

    monkeypatch.setenv("DISTFS_RUNS", str(tmp_path))
    options = "sklearn:iris -k 2 --cv 2 --assess nested --tune --json"
    scheduler_option = f"--scheduler {shared_cluster.address}"
    job_id = run_command(f"submit {options} {scheduler_option}")["id"]
    actual = run_command(f"result {job_id} {scheduler_option} --json")
    assert actual == run_command(f"select {options} --workers 1")
    run_directory = run_command(f"status {job_id} {scheduler_option} --json")["journal"]
    run_command(f"apply {run_directory} sklearn:iris --predict --json --out {tmp_path}/predictions.csv")
    assert (pd.read_csv(tmp_path / "predictions.csv")["prediction"] == load_iris().target).mean() > 0.9
