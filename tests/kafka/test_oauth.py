"""OAUTHBEARER on the real broker, with a stand-in for the service that grants tokens."""

import base64
import json
import ssl
import time
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest

from streammahal.kafka import oauth
from streammahal.kafka.settings import ClusterSettings
from tests.kafka.support import readings, serving, until

pytestmark = pytest.mark.xdist_group("kafka")

CLIENT, SECRET = "detector", "s3cret/+"


def token(seconds):
    """For the broker's super user, so that it needs no ACLs."""
    parts = {"alg": "none"}, {"sub": "ANONYMOUS", "iat": time.time() - 100, "exp": time.time() + seconds}
    return "".join(
        base64.urlsafe_b64encode(json.dumps(each).encode()).decode().rstrip("=") + "." for each in parts
    )


class Grants(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic "))
        is_known = login == b"detector:s3cret%2F%2B" and form["grant_type"] == ["client_credentials"]
        self.server.forms.append(form)
        self.send_response(self.server.status if is_known else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token(4), "expires_in": "4"}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def grants():
    with serving(Grants) as server:
        server.forms, server.status = [], 200
        yield server


def test_a_worker_outlives_its_tokens(broker, new_topic, grants):
    topic, pairs = new_topic(), readings(20)
    login = {
        "bootstrap_servers": broker.secure_address,
        "tls_ca": broker.certificate,
        "sasl_username": CLIENT,
    }
    flags = (
        "--oauth-token-url",
        grants.url,
        "--oauth-scope",
        "kafka",
        "--oauth-extensions",
        "logicalCluster=a",
    )
    wrong = topic.start("consume", *flags, **login, sasl_password="hunter2")
    assert "answered 401 to client 'detector'" in wrong.finish(1).stderr and "hunter2" not in wrong.stderr
    worker = topic.start("consume", *flags, **login, sasl_password=SECRET).wait_for("Reading")
    topic.send(pairs[:10])
    topic.wait_until_scored()
    granted = len(grants.forms)
    until(lambda: len(grants.forms) >= granted + 2)
    topic.send(pairs[10:])
    topic.wait_until_scored()
    assert worker.stop().scored == 20 and grants.forms[-1]["scope"] == ["kafka"]


def test_a_token_may_come_from_a_file(broker, new_topic, tmp_path):
    topic, file = new_topic(), tmp_path / "token"
    login = {
        "bootstrap_servers": broker.secure_address,
        "tls_ca": broker.certificate,
        "oauth_token_file": file,
    }
    topic.send(readings(10))
    file.write_text(token(-50) + "\n")
    refused = topic.consume(**login, code=1).stderr
    assert "refused the OAuth token" in refused and file.read_text()[:30] not in refused
    file.write_text(token(600) + "\n")
    assert topic.consume(**login).scored == 10


def test_a_token_is_kept_while_it_lasts_if_no_new_one_can_be_had(grants, monkeypatch):
    clock = SimpleNamespace(now=100, monotonic=lambda: clock.now)
    monkeypatch.setattr(oauth, "time", clock)
    settings = ClusterSettings(oauth_token_url=grants.url, sasl_username=CLIENT, sasl_password=SECRET)
    provider = oauth.ClientCredentials(settings, ssl.create_default_context())
    first, grants.status = provider.token(), 503
    for clock.now, requests in (101, 1), (103, 2), (103.5, 2):
        assert (provider.token(), len(grants.forms)) == (first, requests)
    clock.now = 104
    with pytest.raises(oauth.TokenUnavailable, match="503"):
        provider.token()
    grants.status = 200
    assert provider.token() != first
