"""Reaching a cluster: connection settings, questions about topics, and what its errors mean."""

import copy
import random
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.protocol.api_key import ApiKey
from kafka.protocol.consumer import OffsetSpec

from streammahal.errors import StreamMahalError, did_you_mean
from streammahal.kafka.network import LOGIN_ERRORS, broker_addresses, leaders_by_broker, open_client
from streammahal.kafka.oauth import TokenRefused, TokenUnavailable
from streammahal.kafka.security import login_advice, security_config
from streammahal.kafka.settings import ClusterSettings

REQUEST_SECONDS = 30
MOST_REQUEST_BYTES = 1_000_000
"""Of records. Event Hubs hangs up on a request of more than 1,046,528 bytes."""
UNKNOWN_ID = "None"
"""A topic's id where the broker gives none, as stored state spells it."""

_BOOTSTRAP_SECONDS = 10
_FAILOVER_SECONDS = 12  # Kafka drops a broker after 9 s of silence by default
_IDLE_SECONDS = 180  # Azure drops a connection after 240 s without telling either end
_SPARE_ADDRESSES = 3
_FENCING_VERSION = 3  # of TxnOffsetCommit, from Kafka 2.5 (KIP-447)


class Outage(StreamMahalError):
    """A failure that may pass. A running worker reports it and tries again."""


class Topic(NamedTuple):
    name: str
    id: str
    """Differs once a topic has been deleted and made again. Compare ids with `is_same_topic`."""
    size: int
    replication: int
    is_writable: bool
    """As far as the broker tells."""

    @property
    def partitions(self) -> list[TopicPartition]:
        return [TopicPartition(self.name, number) for number in range(self.size)]


def is_same_topic(one_id: str, other_id: str) -> bool:
    """An upgrade of the cluster gives ids to topics that had none, so only two known ids can differ."""
    return one_id == other_id or UNKNOWN_ID in (one_id, other_id)


class Cluster:
    """Nothing connects until `admin` is used, and it connects again after `close`."""

    def __init__(self, settings: ClusterSettings) -> None:
        self.settings = settings
        self._given = list(settings.bootstrap_servers or ["localhost:9092"])
        self.address = ",".join(self._given)
        self._admin: KafkaAdminClient | None = None
        self._has_connected = False
        self.config: dict[str, Any] = {
            "bootstrap_servers": self._given,
            "client_id": "streammahal",
            "bootstrap_timeout_ms": _BOOTSTRAP_SECONDS * 1000,
            "request_timeout_ms": REQUEST_SECONDS * 1000,
            "connections_max_idle_ms": _IDLE_SECONDS * 1000,
            "metadata_max_age_ms": _IDLE_SECONDS * 1000,
            "reconnect_backoff_max_ms": 400,
            "retry_backoff_ms": 10,  # a transaction that closely follows another is told to retry
        } | security_config(settings)
        """What every client of this cluster is made with."""

    @property
    def admin(self) -> KafkaAdminClient:
        if self._admin is None:
            self._admin, self._has_connected = open_client(KafkaAdminClient, **self.config), True
            # Later clients can then start while the brokers that the user named are down.
            if len(known := broker_addresses(self._admin)) > 1:
                spare = random.sample(known, min(len(known), _SPARE_ADDRESSES))
                self.config["bootstrap_servers"] = list(dict.fromkeys(self._given + spare))
        return self._admin

    def for_another_thread(self) -> Self:
        other = copy.copy(self)
        other._admin = None
        return other

    def close(self) -> None:
        admin, self._admin = self._admin, None
        if admin is not None:
            admin.close()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """A Kafka error ends the command, with an explanation."""
        try:
            yield
        except errors.KafkaError as error:
            raise StreamMahalError(self.explain(error)) from error

    @property
    def can_fence(self) -> bool:
        """Whether the broker refuses the transaction of a worker that was replaced."""
        return bool(self.admin.api_versions().get(ApiKey.TxnOffsetCommit, (0, 0))[1] >= _FENCING_VERSION)

    def topic(self, name: str) -> Topic | None:
        (found,) = self.ask(lambda admin: admin.describe_topics([name]))
        error = errors.for_code(found["error_code"])
        if error is errors.UnknownTopicOrPartitionError:
            return None
        if error is not errors.NoError:
            raise error(name)
        replicas = [len(each["replica_nodes"]) for each in found["partitions"]]
        allowed = found.get("authorized_operations") or ["WRITE"]
        topic_id = str(found.get("topic_id") or UNKNOWN_ID)
        return Topic(name, topic_id, len(replicas), min(replicas, default=0), "WRITE" in allowed)

    def existing_topic(self, name: str) -> Topic:
        topic = self.topic(name)
        if topic is None:
            hint = did_you_mean(name, self.ask(lambda admin: admin.list_topics()))
            raise Outage(f"Kafka at {self.address} has no topic {name!r}.{hint}")
        return topic

    def topic_configs(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        """Empty for a topic whose configuration this user may not read."""
        resources = [ConfigResource("topic", name) for name in names]
        found = self.ask(lambda admin: admin.describe_configs(resources, config_filter="all"))
        return {
            name: {key: each["value"] for key, each in table.items()}
            for name, table in found["topic"].items()
        }

    def first_offsets(self, topic: Topic) -> dict[int, int]:
        return self._offsets(topic, OffsetSpec.EARLIEST, "read_uncommitted")

    def end_offsets(self, topic: Topic, *, with_open_transactions: bool = False) -> dict[int, int]:
        return self._offsets(
            topic, OffsetSpec.LATEST, "read_uncommitted" if with_open_transactions else "read_committed"
        )

    def group_offsets(self, group: str, topic: Topic) -> dict[int, Any]:
        answer = self.ask(lambda admin: admin.list_group_offsets({group: topic.partitions}))[group]
        return {each.partition: found for each, found in answer.items() if found.offset >= 0}

    def leaderless(self, names: Collection[str]) -> list[str]:
        """A sentence for each partition that has no leader."""
        return [
            f"{topic['name']}[{each['partition_index']}] has no leader until broker "
            f"{' or '.join(map(str, each['replica_nodes']))} is back."
            for topic in self.ask(lambda admin: admin.describe_topics(list(names)))
            for each in topic["partitions"]
            if each["leader_id"] < 0
        ]

    def wait_for_agreement(self, names: Collection[str]) -> None:
        """A broker that was cut off still believes that it leads, and gives end offsets that are too low."""

        def check(admin: KafkaAdminClient) -> None:
            first, *others = leaders_by_broker(admin, names)
            if any(view != first for view in others):
                raise errors.StaleMetadata("the brokers disagree on who leads a partition")

        self.ask(check)

    def ask(self, question: Callable[[KafkaAdminClient], Any]) -> Any:
        """Retry through a failover. Each try has a new client, as one never forgets a coordinator."""
        deadline = None
        while True:
            admin = self.admin
            try:
                return question(admin)
            except (errors.RetriableError, errors.UnknownBrokerIdError) as error:
                deadline = deadline or time.monotonic() + _FAILOVER_SECONDS
                if time.monotonic() > deadline or isinstance(error, errors.UnknownTopicOrPartitionError):
                    raise
                self.close()
                time.sleep(0.2)

    def explain(self, error: errors.KafkaError) -> str:
        """What went wrong and what to try, as sentences."""
        start, cause = f"Kafka at {self.address}", ", ".join(map(str, error.args))
        if isinstance(error, TokenRefused | TokenUnavailable):
            return cause
        if isinstance(error, LOGIN_ERRORS):
            return f"{start} refused {login_advice(self.settings)}"
        if isinstance(error, errors.TransactionalIdAuthorizationFailedError):
            return (
                f"{start} forbids this user's transactions. Allow transactional ids that start with the "
                "group's name, or use --guarantee at-least-once."
            )
        if isinstance(error, errors.AuthorizationError):
            return f"{start} denies this user access ({error}). See the ACLs in docs/kafka-clusters.md."
        if isinstance(error, errors.InvalidSessionTimeoutError | errors.InvalidTransactionTimeoutError):
            return f"{start} does not allow this --session-timeout."
        if not self._has_connected and (isinstance(error, errors.KafkaProtocolError) or "disconn" in cause):
            return f"{start} hung up at once. Check whether it wants --tls or a login."
        if isinstance(error, errors.KafkaConnectionError):
            return f"{start} cannot be reached ({cause})."
        if isinstance(error, errors.RequestTimedOutError):
            return f"{start} does not answer."
        return f"{start}: {error}."

    def _offsets(self, topic: Topic, which: OffsetSpec, isolation: str) -> dict[int, int]:
        wanted = dict.fromkeys(topic.partitions, which)
        try:
            answer = self.ask(lambda admin: admin.list_partition_offsets(wanted, isolation))
        except errors.UnknownBrokerIdError:
            if leaderless := self.leaderless([topic.name]):
                raise Outage(leaderless[0]) from None
            raise
        return {each.partition: found.offset for each, found in answer.items()}


def is_lasting(error: Exception) -> bool:
    """Whether only a person can mend this, so that trying again is useless."""
    return isinstance(
        error,
        errors.AuthorizationError
        | LOGIN_ERRORS
        | errors.InvalidSessionTimeoutError
        | errors.InconsistentGroupProtocolError
        | errors.InvalidRecordError,
    )


def message_limit(configs: Iterable[dict[str, str]]) -> int:
    """The size of a batch that all these topics accept."""
    limits = (int(each.get("max.message.bytes") or MOST_REQUEST_BYTES) for each in configs)
    return min([MOST_REQUEST_BYTES, *limits])
