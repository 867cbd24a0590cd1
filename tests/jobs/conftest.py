import pytest

from benchmarks.rig import ProcessCluster


@pytest.fixture
def cluster(tmp_path):
    """Yield a cluster with no workers, whose scheduler cannot import distfs."""
    with ProcessCluster(tmp_path) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    """Yield a cluster with one single-threaded worker, whose scheduler cannot import distfs."""
    with ProcessCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker()
        yield cluster
