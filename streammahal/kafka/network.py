"""Connections for our kafka-python clients. They override private names, and leave other clients alone.

Unlike the library's, they get past a broker that hangs, say why connecting failed, and copy less.
"""

import random
import ssl
import time
from collections.abc import Collection
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np
from kafka import KafkaAdminClient, errors
from kafka.future import Future
from kafka.net.compat import KafkaNetClient
from kafka.net.inet import create_connection
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.protocol.metadata import MetadataRequest

LOGIN_ERRORS = errors.SaslAuthenticationFailedError | errors.UnsupportedSaslMechanismError

_COPIED_BYTES = 256 << 10
_OVERDUE_SECONDS = 1
_SECONDS_BETWEEN_CHECKS = 0.5
_SECONDS_BETWEEN_BOOTSTRAPS = 0.5
_AVOID_SECONDS = 3
_NOT_READY_PAUSE_MS = 50
_BROKERS_ASKED = 2

Address = tuple[str, int]


def open_client(kind: Any, **config: Any) -> Any:
    """A consumer, producer or admin client. If it cannot start, no thread or socket is left."""
    with ExitStack() as unless_started:

        def network(**settings: Any) -> KafkaNetClient:
            selector = NetworkSelector(**settings)
            client = _Client(selector, _Connections(selector, **settings))
            unless_started.callback(client.close)
            return client

        started = kind(**config, kafka_client=network)
        unless_started.pop_all()
    return started


def broker_addresses(admin: KafkaAdminClient) -> list[str]:
    brokers = admin._manager.cluster.brokers()
    return [
        f"[{each.host}]:{each.port}" if ":" in each.host else f"{each.host}:{each.port}" for each in brokers
    ]


def leaders_by_broker(admin: KafkaAdminClient, topics: Collection[str]) -> list[set[tuple[str, int, int]]]:
    """The leader of each partition, as told by each broker that has a replica and answers."""
    manager = admin._manager

    def ask(broker: int | None) -> dict[tuple[str, int, int], list[int]]:
        wanted = [MetadataRequest.MetadataRequestTopic(name=name) for name in topics]
        answer = manager.run(
            manager.send, MetadataRequest(topics=wanted, allow_auto_topic_creation=False), broker
        )
        return {
            (topic.name, each.partition_index, each.leader_id): each.replica_nodes
            for topic in answer.topics
            for each in topic.partitions
        }

    views = [ask(None)]
    for broker in set().union(*views[0].values()):
        with suppress(errors.KafkaError):
            views.append(ask(broker))
    return [set(view) for view in views]


class _Client(KafkaNetClient):  # type: ignore[misc]
    def await_ready(self, node_id: Any, timeout_ms: float) -> bool:
        """If this raises, as the library's does, a producer loses the request that waited and hangs."""
        try:
            return bool(super().await_ready(node_id, timeout_ms))
        except errors.KafkaConnectionError:
            self.poll(_NOT_READY_PAUSE_MS, Future())
            return False


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    def __init__(self, selector: NetworkSelector, /, **settings: Any) -> None:
        super().__init__(selector, **settings)
        self._opened_at: dict[Any, float] = {}
        self._addresses: dict[Any, Address] = {}
        self._avoided_until: dict[Address, float] = {}
        selector.call_later(_SECONDS_BETWEEN_CHECKS, self._check_overdue)

    def get_connection(self, node_id: Any, *arguments: Any, **options: Any) -> Any:
        is_new = node_id not in self._conns
        connection = super().get_connection(node_id, *arguments, **options)
        if is_new:
            self._opened_at[node_id] = time.monotonic()
            self._addresses[node_id] = _address(self.cluster.broker_metadata(node_id))
        return connection

    def connection_delay(self, node_id: Any) -> float:
        """A broker that was dropped is left alone for long enough to find new leaders and coordinators."""
        delay: float = super().connection_delay(node_id)
        if self._avoided_until and (broker := self.cluster.broker_metadata(node_id)):
            return max(delay, self._avoided_until.get(_address(broker), 0) - time.monotonic())
        return delay

    async def _do_bootstrap(self, deadline: float) -> bool:
        """The library tries one address at a time, so one that hangs uses up the whole deadline."""
        addresses = self.cluster._bootstrap_brokers
        while True:
            try:
                first = await self._first_to_answer(list(addresses), deadline)
                break
            except (errors.RetriableError, errors.KafkaProtocolError):
                if self.closed or time.monotonic() + 2 * _SECONDS_BETWEEN_BOOTSTRAPS > deadline:
                    raise
                await self._net.sleep(_SECONDS_BETWEEN_BOOTSTRAPS)
        self.cluster._bootstrap_brokers = {first: addresses[first]}
        return bool(await super()._do_bootstrap(deadline))

    async def _first_to_answer(self, nodes: list[str], deadline: float) -> str:
        first, timeout_ms = Future(), 1000 * (deadline - time.monotonic())
        waiting = {
            node: self.get_connection(node, timeout_ms, refresh_metadata_on_err=False) for node in nodes
        }

        def on_end(node: str, result: bool | Exception) -> None:
            del waiting[node]
            if first.is_done:
                return
            if result is True:
                first.success(node)
            elif isinstance(result, LOGIN_ERRORS) or not waiting:
                first.failure(result)

        for node in nodes:
            waiting[node].init_future.add_both(on_end, node)
        try:
            return str(await first)
        finally:
            for connection in list(waiting.values()):
                connection.close()

    async def _build_transport(self, node: Any, timeout_at: float) -> "_Plain":
        options = self.config["socket_options"]
        sock = await create_connection(self._net, node.host, node.port, options, timeout_at=timeout_at)
        if not self.ssl_enabled:
            return _Plain(self._net, sock, host=node.host)
        transport = _Encrypted(self._net, sock, host=node.host, ssl_context=self.config["ssl_context"])
        try:
            await transport.handshake_by(timeout_at)
        except (OSError, errors.KafkaTimeoutError) as error:
            transport.close()
            raise errors.KafkaConnectionError(f"the TLS handshake failed: {error}") from None
        return transport

    async def _connect(self, node: Any, connection: Any, **options: Any) -> None:
        await super()._connect(node, connection, **options)
        if not connection.connected:
            self.update_backoff(node.node_id)  # or a client would not look for another coordinator

    def _check_overdue(self) -> None:
        """A slow broker looks like one that hangs, so ask the others whether Kafka has dropped it."""
        if self.closed:
            return
        self._net.call_later(_SECONDS_BETWEEN_CHECKS, self._check_overdue)
        suspects = {
            self._addresses[node]
            for node, connection in self._conns.items()
            if self._waited(connection) > _OVERDUE_SECONDS
        }
        if suspects and self.bootstrapped:
            others = [each.node_id for each in self.cluster.brokers() if _address(each) not in suspects]
            for other in random.sample(others, min(len(others), _BROKERS_ASKED)):
                if other not in self._auth_failures:
                    answer = self.send(MetadataRequest(topics=MetadataRequest.NO_TOPICS), other)
                    answer.add_callback(partial(self._close_dropped, suspects))

    def _waited(self, connection: Any) -> float:
        now = time.monotonic()
        if connection.initializing:
            return now - self._opened_at[connection.node_id]
        return float(now - min((sent_at for _, _, sent_at, *_ in connection.in_flight_requests), default=now))

    def _close_dropped(self, suspects: set[Address], metadata: Any) -> None:
        dropped = suspects - set(map(_address, metadata.brokers))
        self._avoided_until |= dict.fromkeys(dropped, time.monotonic() + _AVOID_SECONDS)
        for node, connection in list(self._conns.items()):
            if self._addresses[node] in dropped:
                connection.close(errors.KafkaConnectionError("a broker has left the cluster"))


def _address(broker: Any) -> Address:
    return broker.host, broker.port


class _Plain(KafkaTCPTransport):  # type: ignore[misc]
    """Reads each response straight into a buffer of its size.

    The library reads 4 KB at a time, copies a response five times, and loses a last one if the broker
    then hangs up.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._buffer = self._size_field = memoryview(bytearray(4))
        self._filled = 0

    async def _read_from_sock(self) -> None:
        if not self._closed:
            parser = self._parser = self._protocol.parser
            parser.receive_bytes = lambda frames: list(map(parser._process_response, frames))
            await super()._read_from_sock()

    def _sock_recv(self) -> tuple[list["_Frame"], Exception | None]:
        """The responses that are now whole. A failure that follows some is met again at the next call."""
        frames: list[_Frame] = []
        try:
            while count := self._sock.recv_into(self._buffer[self._filled :]):
                self._filled += count
                while self._filled == len(self._buffer):
                    frames += self._turn_over()
            failure = errors.KafkaConnectionError("socket disconnected")
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            failure = None
        except OSError as error:
            failure = errors.KafkaConnectionError(error)
        except errors.KafkaProtocolError as error:
            return [], error
        return frames, None if frames else failure

    def _turn_over(self) -> list["_Frame"]:
        """From a full size field to its response, or from a full response to the next size field."""
        full, self._filled = self._buffer, 0
        if full is not self._size_field:
            self._buffer = self._size_field
            return [_Frame(full)]
        self._parser._validate_frame_size(size := int.from_bytes(full, signed=True))
        self._buffer = np.empty(size, np.uint8).data  # unlike a bytearray, it is not cleared first
        return []


class _Encrypted(_Plain, KafkaSSLTransport):  # type: ignore[misc]
    async def handshake_by(self, deadline: float) -> None:
        while True:
            try:
                self._sock.do_handshake()
                return
            except ssl.SSLWantReadError:
                await self._net.wait_read(self._sock, deadline)
            except ssl.SSLWantWriteError:
                await self._net.wait_write(self._sock, deadline)


class _Frame:
    """A response to parse. The library's own frame copies the body twice before that starts."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def read(self, count: int | None = None) -> bytes | memoryview:
        start = self._position
        self._position = len(self._data) if count is None else min(start + count, len(self._data))
        field = self._data[start : self._position]
        return field.toreadonly() if len(field) > _COPIED_BYTES else field.tobytes()

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self._position = position
