"""A proxy in front of the real broker, which enforces the documented rules of services that tests lack."""

import json
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from contextlib import suppress

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from kafka.protocol.admin import CreateTopicsRequest
from kafka.protocol.api_key import ApiKey
from kafka.protocol.producer import InitProducerIdRequest

from tests.kafka.broker import HOST

# docs.aws.amazon.com/msk/latest/developerguide/serverless-config.html
MSK_SERVERLESS_CONFIGS = {
    *("cleanup.policy", "compression.type", "max.message.bytes", "retention.bytes", "retention.ms"),
    *("message.timestamp.difference.max.ms", "message.timestamp.type"),
}
# learn.microsoft.com/azure/event-hubs/apache-kafka-configurations
EVENT_HUBS_REQUEST_BYTES = 1_046_528
AWS = {"access_key_id": "AKIDEXAMPLE", "secret_access_key": "made-up", "default_region": "eu-west-1"}
_SASL_AUTHENTICATION_FAILED = 58


class Gateway(socketserver.ThreadingTCPServer):
    """`versions` has the newest version of some requests. With `iam`, clients need TLS and AWS's keys."""

    allow_reuse_address = daemon_threads = True
    block_on_close = False

    def __init__(self, broker, *, versions=None, request_bytes=None, configs=None, iam=False):
        super().__init__((HOST, broker.gateway_port), _Connection)
        self.address, self.behind = f"{HOST}:{broker.gateway_port}", (HOST, broker.port_behind_gateway)
        self.versions = (versions or {}) | {ApiKey.SaslAuthenticate: 1}
        self.request_bytes, self.configs = request_bytes, configs
        self.largest_request, self.refused_configs, self.logins = 0, set(), 0
        self.stuck_request = None
        """A kind of request that gets no answer until another producer starts."""
        self.transactional_ids, self.stuck_ids = [], set()
        self.certificate = broker.folder / "gateway.pem"
        self.tls = _tls(self.certificate) if iam else None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        gateway = self.server
        self._is_allowed = not gateway.tls
        with suppress(OSError, struct.error), socket.create_connection(gateway.behind) as broker:
            client = gateway.tls.wrap_socket(self.request, server_side=True) if gateway.tls else self.request
            with client, client.makefile("rb") as requests, broker.makefile("rb") as answers:
                while answer := self._answer(_read(requests), broker, answers):
                    client.sendall(_sized(answer))

    def _answer(self, request, broker, answers):
        """None hangs up."""
        gateway = self.server
        key, version, correlation, name_length = struct.unpack_from(">hh4sh", request)
        gateway.largest_request = max(gateway.largest_request, len(request))
        if key == ApiKey.SaslHandshake:
            return correlation + struct.pack(">hih", 0, 1, 11) + b"AWS_MSK_IAM"
        if key == ApiKey.SaslAuthenticate:
            self._is_allowed = _is_signed(json.loads(request[10 + name_length + 4 :]))
            gateway.logins += self._is_allowed
            error = 0 if self._is_allowed else _SASL_AUTHENTICATION_FAILED
            return (
                correlation + struct.pack(">hh", error, -1) + _sized(b'{"version":"2020_10_22"}') + bytes(8)
            )
        if key == ApiKey.InitProducerId:
            name = InitProducerIdRequest.decode(request, version, header=True).transactional_id
            gateway.transactional_ids.append(name)
            if name in gateway.stuck_ids:
                return None
            gateway.stuck_request = None
        if key == gateway.stuck_request:
            return None
        is_too_large = gateway.request_bytes and len(request) > gateway.request_bytes
        if is_too_large or not (self._is_allowed or key == ApiKey.ApiVersions):
            return None
        if key == ApiKey.CreateTopics and gateway.configs:
            for topic in CreateTopicsRequest.decode(request, version, header=True).topics:
                for name in {each.name for each in topic.configs} - gateway.configs:
                    gateway.refused_configs.add(name)
                    request = request.replace(name.encode(), name.upper().encode())  # which Kafka refuses
        broker.sendall(_sized(request))
        answer = _read(answers)
        return _capped(answer, gateway.versions) if key == ApiKey.ApiVersions else answer


def _read(stream):
    return stream.read(struct.unpack(">i", stream.read(4))[0])


def _sized(data):
    return struct.pack(">i", len(data)) + data


def _capped(answer, versions):
    answer, count = bytearray(answer), answer[6] - 1
    for at in range(7, 7 + 7 * count, 7):
        key, oldest, newest = struct.unpack_from(">hhh", answer, at)
        struct.pack_into(">h", answer, at + 4, max(oldest, min(newest, versions.get(key, newest))))
    return bytes(answer)


def _is_signed(login):
    """By AWS's own signer, which shares no code with the client's."""
    credentials = Credentials(AWS["access_key_id"], AWS["secret_access_key"])
    signer = SigV4QueryAuth(credentials, "kafka-cluster", AWS["default_region"], expires=900)
    request = AWSRequest("GET", f"https://{HOST}/", params={"Action": "kafka-cluster:Connect"})
    request.context["timestamp"] = login["x-amz-date"]
    signer._modify_request_before_signing(request)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return login["x-amz-signature"] == signer.signature(text, request)


def _tls(certificate):
    key = certificate.with_suffix(".key")
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=gateway -addext"
    command = [
        "openssl",
        "req",
        *options.split(),
        f"subjectAltName=IP:{HOST}",
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context
