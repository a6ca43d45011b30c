"""`streammahal demo`: a simulated fleet with faults, end to end."""

from typing import Any

import click

from streammahal.alerts.settings import IncidentSettings, NotifySettings
from streammahal.cli import running
from streammahal.cli.options import load, options
from streammahal.stream.settings import ModelSettings
from streammahal.web.settings import WebSettings


@click.command("demo")
@click.option("--seed", default=0, type=click.IntRange(min=0), metavar="N", help="Another fleet. [0]")
@click.option("--report", metavar="FILE.html", help="Write a self-contained page.")
@options(ModelSettings, IncidentSettings, WebSettings)
def command(seed: int, report: str | None, **flags: Any) -> None:
    """Watch a simulated fleet of pumps with faults. Needs nothing else."""
    settings, is_live = load(ModelSettings, flags), bool(load(WebSettings, flags).serve)

    from streammahal.alerts.notifier import Notifier
    from streammahal.experiments import fleet
    from streammahal.experiments.replay import Replay
    from streammahal.stream.local import LocalSource
    from streammahal.stream.pipeline import Pipeline

    pipeline = Pipeline.start(settings, keyed=True)
    pipeline.rules = load(IncidentSettings, flags)
    replay = Replay(fleet.simulate(seed), paced=is_live)
    click.echo(
        f"{fleet.PUMPS} simulated pumps report once a second for {fleet.SECONDS // 60} minutes, and "
        f"{len(replay.fleet.faults)} of them develop a fault.\n"
        "Each pump gets its own model, which learns from the stream as it judges it.\n"
    )
    # Made-up faults must not page the people whom the environment names.
    with Notifier(NotifySettings()) as notifier:
        running.run_locally(
            LocalSource(replay.poll, pipeline, notifier.outbox(pipeline.open_incidents(), {})),
            notifier,
            flags | {"emit": "incidents"},
            title="simulated pumps",
            sinks=[replay],
            report=report,
            share_done=lambda: replay.sent / len(replay.fleet.frame),
            finish=lambda: click.echo(f"\n{replay.score()}\n\n{_NEXT}"),
            table=True,
        )


_NEXT = """\
Next: streammahal demo --serve 8080      watch it live in a browser
      streammahal detect readings.csv    your own data"""
