"""`streammahal inspect`: what a saved model has learned."""

import sys

import click


@click.command("inspect")
@click.argument("model")
@click.option("--key", metavar="KEY", help="Show this key's model, where there is one a key.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json"], case_sensitive=False),
    help="[a table on a terminal, JSON otherwise]",
)
def command(model: str, key: str | None, form: str | None) -> None:
    """Print what a saved model has learned."""
    import msgspec

    from streammahal.cli.model_summary import summarise
    from streammahal.cli.model_tables import print_summary
    from streammahal.storage import State
    from streammahal.stream.pipeline import Pipeline

    summary = summarise(Pipeline.from_state(State.load(model), model), key)
    if form == "table" or (form is None and sys.stdout.isatty()):
        print_summary(summary)
    else:
        click.echo(msgspec.json.encode(summary))
