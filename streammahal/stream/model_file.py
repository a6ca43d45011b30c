"""The file that `detect --model` resumes from and saves to, and commands for it."""

import fcntl
import glob
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from streammahal.alerts.outbox import Outbox
from streammahal.errors import SettingsError, StreamMahalError
from streammahal.estimators.keyed import KeyedDetector
from streammahal.records.settings import RecordSettings
from streammahal.records.telemetry import TELEMETRY
from streammahal.storage import State, refusing_damage
from streammahal.stream.command_queue import CommandQueue
from streammahal.stream.commands import Command
from streammahal.stream.pipeline import Pipeline
from streammahal.stream.requests import Request
from streammahal.stream.settings import ModelSettings

PATIENCE_SECONDS = 15


class StoredSettings(msgspec.Struct):
    """How a model's records were read, so that a later run need not be told again."""

    key: str | None = None
    """Its columns, with commas between them."""
    readings: dict[str, Any] = {}
    """For one reading a record: the settings that find and choose them."""

    def complete(self, given: RecordSettings) -> RecordSettings:
        """The given settings, with stored ones in place of those that are left out."""
        stored = self.readings | {"key": self.key}
        return msgspec.structs.replace(
            given, **{name: getattr(given, name) or stored[name] for name in stored}
        )

    def remember(self, records: RecordSettings, pipeline: Pipeline) -> None:
        if records.names_from or pipeline.shaper.fields == TELEMETRY:
            names = "names_from", "values_from", "features", "exclude"
            self.readings = {name: getattr(records, name) for name in names}

    def store_in(self, state: State) -> None:
        state.meta["reading"] = msgspec.to_builtins(self)


class InUse(StreamMahalError):
    """Another run holds a model's lock."""


def start_or_resume(
    path: Path | None, settings: ModelSettings, key: str | None, queue: CommandQueue | None = None
) -> tuple[Pipeline, StoredSettings, dict[str, bytes]]:
    """The pipeline, how to read its records, and the notifications that are still owed."""
    if path is None or not path.exists():
        return Pipeline.start(settings, keyed=bool(key)), StoredSettings(key), {}
    state, name = State.load(path), str(path)
    pipeline = Pipeline.from_state(state, name)
    with refusing_damage(name):
        reading = msgspec.convert(state.meta.get("reading", {}), StoredSettings)
    reading.key = key or reading.key
    is_keyed = isinstance(pipeline.model, KeyedDetector)
    if is_keyed and not reading.key:
        raise SettingsError(f"{name} holds one model a key. Name the column with --key.")
    if reading.key and not is_keyed:
        raise SettingsError(f"{name} holds a single model. Leave out --key, or give --model a new file.")
    pipeline.adopt(settings)
    if queue:
        queue.resume(state, name)
    return pipeline, reading, Outbox.stored_in(state)


def read_pipeline(path: Path) -> Pipeline:
    return Pipeline.from_state(State.load(path), str(path))


def send(path: Path, request: Request) -> tuple[Command, bool]:
    """Have a command applied to a model. The bool is False if it still waits for the run that has it."""
    queue = CommandQueue(path)
    with suppress(InUse), locked(path):
        return _apply(path, queue, request), True
    # The request is checked against the file, which is some seconds old until the run saves again.
    is_listening = _is_taken(queue.post([]))
    command = request({None: read_pipeline(path)})
    file = queue.post([command])
    return command, is_listening and _is_taken(file)


def _apply(path: Path, queue: CommandQueue, request: Request) -> Command:
    stored = State.load(path)
    pipeline = Pipeline.from_state(stored, str(path))
    queue.resume(stored, str(path))
    queue.apply_to(pipeline)
    command = request({None: pipeline})
    pipeline.apply(command)
    state = pipeline.state()
    state.meta |= {part: stored.meta[part] for part in ("reading", "outbox") if part in stored.meta}
    queue.store_in(state)
    state.save(path)
    queue.clear()
    return command


def _is_taken(file: Path) -> bool:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while file.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    return not file.exists()


@contextmanager
def locked(path: Path) -> Iterator[Path]:
    """Keep other runs off a model. A save replaces the file, so the lock is on one beside it."""
    target = path.resolve()
    lock = target.with_name(f".{target.name}.lock")
    try:
        file = lock.open("ab")
    except OSError as error:
        raise StreamMahalError(f"{path} cannot be saved: {error.strerror}") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = os.path.samestat(os.fstat(file.fileno()), lock.stat())
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        if not is_ours:
            raise InUse(
                f"{path} is in use by another run. Wait for it, give --model another file, or add --no-save."
            )
        for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"):
            draft.unlink()  # left by a run that was killed while saving
        try:
            yield path
        finally:
            lock.unlink(missing_ok=True)
