"""`streammahal detect`: score a file or a pipe."""

from typing import Any

import click

from streammahal.cli import running
from streammahal.cli.options import options
from streammahal.runs.config import DETECT_GROUPS, Config
from streammahal.stream.settings import DetectSettings


@click.command("detect")
@click.argument("file")
@options(*DETECT_GROUPS)
def command(file: str, **flags: Any) -> None:
    """Find the outliers in a file or a pipe.

    FILE is CSV, TSV, JSON Lines, Parquet, line protocol or OTLP, plain or gzipped; - is standard input.
    Results go to stdout: a table on a terminal, JSON Lines otherwise.
    """
    config = Config.of_flags(flags)

    from streammahal.runs.detecting import detecting

    with detecting(file, config) as local:
        running.run_locally(local, flags, report=config.load(DetectSettings).report)
