"""What `mute`, `unmute`, `mutes`, `reset` and `accept` share: they act on a model file or on a group."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streammahal.cli.options import Command, load, load_key_settings, options
from streammahal.errors import SettingsError
from streammahal.kafka.settings import ClusterSettings, GroupSettings, Names
from streammahal.stream.settings import DetectSettings

if TYPE_CHECKING:
    from streammahal.kafka.cluster import Cluster
    from streammahal.stream.requests import Request, Streams

log = logging.getLogger(__name__)

partition_option = click.option(
    "--partition", type=click.IntRange(min=0), metavar="N", help="Only this partition's model. [all]"
)


def target_options(command: Command) -> Command:
    command = options(ClusterSettings, GroupSettings)(command)
    about = "The file of `detect --model`. For the group of `consume`, give --topic."
    return click.option("--model", metavar="FILE", help=about)(command)


def send(flags: dict[str, Any], request: Request) -> None:
    if path := _model_file(flags):
        from streammahal.stream import model_file

        command, is_applied = model_file.send(path, request)
        later = f"The run that holds {path} has not taken it. That run or the next will"
    else:
        from streammahal.kafka import group

        with consumer_group(flags) as (cluster, names):
            command, is_applied = group.send(cluster, names, request)
        later = f"Each partition of {names.topic} applies it once a worker of this release has it"
    log.info(f"Done: {command}." if is_applied else f"Queued: {command}. {later}; do not send it again.")


def streams(flags: dict[str, Any]) -> Streams:
    """A group stores the mutes of its workers' config file. A model file has them from --config."""
    if path := _model_file(flags):
        from streammahal.stream.model_file import read_pipeline

        pipeline = read_pipeline(path)
        pipeline.configure(pipeline.rules, load_key_settings(flags))
        return {None: pipeline}
    from streammahal.kafka import group

    with consumer_group(flags) as (cluster, names):
        return group.pipelines(cluster, names)


def _model_file(flags: dict[str, Any]) -> Path | None:
    """Beside a topic, a config file's `model` is the group's baseline. Then only --model names a target."""
    if flags["model"] and flags["topic"]:
        raise SettingsError("Give --model or --topic, not both.")
    if not flags["model"] and load(ClusterSettings, flags).topic:
        return None
    if model := load(DetectSettings, flags).model:
        return Path(model)
    raise SettingsError("Name a model file with --model, or a consumer group's topic with --topic.")


@contextmanager
def consumer_group(flags: dict[str, Any]) -> Iterator[tuple[Cluster, Names]]:
    from streammahal.kafka.cluster import Cluster

    access = load(ClusterSettings, flags)
    names = Names(access, load(GroupSettings, flags))
    with closing(Cluster(access)) as cluster, cluster.explaining():
        yield cluster, names
