"""The `streammahal` command: finds the subcommand, and turns failures into a line and an exit code."""

import logging
import os
import sys
from importlib import import_module

import click

from streammahal.errors import SettingsError, StreamMahalError

# Each is a module beside this one with a `command`, which imports heavy libraries only when it runs.
COMMANDS = ("demo", "detect", "consume", "produce", "state", "inspect", "notify", "evaluate", "explore")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"streammahal.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="streammahal")
def app() -> None:
    """Find outliers in streams of numbers, and say why. Start with `streammahal demo`."""


def main() -> None:
    log = logging.getLogger("streammahal")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        app(prog_name="streammahal")
    except StreamMahalError as error:
        _fail(str(error), 2 if isinstance(error, SettingsError) else 1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error), 1)
    except MemoryError:
        _fail("out of memory. Lower --max-keys, or choose fewer features with --features.", 1)


def _fail(message: str, code: int) -> None:
    click.echo(f"Error: {message}", err=True)
    # Output that could not be written must not fail again when the interpreter flushes it at exit.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(code)
