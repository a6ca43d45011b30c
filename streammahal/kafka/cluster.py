"""Reaching a cluster: connection settings, topics, and what its errors mean."""

import logging
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.protocol.consumer import OffsetSpec

from streammahal.errors import SettingsError, StreamMahalError, did_you_mean
from streammahal.kafka.internals import LOGIN_ERRORS, open_admin
from streammahal.kafka.settings import ClusterSettings

REQUEST_SECONDS = 15
_BOOTSTRAP_SECONDS = 10
_RETRY_SECONDS = 3
_USUAL_MESSAGE_BYTES = 1_000_000


log = logging.getLogger(__name__)


class Outage(StreamMahalError):
    """A failure that may pass. A running worker reports it and tries again."""


class Topic(NamedTuple):
    name: str
    id: str
    """Differs once a topic has been deleted and made again."""
    size: int

    @property
    def partitions(self) -> list[TopicPartition]:
        return [TopicPartition(self.name, number) for number in range(self.size)]


class Cluster:
    """Nothing connects until `admin` is used, and it connects again after `close`."""

    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings
        self._admin: KafkaAdminClient | None = None
        self.config = _client_config(settings)
        """What every client of this cluster is made with."""
        self.address = ",".join(self.config["bootstrap_servers"])

    @property
    def admin(self) -> KafkaAdminClient:
        if self._admin is None:
            self._admin = open_admin(**self.config)
        return self._admin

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

    def topic(self, name: str) -> Topic | None:
        (found,) = self._ask(lambda admin: admin.describe_topics([name]))
        error = errors.for_code(found["error_code"])
        if error is errors.UnknownTopicOrPartitionError:
            return None
        if error is not errors.NoError:
            raise error(name)
        return Topic(name, str(found.get("topic_id")), len(found["partitions"]))

    def existing_topic(self, name: str) -> Topic:
        topic = self.topic(name)
        if topic is None:
            hint = did_you_mean(name, self.admin.list_topics())
            raise Outage(f"Kafka at {self.address} has no topic {name!r}.{hint}")
        return topic

    def ensure(self, wanted: dict[str, dict[str, str]], size: int) -> dict[str, Topic]:
        """These topics. One that is missing is made, with `size` partitions and the configuration given."""
        missing = {
            name: {"num_partitions": size, "configs": configs}
            for name, configs in wanted.items()
            if self.topic(name) is None
        }
        if missing:
            created = []
            for made in self.admin.create_topics(missing, raise_errors=False)["topics"]:
                error = errors.for_code(made["error_code"])
                if error is errors.NoError:
                    created.append(made["name"])
                elif issubclass(error, errors.RetriableError):
                    raise error(made["name"])
                elif error is not errors.TopicAlreadyExistsError:  # another worker was quicker
                    reason = made["error_message"] or error.__name__
                    raise StreamMahalError(
                        f"Topic {made['name']!r} is missing and cannot be created: {reason}"
                    )
            self.admin.wait_for_topics(missing, REQUEST_SECONDS * 1000)
            if created:
                log.info("Created topic%s %s.", "s" * (len(created) > 1), ", ".join(sorted(created)))
        return {name: self.existing_topic(name) for name in wanted}

    def topic_configs(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        """Empty for a topic whose configuration this user may not read."""
        found = self.admin.describe_configs(
            [ConfigResource("topic", name) for name in names], config_filter="all"
        )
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
        answer = self._ask(lambda admin: admin.list_group_offsets({group: topic.partitions}))[group]
        return {each.partition: found for each, found in answer.items() if found.offset >= 0}

    def explain(self, error: errors.KafkaError) -> str:
        """What went wrong and what to try, as sentences."""
        start = f"Kafka at {self.address}"
        if isinstance(error, LOGIN_ERRORS):
            user = self._settings.sasl_username
            return f"{start} refused user {user!r}. Check STREAMMAHAL_SASL_PASSWORD and --sasl-mechanism."
        if isinstance(error, errors.TransactionalIdAuthorizationFailedError):
            return (
                f"{start} forbids this user's transactions. Allow transactional ids that start with the "
                "group's name, or use --guarantee at-least-once."
            )
        if isinstance(error, errors.AuthorizationError):
            return f"{start} denies this user access ({error}). See the ACLs in docs/kafka.md."
        if isinstance(error, errors.InvalidSessionTimeoutError | errors.InvalidTransactionTimeoutError):
            return f"{start} does not allow this --session-timeout."
        cause = ", ".join(map(str, error.args))
        if self._admin is None and (isinstance(error, errors.KafkaProtocolError) or "disconnected" in cause):
            return f"{start} hung up at once. Check whether it wants --tls or a login."
        if isinstance(error, errors.KafkaConnectionError):
            return f"{start} cannot be reached ({cause})."
        return f"{start}: {error}."

    def _ask(self, question: Callable[[KafkaAdminClient], Any]) -> Any:
        """The admin client does not retry, and a change of leader should not cost a worker its session."""
        admin, deadline = self.admin, time.monotonic() + _RETRY_SECONDS
        while True:
            try:
                return question(admin)
            except errors.RetriableError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def _offsets(self, topic: Topic, which: OffsetSpec, isolation: str) -> dict[int, int]:
        wanted = dict.fromkeys(topic.partitions, which)
        answer = self._ask(lambda admin: admin.list_partition_offsets(wanted, isolation))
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
    return min([_USUAL_MESSAGE_BYTES, *(int(each["max.message.bytes"]) for each in configs if each)])


def _client_config(settings: ClusterSettings) -> dict[str, Any]:
    config: dict[str, Any] = {
        "bootstrap_servers": list(settings.bootstrap_servers or ["localhost:9092"]),
        "client_id": "streammahal",
        "bootstrap_timeout_ms": _BOOTSTRAP_SECONDS * 1000,
        "request_timeout_ms": REQUEST_SECONDS * 1000,
        "reconnect_backoff_max_ms": 1000,
        "retry_backoff_ms": 10,  # a transaction that closely follows another is told to retry
    }
    if bool(settings.sasl_username) != bool(settings.sasl_password):
        raise SettingsError("A login needs both --sasl-username and the variable STREAMMAHAL_SASL_PASSWORD.")
    tls = settings.tls
    if tls is None:
        tls = bool(settings.tls_ca or settings.tls_cert or settings.sasl_username)
    config["security_protocol"] = ("SASL_" if settings.sasl_username else "") + (
        "SSL" if tls else "PLAINTEXT"
    )
    if tls:
        config["ssl_context"] = _tls_context(settings)
    if settings.sasl_username:
        config["sasl_mechanism"] = settings.sasl_mechanism.upper()
        config["sasl_plain_username"] = settings.sasl_username
        config["sasl_plain_password"] = settings.sasl_password
    return config


def _tls_context(settings: ClusterSettings) -> ssl.SSLContext:
    flag = "--tls-ca"
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca)
        if settings.tls_cert:
            flag = "--tls-cert, --tls-key or STREAMMAHAL_TLS_KEY_PASSWORD"
            context.load_cert_chain(settings.tls_cert, settings.tls_key, settings.tls_key_password or "")
    except OSError as error:
        raise SettingsError(f"{flag} cannot be used: {error.strerror}") from None
    return context
