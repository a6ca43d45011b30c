import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Inbox(ThreadingHTTPServer):
    """A receiver on loopback. `reply(body)` gives the status, and may add headers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/hook/s3cret"
        self.reply = lambda body: (200, {})
        self.attempts = []
        self.bodies = []

    @property
    def incidents(self):
        return [(each["id"], each["status"]) for body in self.bodies for each in body["incidents"]]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.attempts.append((time.monotonic(), self.path, self.headers))
        status, headers = self.server.reply(body)
        if status in (200, 202):
            self.server.bodies.append(body)
        self.send_response(status)
        content = json.dumps({"requestId": "r1"}).encode() if status == 202 else b"ok"
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def new_inbox():
    made = []

    def make():
        made.append(Inbox())
        threading.Thread(target=made[-1].serve_forever, args=(0.02,), daemon=True).start()
        return made[-1]

    yield make
    for inbox in made:
        inbox.shutdown()
        inbox.server_close()


@pytest.fixture
def inbox(new_inbox):
    return new_inbox()
