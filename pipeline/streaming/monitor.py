"""The HTTP port of a service: /metrics, /healthz and /readyz."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from pipeline.errors import UserError

Check = Callable[[], str | None]  # what is wrong, if anything


@contextmanager
def serve_http(
    host: str, port: int, registry: CollectorRegistry, unhealthy: Check, unready: Check
) -> Iterator[None]:
    """The checks and the registry's collectors are called from the server's threads."""
    ProcessCollector(namespace="riverhead", registry=registry)
    checks = {"/healthz": unhealthy, "/readyz": unready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = urlsplit(self.path).path
            if path == "/metrics":
                self._answer(HTTPStatus.OK, generate_latest(registry))
            elif path not in checks:
                self._answer(HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n")
            elif problem := checks[path]():
                self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}\n".encode())
            else:
                self._answer(HTTPStatus.OK, b"ok\n")

        def _answer(self, status: HTTPStatus, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Scrapes are not worth a line each."""

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise UserError(
            f"cannot serve metrics on {host}:{port} ({error.strerror}): "
            "choose another --metrics-port or --metrics-host"
        ) from error
    Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
