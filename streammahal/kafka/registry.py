"""Values in a schema registry's wire format (a zero, a schema's id, the payload), turned into JSON."""

import io
import json
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote

import fastavro
import httpx
import msgspec
import numpy as np

from streammahal.errors import SettingsError, StreamMahalError
from streammahal.kafka.cluster import REQUEST_SECONDS, Outage
from streammahal.kafka.record_batches import OFFSET, VALUE_END, VALUE_START, Records
from streammahal.records.batch import Reject
from streammahal.records.columns import BadRecord

_PREFIX = 5
_NO_SUCH_SCHEMA = {40401, 40402, 40403}  # subject, version, id
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


class Registry:
    def __init__(self, url: str, auth: str | None) -> None:
        user, _, password = (auth or "").partition(":")
        try:
            self._client = httpx.Client(
                base_url=url, auth=(user, password) if auth else None, timeout=REQUEST_SECONDS
            )
        except httpx.InvalidURL:
            self._client = httpx.Client()
        address = self._client.base_url
        if address.scheme not in ("http", "https") or not address.host:
            raise SettingsError("--schema-registry must be an address that starts with http:// or https://.")
        self._name = f"The schema registry at {address.netloc.decode()}"
        self._reader = lru_cache(maxsize=10_000)(self._fetch_reader)

    def to_json(self, records: Records) -> tuple[Records, list[Reject]]:
        """The records that can be read, and the others. A value without the zero is JSON already."""
        data, values, rejects = records.data.tobytes(), [], []
        readable = np.ones(len(records), np.bool_)
        for row, (start, end) in enumerate(records.index[VALUE_START : VALUE_END + 1].T.tolist()):
            value = data[start:end]
            try:
                if len(value) >= _PREFIX and value[0] == 0:
                    value = self._reader(value[1:_PREFIX])(value[_PREFIX:])
                values.append(value)
            except BadRecord as reason:
                readable[row] = False
                rejects.append(Reject(int(records.index[OFFSET, row]), str(reason), value))
        index = np.compress(readable, records.index, axis=1)
        edges = np.cumsum([len(data), *map(len, values)])
        index[VALUE_START], index[VALUE_END] = edges[:-1], edges[1:]
        return Records(np.frombuffer(b"".join([data, *values]), np.uint8), index), rejects

    def _fetch_reader(self, schema_id: bytes) -> Callable[[bytes], bytes]:
        number = int.from_bytes(schema_id)
        try:
            reply = self._get(f"schemas/ids/{number}")
            kind = reply.get("schemaType") or "AVRO"
            if kind == "JSON":
                return bytes
            if kind == "PROTOBUF":
                from streammahal.kafka.protobuf import Schema

                imports = dict(self._references(reply, set()))
                return Schema(reply["schema"], imports).to_json
            if kind != "AVRO":
                raise BadRecord(f"{kind} is not supported")
            named: dict[str, Any] = {}
            for _, text in self._references(reply, set()):
                fastavro.parse_schema(json.loads(text), named)
            return partial(_avro_to_json, fastavro.parse_schema(json.loads(reply["schema"]), named))
        except (BadRecord, ValueError, fastavro.schema.SchemaParseException) as reason:
            return partial(_refuse, f"schema {number}: {reason}")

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
        try:
            response = self._client.get(path)
        except httpx.HTTPError as error:
            raise Outage(f"{self._name} cannot be reached ({error}).") from None
        if response.is_server_error or response.status_code in (408, 429):
            raise Outage(f"{self._name} answers HTTP {response.status_code}.")
        if response.status_code in (401, 403):
            raise StreamMahalError(f"{self._name} denies access. Check STREAMMAHAL_SCHEMA_REGISTRY_AUTH.")
        try:
            reply = msgspec.json.decode(response.content, type=dict[str, Any])
        except msgspec.DecodeError:
            reply = {}
        if response.status_code == 404 and reply.get("error_code") in _NO_SUCH_SCHEMA:
            raise BadRecord("not in the registry")
        if not isinstance(reply.get("schema"), str):
            raise StreamMahalError(
                f"{self._name} answers HTTP {response.status_code} with no schema. Check --schema-registry."
            )
        return reply


def _avro_to_json(schema: Any, payload: bytes) -> bytes:
    stream = io.BytesIO(payload)
    try:
        value = _encode(fastavro.schemaless_reader(stream, schema))
    except Exception as error:  # fastavro passes on whatever the bytes provoke
        raise BadRecord(f"not Avro of its schema ({type(error).__name__})") from None
    if stream.tell() < len(payload):
        raise BadRecord("not Avro of its schema (bytes are left over)")
    return value


def _refuse(reason: str, _payload: bytes) -> bytes:
    raise BadRecord(reason)
