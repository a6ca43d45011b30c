"""`streammahal state`: look at, export or change what a consumer group has stored."""

from pathlib import Path
from typing import Any

import click

from streammahal.cli.options import options
from streammahal.cli.target import consumer_group
from streammahal.kafka.settings import ClusterSettings, GroupSettings


@click.group("state")
def command() -> None:
    """Manage the models and settings that `consume` keeps in Kafka."""


@command.command()
@options(ClusterSettings, GroupSettings)
def settings(**flags: Any) -> None:
    """Print the group's settings that differ from the defaults."""
    from streammahal.kafka import group
    from streammahal.kafka.group_settings import listing

    with consumer_group(flags) as (cluster, names):
        click.echo(listing(group.settings(cluster, names), separator="\n"))


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options(ClusterSettings, GroupSettings)
def export(file: Path, **flags: Any) -> None:
    """Merge the models of all partitions into a model file. Workers may keep running."""
    from streammahal.kafka import group
    from streammahal.stream.model_file import locked

    with consumer_group(flags) as (cluster, names), locked(file):
        group.export(cluster, names).save(file)


@command.command()
@options(ClusterSettings, GroupSettings)
def repartition(**flags: Any) -> None:
    """Carry over the models of keys that moved when partitions were added. Stop the workers first."""
    from streammahal.kafka import group

    with consumer_group(flags) as (cluster, names):
        group.repartition(cluster, names)


@command.command()
@click.option(
    "--rewind", is_flag=True, help="Drop the group's offsets too, so that it scores the topic again."
)
@options(ClusterSettings, GroupSettings)
def reset(rewind: bool, **flags: Any) -> None:
    """Drop a group's models, open incidents and unsent notifications. Stop its workers first."""
    from streammahal.kafka import group

    with consumer_group(flags) as (cluster, names):
        group.reset(cluster, names, rewind=rewind)
