"""`streammahal detect`: score a file or a pipe."""

from typing import Any

import click

from streammahal.cli import running
from streammahal.cli.options import options
from streammahal.runs.config import DETECT_GROUPS, Config
from streammahal.stream.settings import DetectSettings


@click.command("detect")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@options(*DETECT_GROUPS)
def command(files: tuple[str, ...], **flags: Any) -> None:
    """Find the outliers in a file or a pipe.

    FILE is CSV, JSON, JSON Lines, Parquet, xlsx, line protocol or OTLP, plain or compressed; - is standard
    input. Several files, or a folder, are one stream.
    Results go to stdout: a table on a terminal, JSON Lines otherwise.
    """
    config = Config.of_flags(flags)

    from streammahal.runs.detecting import detecting

    with detecting(files, config) as local:
        running.run_locally(local, flags, report=config.load(DetectSettings).report)
