import pytest
import yaml

from tests.deploy.network import SCHEDULER_EXTERNAL_IP, SCHEDULER_INTERNAL_IP, create_private_network
from tests.deploy.services import (
    DEPLOY_DIRECTORY,
    CommandLineClient,
    Service,
    build_client_prefix,
    resolve_mounts,
)

MANIFEST_DIRECTORY = DEPLOY_DIRECTORY / "kubernetes"
MANIFEST_FILES = yaml.safe_load((MANIFEST_DIRECTORY / "kustomization.yaml").read_text())["resources"]
RESOURCES = [
    item for name in MANIFEST_FILES for item in yaml.safe_load_all((MANIFEST_DIRECTORY / name).read_text())
]


def get_resources(kind):
    return {item["metadata"]["name"]: item for item in RESOURCES if item["kind"] == kind}


PODS = {name: item["spec"]["template"] for name, item in get_resources("Deployment").items()}


def select_pods(labels):
    return {name for name, pod in PODS.items() if labels.items() <= pod["metadata"]["labels"].items()}


def create_pod_service(name, certificates, claims_directory):
    """Return the pod `name` with the mount points in its environment replaced by their sources."""
    pod = PODS[name]["spec"]
    [container] = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = {}
    for mount in container["volumeMounts"]:
        volume = volumes[mount["name"]]
        mount_path = mount["mountPath"]
        if "secret" in volume:
            for item in volume["secret"]["items"]:
                mounts[f"{mount_path}/{item['path']}"] = certificates / item["key"]
        else:
            mounts[mount_path] = claims_directory / volume["persistentVolumeClaim"]["claimName"]
    settings = get_resources("ConfigMap")[container["envFrom"][0]["configMapRef"]["name"]]["data"]
    variables = resolve_mounts(settings, mounts)
    [host] = get_resources("Service")
    variables["DASK_SCHEDULER_ADDRESS"] = settings["DASK_SCHEDULER_ADDRESS"].replace(
        host, SCHEDULER_INTERNAL_IP
    )
    return Service(container["command"] + container["args"], variables)


def test_manifests_match_the_kubernetes_schemas():
    schemas = pytest.importorskip("kubernetes_validate", reason="needs kubernetes-validate")
    for item in RESOURCES:
        schemas.validate(item, "1.34", strict=True)


def test_only_the_scheduler_is_a_service_and_only_inside_the_cluster():
    [service] = get_resources("Service").values()
    assert service["spec"]["type"] == "ClusterIP"
    assert select_pods(service["spec"]["selector"]) == {"distfs-scheduler"}


def test_network_policies_select_every_pod_and_allow_only_labelled_sources():
    policies = [policy["spec"] for policy in get_resources("NetworkPolicy").values()]
    covered_pods = {name for policy in policies for name in select_pods(policy["podSelector"]["matchLabels"])}
    assert covered_pods == set(PODS)
    for rule in [rule for policy in policies for rule in policy["ingress"]]:
        assert rule["from"]
        assert all(source["podSelector"]["matchLabels"] for source in rule["from"])


@pytest.fixture
def network():
    with create_private_network(["coordinator", "worker"]) as network:
        yield network


def test_pod_commands_run_a_job(network, processes, certificates, tmp_path, expected_result):
    for role in ["scheduler", "coordinator", "worker"]:
        processes.start_service(
            role,
            create_pod_service(f"distfs-{role}", certificates, tmp_path / "claims"),
            network.get_command_prefix(role),
        )
    for role in ["coordinator", "worker"]:
        processes.wait_for_log_text(role, "Registered to")
    client = CommandLineClient(
        f"tls://{SCHEDULER_EXTERNAL_IP}:8786",
        [*network.get_command_prefix("client"), *build_client_prefix(certificates)],
    )
    assert client.fetch_result(client.submit_job()) == expected_result
    assert len(list(tmp_path.glob("claims/distfs-runs/*/result.json"))) == 1
