"""Commands for a model file whose lock a run holds: one file each, in a folder beside it."""

import logging
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from streammahal.storage import State, refusing_damage, write_atomically
from streammahal.stream.commands import Command
from streammahal.stream.pipeline import Pipeline

log = logging.getLogger(__name__)


class CommandQueue:
    """A file is deleted after the save that holds its effect. That save names it, so it acts only once."""

    def __init__(self, model: Path) -> None:
        target = model.resolve()
        self._folder = target.with_name(f"{target.name}.commands")
        self._applied: list[str] = []

    def post(self, commands: Sequence[Command]) -> Path:
        """Queue commands, in a file that is deleted once they are saved. An empty list asks for a save."""
        self._folder.mkdir(exist_ok=True)
        file = self._folder / f"{time.time_ns():020}-{secrets.token_hex(4)}.json"
        write_atomically(file, [msgspec.json.encode(commands)])
        return file

    def apply_to(self, pipeline: Pipeline) -> bool:
        """Apply the new files. Returns whether any file now waits for a save."""
        for file in sorted(self._folder.glob("[0-9]*.json")):
            if file.name not in self._applied:
                for command in _read(file):
                    pipeline.apply(command)
                    log.info("Applied the command: %s.", command)
                self._applied.append(file.name)
        return bool(self._applied)

    def store_in(self, state: State) -> None:
        state.meta["commands"] = list(self._applied)

    def clear(self) -> None:
        """Delete the applied files. Call it once the state is saved."""
        while self._applied:
            (self._folder / self._applied.pop()).unlink(missing_ok=True)

    def resume(self, state: State, name: str) -> None:
        """Delete the files that a killed run had applied and saved."""
        with refusing_damage(name):
            names = msgspec.convert(state.meta.get("commands", []), set[str])
        self._applied = [file.name for file in self._folder.glob("*.json") if file.name in names]
        self.clear()


def _read(file: Path) -> list[Command]:
    try:
        return msgspec.json.decode(file.read_bytes(), type=list[Command])
    except (msgspec.DecodeError, FileNotFoundError) as error:
        log.warning("%s is skipped, as it holds no command: %s", file, error)
        return []
