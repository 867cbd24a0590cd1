from pathlib import Path

import pytest

from tests.deploy.services import (
    CommandLineClient,
    create_compose_service,
    find_free_port,
    get_listening_hosts,
    load_compose_config,
    run_command,
)


@pytest.mark.parametrize(("tls", "expected"), [(False, [8786, 8787]), (True, [8786])])
def test_only_the_scheduler_is_published_and_only_on_loopback(tls, expected):
    services = load_compose_config(tls)["services"]
    published_ports = [
        (name, port["host_ip"], port["target"])
        for name in services
        for port in services[name].get("ports", [])
    ]
    assert published_ports == [("scheduler", "127.0.0.1", port) for port in expected]
    assert not any("network_mode" in service for service in services.values())


@pytest.mark.parametrize(("tls", "expected"), [(False, {"127.0.0.1"}), (True, {"0.0.0.0"})])
def test_publishing_beyond_loopback_requires_tls(tls, expected):
    scheduler = load_compose_config(tls, DISTFS_PUBLISH="0.0.0.0")["services"]["scheduler"]
    assert {port["host_ip"] for port in scheduler["ports"]} == expected


def test_workers_scale_and_every_service_restarts():
    services = load_compose_config(DISTFS_WORKERS=7)["services"]
    assert services["worker"]["deploy"]["replicas"] == 7
    for service in services.values():
        assert service["restart"] == "unless-stopped"
        assert Path(service["build"]["context"], service["build"]["dockerfile"]).is_file()


def test_with_tls_each_service_requires_encryption_and_mounts_only_its_key():
    for name, service in load_compose_config(tls=True)["services"].items():
        assert service["environment"]["DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION"] == "True"
        key_file = "scheduler.pem" if name == "scheduler" else "worker.pem"
        assert {secret["source"] for secret in service["secrets"]} == {"ca.pem", key_file}


def test_service_commands_run_a_job_and_store_it_on_the_volume(processes, tmp_path, expected_result):
    port = find_free_port()
    config = load_compose_config(
        DISTFS_BIND="127.0.0.1",
        DISTFS_SCHEDULER_HOST="127.0.0.1",
        DISTFS_PORT=port,
        DISTFS_DASHBOARD_PORT=find_free_port(),
    )
    _, *health_check = config["services"]["scheduler"]["healthcheck"]["test"]
    assert run_command(*health_check, check=False).returncode != 0
    for name in config["services"]:
        processes.start_service(name, create_compose_service(config, name, tmp_path))
    for name in ["coordinator", "worker"]:
        processes.wait_for_log_text(name, "Registered to")
    run_command(*health_check)
    assert get_listening_hosts(processes.list_processes()) == {"127.0.0.1"}

    client = CommandLineClient(f"tcp://127.0.0.1:{port}")
    assert client.fetch_result(client.submit_job()) == expected_result
    assert len(list(tmp_path.glob("runs/*/result.json"))) == 1
