"""The `streammahal` command: finds the subcommand, and turns failures into a line and an exit code."""

import gc
import logging
import sys
from contextlib import suppress
from functools import partial
from importlib import import_module
from io import TextIOWrapper

import click

from streammahal.cli.running import abandon_stdout
from streammahal.errors import SettingsError, StreamMahalError

# Each is a module beside this one with a `command`, which imports heavy libraries only when it runs.
COMMANDS = (
    *("demo", "detect", "consume", "produce", "state", "inspect", "notify"),
    *("mute", "unmute", "mutes", "reset", "accept", "evaluate", "explore"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"streammahal.cli.{cmd_name}").command
        command.format_options = partial(_format_options, command)  # type: ignore[method-assign]
        return command


def _format_options(command: click.Command, ctx: click.Context, formatter: click.HelpFormatter) -> None:
    sections: dict[str, list[tuple[str, str]]] = {}
    for parameter in command.get_params(ctx):
        if isinstance(parameter, click.Option) and (line := parameter.get_help_record(ctx)):
            sections.setdefault(getattr(parameter, "heading", "Options"), []).append(line)
    for heading, lines in sections.items():
        with formatter.section(heading):
            formatter.write_dl(lines)
    if isinstance(command, click.Group):
        command.format_commands(ctx, formatter)


class _Notices(logging.Handler):
    """Looks up `sys.stderr` each time, since the progress line takes it over."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            sys.stderr.write(self.format(record) + "\n")


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="streammahal")
def app() -> None:
    """Find outliers in streams of numbers, and say why. Start with `streammahal demo`."""


def main() -> None:
    log = logging.getLogger("streammahal")
    log.addHandler(_Notices())
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Collect less often: importing numba makes many objects and no garbage.
    gc.set_threshold(100_000)
    try:
        app(prog_name="streammahal")
    except StreamMahalError as error:
        _fail(str(error), 2 if isinstance(error, SettingsError) else 1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error), 1)
    except MemoryError:
        _fail("out of memory. Lower --max-keys, or choose fewer features with --features.", 1)
    finally:
        gc.freeze()  # skips the collection at exit


def _fail(message: str, code: int) -> None:
    click.echo(f"Error: {message}", err=True)
    abandon_stdout()
    sys.exit(code)
