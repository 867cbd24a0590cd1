"""The page at /distfs on a scheduler's dashboard, and posting a run's progress to it.

The scheduler may lack distfs, so it is sent a nested function, which is pickled by value. That function
imports nothing more until the page is requested.
"""

import asyncio
import secrets
from concurrent.futures import wait
from contextlib import suppress
from importlib import import_module
from ipaddress import ip_address
from queue import SimpleQueue
from time import time
from typing import Any

import dask
from distributed import Client
from distributed.comm import get_address_host
from distributed.http.utils import get_handlers
from distributed.utils import format_dashboard_link
from tornado import web

from distfs.cluster.versions import run_on_scheduler
from distfs.execution.threads import run_in_background

JOBS_KEY = "distfs-jobs-1"  # in the scheduler's metadata; the suffix is the version of the records
# A handler, not `log_event`: the scheduler would retain the last 1,000 events, each with a complete report.
HANDLER = "distfs_post_3"  # the suffix is the version of its signature
ALLOWED_ORIGINS_SETTING = "distributed.scheduler.dashboard.bokeh-application.allow_websocket_origin"
DASK_ROUTES = [
    f"distributed.http.{name}" for name in ("scheduler.info", "scheduler.json", "health", "statics")
]
MAX_RUNS = 50
TOKEN_BYTES = 16
POST_TIMEOUT_SECONDS = 30
MAX_BLOCKING_SECONDS = 1  # the maximum time that a run blocks on the dashboard


def mount_dashboard(client: Client, is_private_scheduler: bool = False) -> str | None:
    """Mount the page and return its URL, or None if that fails or the scheduler's dashboard is disabled.

    If the scheduler uses TLS, the page requires a token, which only its clients can obtain and which the
    returned URL contains.

    `is_private_scheduler` marks a scheduler that distfs started. There every HTTP route requires the token,
    and Dask's pages are loaded at their first request.
    """

    def mount_page(dask_scheduler: Any) -> tuple[str, int, str | None] | None:
        server = dask_scheduler.http_server
        application = dask_scheduler.http_application
        if HANDLER in dask_scheduler.handlers:
            return server.address, server.port, server.distfs_token
        if not (is_private_scheduler or application.applications):
            return None
        posts_by_run: dict[str, tuple[float, str, str]] = {}
        token = secrets.token_hex(TOKEN_BYTES)
        server.distfs_token = token if dask_scheduler.address.startswith(("tls://", "wss://")) else None
        find_handler = application.find_handler

        class ForbiddenHandler(web.RequestHandler):
            def prepare(self) -> None:
                self.set_status(403)
                self.finish("Missing or invalid token. Open the full address that distfs printed.")

        def find_authorized_handler(request: Any, **options: Any) -> Any:
            """Route `request` if it has the token. A cookie would be sent to all of the host's ports."""
            path_prefix = request.path[1:].split("/")[0].encode()
            candidate_tokens = [*request.query_arguments.get("token", []), path_prefix]
            has_token = any(
                secrets.compare_digest(candidate, token.encode()) for candidate in candidate_tokens
            )
            is_protected = is_private_scheduler or request.path.startswith("/distfs")
            if is_protected and not has_token:
                return application.get_handler_delegate(request, ForbiddenHandler)
            return find_handler(request, **options)

        def store_post(name: str, header_json: str, report_json: str) -> None:
            """Replace the post of the run `name`. The parameter names are the wire format of `HANDLER`."""
            posts_by_run.pop(name, None)
            posts_by_run[name] = (time(), header_json, report_json)
            if len(posts_by_run) > MAX_RUNS:
                oldest_name = next(iter(posts_by_run))
                del posts_by_run[oldest_name]

        def is_allowed_host(request: Any) -> bool:
            """Validate the Host header of `request`, to prevent DNS rebinding."""
            with suppress(ValueError):
                return bool(ip_address(request.host_name.strip("[]")))
            allowed_origins = set(dask.config.get(ALLOWED_ORIGINS_SETTING))
            allows_any_host = "*" in allowed_origins and not ip_address(server.address).is_loopback
            return (
                allows_any_host
                or request.host_name == "localhost"
                or bool(allowed_origins & {request.host, request.host_name})
            )

        def render_response(*arguments: Any) -> tuple[str, str]:
            return import_module("distfs.reporting.dashboard").build_response(*arguments)

        class PageHandler(web.RequestHandler):
            async def get(self, path: str | None) -> None:
                if not is_allowed_host(self.request):
                    raise web.HTTPError(403, reason="This host name is not in allow_websocket_origin")
                jobs = dict(dask_scheduler.get_metadata([JOBS_KEY], {}))
                run_name = self.get_argument("run", "")
                try:  # in a thread, so that rendering does not block scheduling
                    content_type, body = await asyncio.to_thread(
                        render_response, path, run_name, dict(posts_by_run), jobs
                    )
                except ImportError as error:
                    self.set_status(501)
                    content_type = "text/plain"
                    body = f"This page needs distfs and Bokeh on the scheduler: {error}"
                self.set_header("Content-Type", f"{content_type}; charset=utf-8")
                self.set_header("X-Content-Type-Options", "nosniff")
                self.set_header("Referrer-Policy", "no-referrer")
                self.write(body)

        class DaskPagesHandler(web.RequestHandler):
            """Dask's pages cannot forward a query parameter, so the token is their path prefix."""

            async def get(self) -> None:
                dask_pages = await asyncio.to_thread(import_module, "distributed.dashboard.scheduler")
                if not application.applications:
                    application.add_handlers(".*", get_handlers(dask_scheduler, DASK_ROUTES, f"/{token}"))
                    origins = [f"{host}:{server.port}" for host in ("127.0.0.1", "localhost")]
                    with dask.config.set({ALLOWED_ORIGINS_SETTING: origins}):
                        dask_pages.connect(application, server, dask_scheduler, prefix=f"/{token}")
                self.redirect(f"{token}/status")

        if server.distfs_token:
            application.find_handler = find_authorized_handler
        application.add_handlers(".*", [(r"/distfs(?:/(state|script\.js))?", PageHandler)])
        application.add_handlers(".*", [("/distfs/", web.RedirectHandler, {"url": "../distfs"})])
        if is_private_scheduler:
            application.add_handlers(".*", [("/(?:status)?", DaskPagesHandler)])
        dask_scheduler.handlers[HANDLER] = store_post
        return server.address, server.port, server.distfs_token

    with suppress(Exception):
        return _format_page_url(client, *run_on_scheduler(client, mount_page))
    return None


def _format_page_url(client: Client, host: str, port: int, token: str | None) -> str:
    if ip_address(host).is_unspecified:
        host = get_address_host(client.scheduler.address)  # type: ignore[union-attr]
    status_url = format_dashboard_link(f"[{host}]" if ":" in host else host, port)
    base_url = status_url.removesuffix("status").rstrip("/")
    query = f"?token={token}" if token else ""
    return f"{base_url}/distfs{query}"


class DashboardClient:
    """Posts from a background thread, so that a slow or failed scheduler does not block the run."""

    def __init__(self, client: Client, run_name: str) -> None:
        self._client = client
        self._run_name = run_name
        self._post_queue: SimpleQueue[tuple[str, str] | None] = SimpleQueue()  # None is the stop sentinel
        self._url_future = run_in_background(lambda: mount_dashboard(client))
        self._sender_future = run_in_background(self._send_posts)

    @property
    def is_open(self) -> bool:
        return not self._sender_future.done()

    def get_url(self) -> str | None:
        """Return the page's URL, or None if it is not mounted within `MAX_BLOCKING_SECONDS`."""
        return self._url_future.result() if wait([self._url_future], MAX_BLOCKING_SECONDS).done else None

    def post_update(self, header_json: str, report_json: str) -> None:
        """Queue an update of the run's page."""
        self._post_queue.put((header_json, report_json))

    def close(self) -> None:
        self._post_queue.put(None)
        wait([self._sender_future], MAX_BLOCKING_SECONDS)

    def _send_posts(self) -> None:
        is_open = bool(self._url_future.result())
        while is_open:
            items = [self._post_queue.get()]
            items += [self._post_queue.get() for _ in range(self._post_queue.qsize())]
            is_open = None not in items
            posts = [item for item in items if item is not None]
            if posts:
                self._send_post(*posts[-1])  # each post supersedes the previous ones

    def _send_post(self, header_json: str, report_json: str) -> None:
        with suppress(Exception):
            self._client.sync(
                getattr(self._client.scheduler, HANDLER),
                callback_timeout=POST_TIMEOUT_SECONDS,
                name=self._run_name,
                header_json=header_json,
                report_json=report_json,
            )
