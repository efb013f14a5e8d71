"""The HTTP endpoint: /metrics for Prometheus, and /healthz."""

import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus

from prometheus_client import MetricsHandler, disable_created_metrics

from stylobate.daemon import metrics

_REQUEST_SECONDS_MAX = 10
_STOP_POLL_SECONDS = 0.2


@contextmanager
def serve_monitoring(
    address: tuple[str, int], find_problem: Callable[[], str | None]
) -> Iterator[tuple[str, int]]:
    """Serve while the block runs, and give the address: port 0 asks for any free one."""

    class Handler(MetricsHandler):
        timeout = _REQUEST_SECONDS_MAX

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path != "/healthz":
                self._answer(HTTPStatus.NOT_FOUND, "try /metrics or /healthz")
            elif problem := find_problem():
                self._answer(HTTPStatus.SERVICE_UNAVAILABLE, problem)
            else:
                self._answer(HTTPStatus.OK, "ok")

        def _answer(self, status: HTTPStatus, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

    class Endpoint(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    disable_created_metrics()  # type: ignore[no-untyped-call]
    metrics.HEALTHY.set_function(lambda: find_problem() is None)
    with Endpoint(address, Handler) as endpoint:
        threading.Thread(
            target=endpoint.serve_forever,
            args=[_STOP_POLL_SECONDS],
            name="stylobate-metrics",
            daemon=True,
        ).start()
        try:
            yield address[0], endpoint.server_address[1]
        finally:
            endpoint.shutdown()
