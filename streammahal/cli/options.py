"""A flag for each setting, and the settings that a command's flags give."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import click
import msgspec
from msgspec import inspect as types

from streammahal.runs.config import Config, Field, Group, fields_of
from streammahal.settings import Settings
from streammahal.stream.settings import KeySettings

Command = TypeVar("Command", bound=Callable[..., Any])


class HeadedOption(click.Option):
    """An option that `--help` lists under its group's heading."""

    def __init__(self, *names: Any, heading: str, **attributes: Any) -> None:
        super().__init__(*names, **attributes)
        self.heading = heading


def options(*groups: type[Settings]) -> Callable[[Command], Command]:
    """Give a command `--config` and a flag for each field. It takes them as `**flags`, for `load`."""

    def decorate(command: Command) -> Command:
        for group in reversed(groups):
            for field in reversed([field for field in fields_of(group) if not field.secret]):
                command = _option(field, (group.__doc__ or "Options").splitlines()[0])(command)
        about = "Settings in TOML. Flags beat STREAMMAHAL_* variables, which beat this file."
        return click.option("--config", metavar="FILE", envvar="STREAMMAHAL_CONFIG", help=about)(command)

    return decorate


def load(group: type[Group], flags: dict[str, Any]) -> Group:
    return Config.of_flags(flags).load(group)


def load_key_settings(flags: dict[str, Any]) -> KeySettings:
    return Config.of_flags(flags).key_settings()


def _option(field: Field, heading: str) -> Callable[[Command], Command]:
    option = partial(click.option, cls=HeadedOption, heading=heading)
    shown = field.default not in (None, False, (), msgspec.NODEFAULT)
    about = f"{field.description} [{field.default}]" if shown else field.description
    if isinstance(field.kind, types.BoolType):
        return option(f"{field.flag}/--no-{field.flag[2:]}", default=None, help=about)
    if isinstance(field.kind, types.LiteralType):
        choice = click.Choice([str(value) for value in field.kind.values], case_sensitive=False)
        return option(field.flag, type=choice, help=about)
    metavar = field.metavar or ("N" if isinstance(field.kind, types.IntType | types.FloatType) else "TEXT")
    several = any(isinstance(each, types.CollectionType | types.DictType) for each in _members(field.kind))
    return option(field.flag, metavar=metavar, multiple=several, help=about)


def _members(kind: types.Type) -> tuple[types.Type, ...]:
    return kind.types if isinstance(kind, types.UnionType) else (kind,)
