import asyncio
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection
from threading import Semaphore
from urllib.parse import urlsplit

import pytest
from distributed import Client, LocalCluster
from sklearn.naive_bayes import GaussianNB

from benchmarks.rig import SleepingClassifier, wait_until
from distfs import FeatureSelector, submit
from distfs.cli.main import run_cli
from distfs.cluster import dashboard_routes
from distfs.cluster.connection import start_local_cluster
from distfs.cluster.credentials import generate_security
from distfs.events import Accepted
from distfs.reporting import dashboard_publisher
from distfs.reporting.text import escape_control_characters


@pytest.fixture(scope="module")
def client():
    with start_local_cluster(1, processes=False) as client:
        yield client


def create_selector(address, **options):
    return FeatureSelector(GaussianNB(), "sfs", n_features_to_select=5, scheduler=address, **options)


def fetch_url(url, **headers):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc)
    connection.request("GET", f"{parts.path}?{parts.query}", headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def get_state_url(client):
    return dashboard_routes.mount_dashboard(client).replace("?", "/state?")


def test_page_opened_during_a_run_shows_the_history_and_updates(page, client, unsafe_table, monkeypatch):
    monkeypatch.setattr(dashboard_publisher, "POST_SECONDS", 0)
    permits = Semaphore(2)

    def wait_for_permit(event):
        if isinstance(event, Accepted):
            permits.acquire(timeout=60)

    sizes_expression = "documents.curve?.get_model_by_name('points').data.x"
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        stack.callback(permits.release, 10)
        fit_future = pool.submit(
            create_selector(client.scheduler.address, callbacks=[wait_for_permit]).fit, *unsafe_table
        )
        address = dashboard_routes.mount_dashboard(client)
        wait_until(
            lambda: (
                "curve" in (series := json.loads(fetch_url(get_state_url(client))[1])["series"])
                and "path" in series
            )
        )
        page.goto(address)
        page.wait_for_selector("#overview .running")
        page.wait_for_function(f"() => {sizes_expression}.join() === '1,2'")
        assert page.locator("#leaders bdi").count() == 3
    selector = fit_future.result()
    page.wait_for_selector("#overview .finished")
    page.wait_for_function(f"() => {sizes_expression}.join() === '1,2,3,4,5'")
    assert page.inner_text("#scored") == str(selector.n_evaluations_)
    assert page.locator(".names li").all_text_contents() == [
        escape_control_characters(name) for name in unsafe_table[0]
    ]


def test_job_is_listed_and_writes_a_report(client, unsafe_table, tmp_path, monkeypatch):
    monkeypatch.setenv("DISTFS_RUNS", str(tmp_path))
    job = submit(create_selector(client.scheduler.address), *unsafe_table)
    job.result()
    state = json.loads(fetch_url(f"{get_state_url(client)}&run={job.id}")[1])
    assert f'href="#{job.id}" aria-current' in state["html"]
    assert state["series"]["curve"]["points"]["x"] == [1, 2, 3, 4, 5]
    assert "Selected 5 of 5 features" in (tmp_path / job.id / "report.html").read_text("utf-8")


def test_verbose_local_fit_prints_the_dashboard_url(unsafe_table, capsys):
    responses = []

    def fetch_dashboard(event):
        if isinstance(event, Accepted) and not responses:
            responses.append(
                fetch_url(re.search(r"http://127\.0\.0\.1:\d+/distfs\S+", capsys.readouterr().err)[0])
            )

    create_selector(None, n_jobs=1, verbose=1, callbacks=[fetch_dashboard]).fit(*unsafe_table)
    assert responses[0][0] == 200


def test_foreign_host_header_is_rejected_and_dask_pages_load_lazily(client):
    address = dashboard_routes.mount_dashboard(client)
    assert fetch_url(get_state_url(client), Host="elsewhere.example")[0] == 403
    assert fetch_url(get_state_url(client), Host="localhost:1234")[0] == 200
    status_url = address.replace("distfs", "status")
    assert [fetch_url(status_url)[0] for _ in range(2)] == [302, 302]
    [bokeh_application] = client.cluster.scheduler.http_application.applications
    port = urlsplit(address).port
    assert set(bokeh_application.websocket_origins) == {f"127.0.0.1:{port}", f"localhost:{port}"}


def test_link_to_dask_pages_includes_the_token(browser, client):
    with browser.new_page() as browser_page:
        browser_page.goto(dashboard_routes.mount_dashboard(client))
        with browser_page.expect_websocket() as websocket_info:
            browser_page.click("#dask")
        websocket_info.value.wait_for_event("framereceived")
        assert "Dask" in browser_page.title()


@pytest.mark.parametrize("query", ["", "?token=", "?token=0123", "?token=%C3%A9"])
def test_every_route_requires_the_token(client, query):
    base_url, _, token = dashboard_routes.mount_dashboard(client).partition("/distfs?token=")
    assert fetch_url(f"{base_url}/status?token={token}")[0] == 302  # loads Dask's routes
    assert fetch_url(f"{base_url}/{token}/json/identity.json")[0] == 200
    paths = ["", "distfs", "distfs/state", "status", "status/ws", "sitemap.json", "0123/json/identity.json"]
    for path in paths:
        status, text = fetch_url(f"{base_url}/{path}{query}")
        assert (status, token in text) == (403, False), path


def test_page_on_an_external_tls_scheduler_requires_a_token():
    options = {"protocol": "tls://", "security": generate_security(), "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster, set_as_default=False) as client:
        address = dashboard_routes.mount_dashboard(client)
        assert fetch_url(address)[0] == 200
        assert fetch_url(address.partition("?")[0])[0] == 403
        assert fetch_url(cluster.dashboard_link)[0] == 200


def test_page_and_job_status_show_cautions(client, unsafe_table, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DISTFS_RUNS", str(tmp_path))
    X, y = unsafe_table
    X = X.assign(row_id=range(len(X)))
    address = client.scheduler.address
    with pytest.warns(UserWarning, match="identifiers"):
        job = submit(create_selector(address).set_params(estimator=SleepingClassifier(seconds=0.2)), X, y)
    [caution] = next(status for status in job.follow() if status["progress"])["cautions"]
    assert "row_id" in caution
    wait_until(lambda: "are identifiers" in fetch_url(f"{get_state_url(client)}&run={job.id}")[1])
    for command in (["jobs"], ["status", job.id], ["cancel", job.id]):
        assert run_cli([*command, "--scheduler", address]) == 0
        assert caution in capsys.readouterr().out


def test_scheduler_retains_only_the_latest_runs(client):
    post_update = client.cluster.scheduler.handlers[dashboard_routes.HANDLER]
    for run_index in range(dashboard_routes.MAX_RUNS + 5):
        post_update(
            f"run-{run_index}", json.dumps({"title": "t", "state": "failed", "started_at": ""}), "null"
        )
    html = json.loads(fetch_url(get_state_url(client))[1])["html"]
    assert '"#run-4"' not in html
    assert '"#run-5"' in html


@pytest.mark.parametrize(
    "handler", [lambda **_: 1 / 0, lambda **_: asyncio.sleep(3600)], ids=["fails", "hangs"]
)
def test_faulty_dashboard_handler_does_not_fail_or_block_a_fit(unsafe_table, handler):
    with start_local_cluster(1, processes=False) as client:
        client.cluster.scheduler.handlers[dashboard_routes.HANDLER] = handler
        assert create_selector(client.scheduler.address).fit(*unsafe_table).support_.all()


@pytest.mark.parametrize("has_dashboard", [False, True])
def test_a_scheduler_without_distfs_or_without_a_dashboard_runs_the_fit(
    unsafe_table, monkeypatch, has_dashboard
):
    monkeypatch.setitem(sys.modules, "distfs.reporting.dashboard", None)
    loopback_options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    options = {"n_workers": 1, "processes": False, "scheduler_kwargs": {"dashboard": has_dashboard}}
    with LocalCluster(**loopback_options, **options) as cluster, Client(cluster, set_as_default=False):
        assert create_selector(cluster.scheduler_address).fit(*unsafe_table).support_.all()
        status, text = fetch_url(f"http://127.0.0.1:{cluster.scheduler.http_server.port}/distfs")
    assert (status, "needs distfs" in text) == ((501, True) if has_dashboard else (404, False))


def test_throughput_history_of_a_long_run_is_bounded():
    throughput = dashboard_publisher.ThroughputHistory()
    for second in range(1, 400):
        throughput.counts[str(second % 50)] += 10
        snapshot = throughput.take_snapshot(second)
    assert len(snapshot["seconds"]) <= dashboard_publisher.MAX_SAMPLES
    assert len(snapshot["workers"]) == dashboard_publisher.MAX_WORKERS
    assert snapshot["rate"] == pytest.approx(10)
