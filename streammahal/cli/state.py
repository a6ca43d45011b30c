"""`streammahal state`: export or reset what a consumer group has learned."""

from contextlib import closing
from pathlib import Path
from typing import Any

import click

from streammahal.cli.options import load, options
from streammahal.kafka.settings import ClusterSettings, GroupSettings, Names


@click.group("state")
def command() -> None:
    """Export or reset the models that `consume` keeps in Kafka."""


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options(ClusterSettings, GroupSettings)
def export(file: Path, **flags: Any) -> None:
    """Merge the models of all partitions into a model file. Workers may keep running."""
    access = load(ClusterSettings, flags)
    names = Names(access, load(GroupSettings, flags))

    from streammahal.kafka import group
    from streammahal.kafka.cluster import Cluster
    from streammahal.stream.model_file import locked

    with locked(file), closing(Cluster(access)) as cluster, cluster.explaining():
        group.export(cluster, names).save(file)


@command.command()
@click.option(
    "--rewind", is_flag=True, help="Drop the group's offsets too, so that it scores the topic again."
)
@options(ClusterSettings, GroupSettings)
def reset(rewind: bool, **flags: Any) -> None:
    """Drop a group's models, open incidents and unsent notifications. Stop its workers first."""
    access = load(ClusterSettings, flags)
    names = Names(access, load(GroupSettings, flags))

    from streammahal.kafka import group
    from streammahal.kafka.cluster import Cluster

    with closing(Cluster(access)) as cluster, cluster.explaining():
        group.reset(cluster, names, rewind=rewind)
