"""The read-only HTTP server behind `--serve`."""

import errno
import ipaddress
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from prometheus_client.exposition import choose_encoder

from streammahal.errors import StreamMahalError
from streammahal.web.details import find_incident, incident_details, key_details, overall_details
from streammahal.web.metrics import registry_of
from streammahal.web.monitor import Monitor
from streammahal.web.overview import IncidentTable, overview
from streammahal.web.page import render, to_json

LISTED, MOST_LISTED = 100, 2000
_TEXT = "text/plain; charset=utf-8"


@contextmanager
def serving(monitor: Monitor, host: str, port: int) -> Iterator[str]:
    """Answer requests on other threads, and give the page's URL. Port 0 is any free port."""
    name = f"[{host}]" if ":" in host else host
    try:
        server = _Server(monitor, host, port)
    except (OSError, UnicodeError) as error:
        in_use = getattr(error, "errno", None) == errno.EADDRINUSE
        reason = "the port is in use. Give --serve another" if in_use else getattr(error, "strerror", error)
        raise StreamMahalError(f"cannot serve on {name}:{port}: {reason}.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="serve", daemon=True).start()
        try:
            yield f"http://{name}:{server.server_address[1]}/"
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, monitor: Monitor, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.monitor = monitor
        self.registry = registry_of(monitor)
        self.is_local = _is_loopback(host)
        super().__init__((host, port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):  # the visitor left
            super().handle()

    def do_GET(self) -> None:
        status, kind, body = self._answer()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Requests stay off the terminal, which belongs to the run."""

    def _answer(self) -> tuple[HTTPStatus, str, bytes]:
        monitor = self.server.monitor
        path, _, query = self.path.partition("?")
        match path:
            case "/metrics":
                encode, kind = choose_encoder(self.headers.get("Accept", ""))
                return HTTPStatus.OK, kind, encode(self.server.registry)
            case "/health" | "/healthz":
                problem = monitor.problem()
                status = HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK
                return status, _TEXT, f"{problem or 'ok'}\n".encode()
            case "/" | "/state" | "/key" | "/incident" if self._is_from_elsewhere():
                return HTTPStatus.FORBIDDEN, _TEXT, b"Open this page as localhost, or give --serve a host.\n"
            case "/":
                return HTTPStatus.OK, "text/html; charset=utf-8", render("monitor", monitor.title, None)
            case "/state" | "/key" | "/incident":
                with monitor.lock:
                    data = _data(monitor, path, dict(parse_qsl(query, keep_blank_values=True)))
                return HTTPStatus.OK, "application/json", to_json(data)
        return HTTPStatus.NOT_FOUND, _TEXT, b"There are /, /metrics and /health.\n"

    def _is_from_elsewhere(self) -> bool:
        """A site that points its own name at loopback could otherwise read keys and values."""
        try:
            return self.server.is_local and not _is_loopback(urlsplit(f"//{self.headers['Host']}").hostname)
        except ValueError:
            return True


def _data(monitor: Monitor, path: str, asked: dict[str, str]) -> object:
    key = asked.get("key")
    if path == "/incident":
        held = find_incident(IncidentTable(monitor), key, asked.get("incident", ""))
        return held and incident_details(held)
    if path == "/key":
        return overall_details(monitor) if key is None else key_details(monitor, IncidentTable(monitor), key)
    digits = asked.get("most", "")[:9]
    most = min(int(digits), MOST_LISTED) if digits.isdecimal() else LISTED
    return overview(monitor, find=asked.get("find", ""), incidents=most, keys=most)


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
