"""A client of a schema registry with Confluent's API. It turns an id into a way to read messages."""

import ssl
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote
from uuid import UUID

import msgspec

from streammahal.errors import SettingsError, StreamMahalError
from streammahal.kafka.avro.program import Program
from streammahal.kafka.cluster import REQUEST_SECONDS, Outage
from streammahal.records.batch import BadRecord

ASK_AGAIN_SECONDS = 1.0
_MOST_MISSING = 10_000
_NO_SUCH_SCHEMA = {40401, 40402, 40403}  # subject, version, id

IS_JSON = -1
Reader = int | Callable[[bytes], bytes] | BadRecord
"""A place in the Avro program, IS_JSON, a function from a payload to JSON, or why there is none of these."""


class _Missing(BadRecord):
    """It may be registered yet, or not have reached this node of the registry."""


class Registry:
    def __init__(self, url: str, auth: str | None, tls: ssl.SSLContext | None = None) -> None:
        import httpx

        user, _, password = (auth or "").partition(":")
        try:
            # On a redirect to another host, httpx leaves the password behind.
            self._client = httpx.Client(
                base_url=url,
                auth=(user, password) if auth else None,
                timeout=REQUEST_SECONDS,
                verify=tls or True,
                follow_redirects=True,
            )
        except httpx.InvalidURL:
            self._client = httpx.Client()
        address = self._client.base_url
        if address.scheme not in ("http", "https") or not address.host:
            raise SettingsError("--schema-registry must be an address that starts with http:// or https://.")
        self._name = f"The schema registry at {address.netloc.decode()}"
        self.avro = Program()
        self._readers: dict[bytes, Reader] = {}
        self._missed_at: dict[bytes, float] = {}

    def reader(self, schema_id: bytes, *, is_key: bool = False) -> Reader:
        """`schema_id` is as a message has it, with its first byte."""
        if schema_id in self._readers:
            return self._readers[schema_id]
        name = UUID(bytes=schema_id[1:]) if schema_id[0] else int.from_bytes(schema_id)
        # Binary keys can look like any number of ids, so all keys share one wait.
        asker = b"key" if is_key else schema_id
        if asker not in self._missed_at or time.monotonic() - self._missed_at[asker] >= ASK_AGAIN_SECONDS:
            try:
                self._readers[schema_id] = self._fetch(name)
            except _Missing:
                if len(self._missed_at) >= _MOST_MISSING:
                    self._missed_at.clear()
                self._missed_at[asker] = time.monotonic()
            except (BadRecord, ValueError) as reason:
                self._readers[schema_id] = BadRecord(f"schema {name}: {reason}")
        return self._readers.get(schema_id, BadRecord(f"schema {name}: not in the registry"))

    def _fetch(self, name: UUID | int) -> Reader:
        if isinstance(name, int) and name >= 2**31:  # the registry would not even take it for an id
            raise _Missing
        reply = self._get(f"schemas/{'ids' if isinstance(name, int) else 'guids'}/{name}")
        kind = reply.get("schemaType") or "AVRO"
        if kind == "JSON":
            return IS_JSON
        if kind == "PROTOBUF":
            from streammahal.kafka.protobuf import Schema

            return Schema(reply["schema"], dict(self._references(reply, set()))).to_json
        if kind == "AVRO":
            return self.avro.add(reply["schema"], [text for _, text in self._references(reply, set())])
        raise BadRecord(f"{kind} is not supported")

    def _references(self, reply: dict[str, Any], seen: set[str]) -> Iterator[tuple[str, str]]:
        """The name and text of the schemas that this one refers to, each after those that it needs."""
        for reference in reply.get("references") or ():
            subject = quote(reference["subject"], safe="")
            path = f"subjects/{subject}/versions/{reference['version']}?deleted=true"
            if path not in seen:
                seen.add(path)
                referred = self._get(path)
                yield from self._references(referred, seen)
                yield reference["name"], referred["schema"]

    def _get(self, path: str) -> dict[str, Any]:
        """A schema. Only the registry's word that there is none costs a record: all else waits or stops."""
        import httpx

        try:
            response = self._client.get(path)
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise StreamMahalError(f"{self._name} is not trusted ({error}). Check --tls-ca.") from None
            raise Outage(f"{self._name} cannot be reached ({error}).") from None
        if response.is_server_error or response.status_code in (408, 429):
            raise Outage(f"{self._name} answers HTTP {response.status_code}.")
        if response.status_code in (401, 403):
            if response.url.netloc != self._client.base_url.netloc:
                raise StreamMahalError(
                    f"{self._name} redirects to {response.url.netloc.decode()}, which wants a password. "
                    "We send it only to the host that --schema-registry names."
                )
            raise StreamMahalError(f"{self._name} denies access. Check STREAMMAHAL_SCHEMA_REGISTRY_AUTH.")
        try:
            reply = msgspec.json.decode(response.content, type=dict[str, Any])
        except msgspec.DecodeError:
            reply = {}
        # A registry from before GUIDs does not know that path at all.
        is_unknown = reply.get("error_code") in _NO_SUCH_SCHEMA or path.startswith("schemas/guids/")
        if response.status_code == 404 and is_unknown:
            raise _Missing
        if not isinstance(reply.get("schema"), str):
            raise StreamMahalError(
                f"{self._name} answers HTTP {response.status_code} with no schema. Check --schema-registry."
            )
        return reply
