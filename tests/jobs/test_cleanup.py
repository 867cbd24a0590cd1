"""The resources that remain after a client is killed or a job fails."""

import gc

from sklearn.naive_bayes import GaussianNB

import distfs
from benchmarks.rig import PROCESS_CONTEXT, SleepingClassifier, kill_process, read_fits, wait_until
from distfs import FeatureSelector
from tests.tables import make_classification

X, y = make_classification(60)


def run_slow_fit(address, log_path):
    FeatureSelector(SleepingClassifier(str(log_path), 0.2), scheduler=address, cv=2).fit(X, y)


def count_task_runners():
    gc.collect()
    return sum(type(instance).__name__ == "TaskRunner" for instance in gc.get_objects())


def test_killed_fit_leaves_no_table_on_the_cluster(shared_cluster, tmp_path):
    log_path = tmp_path / "fits"
    process = PROCESS_CONTEXT.Process(target=run_slow_fit, args=(shared_cluster.address, log_path))
    process.start()
    try:
        wait_until(lambda: read_fits(log_path))
        assert shared_cluster.list_retained_resources()
        assert any(shared_cluster.client.run(count_task_runners).values())
    finally:
        kill_process(process)
    wait_until(lambda: not shared_cluster.list_retained_resources(), timeout=30)
    wait_until(lambda: not any(shared_cluster.client.run(count_task_runners).values()), timeout=30)


class TransientlyFailingClassifier(GaussianNB):
    """Raises an error in `fit` while the file `path` exists."""

    def __init__(self, path=None):
        super().__init__()
        self.path = path

    def fit(self, X, y):
        if self.path.exists():
            raise RuntimeError("transient failure")
        return super().fit(X, y)


def wait_for_final_state(job):
    return list(job.follow())[-1]["state"]


def test_failed_job_is_resumable_after_a_failed_resume_and_a_scheduler_restart(cluster, tmp_path):
    marker_path = tmp_path / "marker"
    output_directory = tmp_path / "output"
    selector = FeatureSelector(TransientlyFailingClassifier(marker_path), "sfs", n_features_to_select=1, cv=2)
    job = distfs.submit(selector, X, y, scheduler=cluster.address, out=output_directory)
    marker_path.touch()
    worker_name = cluster.add_worker()
    assert wait_for_final_state(job) == "failed"
    marker_path.unlink()

    kill_process(cluster.workers.pop(worker_name))
    cluster.restart_scheduler()
    job.resume()  # with no worker, so the record has no journal
    unmounted_directory = output_directory.rename(tmp_path / "unmounted")
    cluster.add_worker()
    assert wait_for_final_state(job) == "failed"

    unmounted_directory.rename(output_directory)
    job.resume()
    assert len(job.result()["features"]) == 1
    assert not list(output_directory.glob("data-*"))
