"""Tokens for the OAUTHBEARER login. A client asks for one at each connection, and before that expires."""

import re
import ssl
import threading
import time
from pathlib import Path
from urllib.parse import quote

import msgspec
from kafka import errors
from kafka.net.sasl.oauth import AbstractTokenProvider

from streammahal.errors import SettingsError
from streammahal.kafka.settings import ClusterSettings

_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")
_REQUEST_SECONDS = 5
_RETRY_SECONDS = 10


class TokenRefused(errors.SaslAuthenticationFailedError):  # type: ignore[misc]
    """Its argument is a whole message for the user."""


class TokenUnavailable(errors.KafkaConnectionError):  # type: ignore[misc]
    """The same, for a failure that may pass."""


class _Provider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings

    def extensions(self) -> dict[str, str]:
        return self._settings.oauth_extensions or {}


class TokenFile(_Provider):
    """A file that something else keeps fresh, as Kubernetes does for a service account."""

    def token(self) -> str:
        try:
            token = Path(self._settings.oauth_token_file or "").read_text("latin-1").strip()
        except OSError as error:
            raise TokenUnavailable(f"--oauth-token-file cannot be read: {error.strerror}.") from None
        if not _TOKEN.fullmatch(token):
            raise TokenUnavailable("--oauth-token-file must hold one bearer token and nothing else.")
        return token


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60


class ClientCredentials(_Provider):
    """OAuth 2's client credentials grant. A token is renewed halfway through its life."""

    def __init__(self, settings: ClusterSettings, tls: ssl.SSLContext) -> None:
        super().__init__(settings)
        self._url, self._tls = settings.oauth_token_url or "", tls
        if not re.match(r"(?i)https?://[^/\s]+\S*$", self._url):
            raise SettingsError("--oauth-token-url must be a URL that starts with https:// or http://.")
        self._lock = threading.Lock()
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0

    def token(self) -> str:
        with self._lock:
            now = time.monotonic()
            if now >= min(self._renew_at, self._expires_at):
                try:
                    grant = self._request()
                    self._token = grant.access_token
                    self._renew_at, self._expires_at = now + grant.expires_in / 2, now + grant.expires_in
                except TokenUnavailable:
                    if time.monotonic() >= self._expires_at:
                        raise
                    self._renew_at = now + _RETRY_SECONDS
            return self._token

    def _request(self) -> _Grant:
        import httpx

        settings = self._settings
        scope = {"scope": settings.oauth_scope} if settings.oauth_scope else {}
        client = quote(settings.sasl_username or "", safe=""), quote(settings.sasl_password or "", safe="")
        try:
            form = {"grant_type": "client_credentials"} | scope
            answer = httpx.post(self._url, data=form, auth=client, verify=self._tls, timeout=_REQUEST_SECONDS)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise TokenUnavailable(f"--oauth-token-url cannot be reached ({error}).") from None
        if answer.is_server_error or answer.status_code in (408, 429):
            raise TokenUnavailable(f"--oauth-token-url answered {answer.status_code}.")
        if not answer.is_success:
            raise TokenRefused(
                f"--oauth-token-url answered {answer.status_code} to client {settings.sasl_username!r}. "
                "Check the URL, STREAMMAHAL_SASL_PASSWORD and --oauth-scope."
            )
        try:
            return msgspec.json.decode(answer.content, type=_Grant, strict=False)
        except msgspec.DecodeError:
            raise TokenUnavailable("--oauth-token-url answered without an access token.") from None
