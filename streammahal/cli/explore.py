"""`streammahal explore`: the three metrics on a page, with a point to move."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streammahal.cli.options import load, options
from streammahal.errors import InputError, SettingsError
from streammahal.records.settings import FileSettings, RecordSettings

if TYPE_CHECKING:
    from streammahal.web.explorer import Plane

log = logging.getLogger(__name__)


@click.command("explore")
@click.argument("file", required=False)
@click.option("--features", metavar="X,Y", help="The two columns to draw. [the first two numeric ones]")
@click.option("--label", metavar="COLUMN", help="The column that gives each row's class. [one class]")
@click.option("-o", "--output", default="explore.html", metavar="FILE.html", help="The page. [explore.html]")
@options(FileSettings)
def command(file: str | None, features: str | None, label: str | None, output: str, **flags: Any) -> None:
    """Write a page that shows how the three metrics differ.

    It draws two columns of FILE, or two example classes.
    """
    columns = tuple(name.strip() for name in features.split(",")) if features else ()
    if file is None and (columns or label):
        raise SettingsError("--features and --label name columns of a file. Give the FILE too.")
    if columns and not len(set(columns)) == len(columns) == 2:
        raise SettingsError(f"--features {features!r}: give two columns, as in --features flow,pressure.")
    page = Path(output)
    if page.exists() and (not page.is_file() or (file not in (None, "-") and page.samefile(str(file)))):
        raise SettingsError(f"--output {output} is the input, or not a plain file. Choose another name.")

    from streammahal.storage import write_atomically
    from streammahal.web.explorer import example_plane
    from streammahal.web.page import render

    plane = _read(file, columns, label, load(FileSettings, flags)) if file else example_plane()
    title = f"Distance patterns: {Path(file).name}" if file else "Distance patterns"
    write_atomically(page, [render("explore", title, plane)])
    log.info("Wrote %s. Open it in a browser.", output)


def _read(file: str, columns: tuple[str, ...], label: str | None, settings: FileSettings) -> "Plane":
    from streammahal.records.files import read_table
    from streammahal.records.text import listed
    from streammahal.web.explorer import plane_of

    table = read_table(file, RecordSettings(features=columns), settings, label=label)
    if len(table.features) < 2:
        raise InputError(f"{file} has one numeric column, and the page needs two.")
    if len(table.features) > 2:
        log.info("Drawing %r and %r. Choose others with --features X,Y.", *table.features[:2])
    values, labels = table.values[:, :2], table.labels
    if labels is not None:
        values, labels = values[labels.is_not_null().to_numpy()], labels.drop_nulls()
    plane = plane_of(values, labels, table.features[:2])
    if label:
        log.info("Classes: %s.", listed(each.name for each in plane.classes))
    if left_out := len(table) + len(table.rejects) - plane.rows:
        log.warning("Rows left out for a missing or bad value: %s.", f"{left_out:,}")
    return plane
