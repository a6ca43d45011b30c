"""`streammahal evaluate`: compare detectors on labelled streams."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from streammahal.alerts.settings import IncidentSettings
from streammahal.cli.options import load, load_key_settings, options
from streammahal.errors import SettingsError
from streammahal.experiments.settings import ExperimentSettings
from streammahal.records.settings import FileSettings, RecordSettings
from streammahal.stream.settings import ModelSettings

GROUPS = (ExperimentSettings, RecordSettings, FileSettings, ModelSettings, IncidentSettings)


@click.command("evaluate")
@click.argument("names", metavar="[STREAM]...", nargs=-1)
@click.option("--report", metavar="FILE.html", help="Write a self-contained page with curves.")
@options(*GROUPS)
def command(names: tuple[str, ...], report: str | None, **flags: Any) -> None:
    """Measure flags and pages on labelled streams.

    A STREAM is a file with a --label column, or one that is built in: shuttle, spikes, level-shift, drift,
    broken-correlation, contamination. With no arguments, it compares streammahal with river's detectors on
    all of those. Grids of settings go in the --config file.
    """
    given = {name: value for group in GROUPS for name, value in asdict(load(group, flags)).items()}
    given |= asdict(load_key_settings(flags))
    settings = {name: value for name, value in given.items() if value is not None}
    settings["streams"] = names or settings["streams"]
    style = settings.pop("format", "table" if sys.stdout.isatty() else "jsonl")
    curve = settings.pop("curve")
    if report:
        _check_report(Path(report), [*settings["streams"], flags["config"]])

    from streammahal.experiments.evaluation import evaluate

    with _progress() as progress:
        results = evaluate(**settings, curve=curve or bool(report), progress=progress)
    if style == "table":
        click.echo(results)
    elif style == "csv":
        click.echo(results.to_csv(curve=curve), nl=False)
    else:
        click.echo(results.to_json(lines=style == "jsonl", curve=curve), nl=False)
    if report:
        results.write_page(report)
        click.echo(f"Wrote {report}.", err=True)


def _check_report(report: Path, inputs: list[str | None]) -> None:
    """Refuse a bad path now, and not after runs that may take hours."""
    if report.is_dir() or not report.parent.is_dir():
        raise SettingsError(f"--report must name a file in a folder that exists, not {str(report)!r}.")
    if report.exists() and any(name and Path(name).exists() and report.samefile(name) for name in inputs):
        raise SettingsError("--report is the same file as an input, which it would overwrite.")


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal; elsewhere a line at each tenth."""
    if not sys.stderr.isatty():

        def line(done: int, total: int) -> None:
            if 10 * done // total > 10 * (done - 1) // total:
                click.echo(f"Runs done: {done:,} of {total:,}", err=True)

        yield line
        return
    from rich import progress
    from rich.console import Console

    columns = "Runs", progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True, soft_wrap=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
