"""`streammahal demo`: a simulated stream with faults, end to end."""

from typing import Any

import click

from streammahal.alerts.settings import IncidentSettings, NotifySettings
from streammahal.cli import running
from streammahal.cli.options import load, options
from streammahal.stream.settings import ModelSettings
from streammahal.web.settings import WebSettings


@click.command("demo")
@click.argument("story", type=click.Choice(["pumps", "web"]), default="pumps")
@click.option("--seed", default=0, type=click.IntRange(min=0), metavar="N", help="Other records. [0]")
@click.option("--report", metavar="FILE.html", help="Write a self-contained page.")
@options(ModelSettings, IncidentSettings, WebSettings)
def command(story: str, seed: int, report: str | None, **flags: Any) -> None:
    """Watch simulated pumps, or a web shop, develop faults. Needs nothing else."""
    settings, is_live = load(ModelSettings, flags), bool(load(WebSettings, flags).serve)

    from streammahal.alerts.notifier import Notifier
    from streammahal.experiments import fleet, web_service
    from streammahal.experiments.pump_demo import PumpDemo
    from streammahal.runs.local import LocalRun
    from streammahal.stream.local import LocalSource
    from streammahal.stream.pipeline import Pipeline

    pipeline = Pipeline.start(settings, keyed=True)
    pipeline.rules = load(IncidentSettings, flags)
    demo: PumpDemo | web_service.WebShopDemo
    if story == "web":
        pipeline.shape(web_service.WINDOWS)
        demo, title = web_service.WebShopDemo(web_service.simulate(seed), paced=is_live), "simulated web shop"
        click.echo(
            f"{len(web_service.SERVICES)} services of a simulated web shop log every request for "
            f"{web_service.DAYS} days, and have {len(web_service.FAULTS)} faults.\n"
            f"The raw log is judged as by --key service --window {web_service.WINDOW_MINUTES}m "
            f"--aggregate {','.join(web_service.WINDOWS.aggregate)!r}.\n"
        )
    else:
        demo, title = PumpDemo(fleet.simulate(seed), paced=is_live), "simulated pumps"
        click.echo(
            f"{fleet.PUMPS} simulated pumps report once a second for {fleet.SECONDS // 60} minutes, and "
            f"{len(demo.fleet.faults)} of them develop a fault.\n"
            "Each pump gets its own model, which learns from the stream as it judges it.\n"
        )
    # Made-up faults must not page the people whom the environment names.
    with Notifier(NotifySettings()) as notifier:
        source = LocalSource(demo.poll, pipeline, notifier.outbox(pipeline.open_incidents(), {}))
        running.run_locally(
            LocalRun(
                title,
                source,
                {None: pipeline},
                notifier,
                [demo],
                share_done=lambda: demo.sent / demo.total,
            ),
            flags | {"emit": "incidents"},
            report=report,
            then=lambda: click.echo(f"\n{demo.score()}\n\n{_NEXT}"),
            table=True,
        )


_NEXT = """\
Next: streammahal demo --serve 8080      watch it live in a browser
      streammahal demo web               raw request logs with a daily cycle
      streammahal detect readings.csv    your own data"""
