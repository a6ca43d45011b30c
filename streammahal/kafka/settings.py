"""Settings of the commands that talk to Kafka."""

import re
import shlex
from typing import Annotated, Literal

from streammahal.errors import SettingsError
from streammahal.settings import Settings, about

_TOPIC_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


class ClusterSettings(Settings, frozen=True):
    """Kafka cluster"""

    bootstrap_servers: Annotated[
        tuple[str, ...], about("Brokers to ask first. [localhost:9092]", metavar="HOST:PORT,...")
    ] = ()
    topic: Annotated[str, about("The topic of records.", metavar="NAME")] | None = None
    tls: Annotated[bool, about("Use TLS. [on with a certificate or a login]")] | None = None
    tls_ca: Annotated[str, about("Authorities to trust, as PEM. [the system's]", metavar="FILE")] | None = (
        None
    )
    tls_cert: Annotated[str, about("This client's certificate, as PEM.", metavar="FILE")] | None = None
    tls_key: Annotated[str, about("Its private key, if in another file.", metavar="FILE")] | None = None
    tls_key_password: Annotated[str, about("The private key's password.", secret=True)] | None = None
    sasl_mechanism: (
        Annotated[
            str,
            about(
                "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM. "
                "[SCRAM-SHA-512, or OAUTHBEARER with a token]",
                metavar="NAME",
                pattern="(?i)^(PLAIN|SCRAM-SHA-(256|512)|OAUTHBEARER|AWS_MSK_IAM)$",
            ),
        ]
        | None
    ) = None
    sasl_username: (
        Annotated[str, about("Log in as this user, with STREAMMAHAL_SASL_PASSWORD.", metavar="NAME")] | None
    ) = None
    sasl_password: Annotated[str, about("That user's password.", secret=True)] | None = None
    oauth_token_url: (
        Annotated[str, about("Get tokens here, with the user as the client's id.", metavar="URL")] | None
    ) = None
    oauth_scope: Annotated[str, about("The scope to ask for.", metavar="SCOPE")] | None = None
    oauth_token_file: Annotated[str, about("Or read each token from this file.", metavar="FILE")] | None = (
        None
    )
    oauth_extensions: (
        Annotated[dict[str, str], about("SASL extensions to send with a token.", metavar="NAME=VALUE,...")]
        | None
    ) = None

    @property
    def mechanism(self) -> str:
        usual = "OAUTHBEARER" if self.oauth_token_url or self.oauth_token_file else "SCRAM-SHA-512"
        return (self.sasl_mechanism or usual).upper()


class GroupSettings(Settings, frozen=True):
    """Consumer group"""

    group: (
        Annotated[str, about("Workers of a group share the work. [streammahal.TOPIC]", metavar="NAME")] | None
    ) = None
    state_topic: (
        Annotated[str, about("Where models are kept. [TOPIC.state, or TOPIC.GROUP.state]", metavar="NAME")]
        | None
    ) = None


class ConsumeSettings(Settings, frozen=True):
    """Consuming"""

    message_key: Annotated[bool, about("One model for each message key, in place of --key.")] = False
    model: (
        Annotated[str, about("Start new models from this one, saved by detect.", metavar="FILE")] | None
    ) = None
    start: Annotated[Literal["earliest", "latest"], about("Where a new group starts.")] = "earliest"
    exit_at_end: Annotated[bool, about("Stop once the group has scored what the topic held at start.")] = (
        False
    )
    guarantee: Annotated[
        Literal["exactly-once", "at-least-once"], about("at-least-once needs no transactions.")
    ] = "exactly-once"
    outliers_topic: (
        Annotated[str, about("[TOPIC.outliers, or TOPIC.GROUP.outliers]", metavar="NAME")] | None
    ) = None
    incidents_topic: (
        Annotated[str, about("[TOPIC.incidents, or TOPIC.GROUP.incidents]", metavar="NAME")] | None
    ) = None
    rejected_topic: (
        Annotated[str, about("[TOPIC.rejected, or TOPIC.GROUP.rejected]", metavar="NAME")] | None
    ) = None
    session_timeout: Annotated[
        float, about("Seconds of silence after which a worker's partitions move.", ge=1, le=300)
    ] = 10
    schema_registry: (
        Annotated[str, about("A Confluent-style registry, for Avro and Protobuf.", metavar="URL")] | None
    ) = None
    schema_registry_auth: Annotated[str, about("USER:PASSWORD for the registry.", secret=True)] | None = None


class ProduceSettings(Settings, frozen=True):
    """Producing"""

    key: Annotated[tuple[str, ...], about("The columns that become the message key.", metavar="A,B")] = ()
    rate: Annotated[float, about("Records a second. [as fast as possible]", gt=0)] | None = None
    partitions: Annotated[int, about("Of the topic, if it has to be created.", ge=1, le=10_000)] = 1


class Names:
    """The group and the topics, with defaults filled in."""

    def __init__(
        self, cluster: ClusterSettings, group: GroupSettings, consume: ConsumeSettings | None = None
    ) -> None:
        self._consume = consume or ConsumeSettings()
        topic = self.topic = input_topic(cluster)
        self.group = group.group or f"streammahal.{topic}"
        self.is_usual_group = self.group == f"streammahal.{topic}"
        prefix = topic if self.is_usual_group else f"{topic}.{self.group}"
        self.state = _checked(group.state_topic or f"{prefix}.state", "--state-topic")
        self.commands = f"{self.state.removesuffix('.state')}.commands"
        self._name_outputs(prefix if _TOPIC_NAME.fullmatch(prefix) else self.state.removesuffix(".state"))
        self._flags = f"--topic {topic}"
        for flag, name in (("--group", group.group), ("--state-topic", group.state_topic)):
            self._flags += f" {flag} {shlex.quote(name)}" if name else ""
        if cluster.bootstrap_servers:
            self._flags += f" --bootstrap-servers {shlex.quote(','.join(cluster.bootstrap_servers))}"

    def use_plain_names(self) -> None:
        """Leave the group's name out of the default output topics."""
        self._name_outputs(self.topic)

    def state_command(self, name: str) -> str:
        return f"streammahal state {name} {self._flags}"

    def _name_outputs(self, prefix: str) -> None:
        consume = self._consume
        given = {
            "outliers": consume.outliers_topic,
            "incidents": consume.incidents_topic,
            "rejected": consume.rejected_topic,
        }
        self.outliers, self.incidents, self.rejected = (
            _checked(name or f"{prefix}.{kind}", f"--{kind}-topic") for kind, name in given.items()
        )
        self.outputs = {self.outliers, self.incidents, self.rejected}
        self.implied_outputs = [f"{prefix}.{kind}" for kind, name in given.items() if not name]
        self.has_plain_names = prefix == self.topic
        if len({self.topic, self.state, self.commands} - self.outputs) < 3:
            raise SettingsError("The input, state, commands and output topics must differ.")


def input_topic(cluster: ClusterSettings) -> str:
    if not cluster.topic:
        raise SettingsError("Name the topic with --topic.")
    return _checked(cluster.topic, "--topic")


def _checked(name: str, flag: str) -> str:
    if not _TOPIC_NAME.fullmatch(name):
        raise SettingsError(
            f"{name!r} cannot name a topic: Kafka allows up to 249 letters, digits, dots, dashes and "
            f"underscores. Give another with {flag}."
        )
    return name
