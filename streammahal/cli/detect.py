"""`streammahal detect`: score a file or a pipe."""

import os
import stat
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click
import msgspec

from streammahal.alerts.settings import IncidentSettings, NotifySettings
from streammahal.cli import running
from streammahal.cli.options import load, options
from streammahal.errors import SettingsError
from streammahal.records.settings import FileSettings, RecordSettings
from streammahal.stream.settings import DetectSettings, ModelSettings


@click.command("detect")
@click.argument("file")
@options(*running.GROUPS, FileSettings, DetectSettings)
def command(file: str, **flags: Any) -> None:
    """Find the outliers in a file or a pipe.

    FILE is CSV, TSV, JSON Lines or Parquet, plain or gzipped; - is standard input. Results go to stdout:
    a table on a terminal, JSON Lines otherwise.
    """
    records, settings, paths = (
        load(RecordSettings, flags),
        load(ModelSettings, flags),
        load(DetectSettings, flags),
    )
    source_stat = os.fstat(0) if file == "-" else Path(file).stat()
    _refuse_overwriting(source_stat, paths, flags["config"])
    endless = not stat.S_ISREG(source_stat.st_mode)

    from streammahal.alerts.notifier import Notifier
    from streammahal.alerts.outbox import Outbox
    from streammahal.records.files import FileReader
    from streammahal.storage import State
    from streammahal.stream.local import LocalSource
    from streammahal.stream.loop import stop_on_signals
    from streammahal.stream.model_file import Reading, locked, resume
    from streammahal.stream.pipeline import Pipeline
    from streammahal.stream.rehearsal import rehearse
    from streammahal.stream.sinks import RejectFile

    with ExitStack() as stack:
        model = Path(paths.model) if paths.model else None
        if model:
            stack.enter_context(locked(model))
        if model and model.exists():
            state = State.load(model)
            pipeline, reading = resume(state, str(model), settings, records.key)
            records, pending = msgspec.structs.replace(records, key=reading.key), Outbox.stored_in(state)
            del state
        else:
            pipeline, reading, pending = (
                Pipeline.start(settings, keyed=bool(records.key)),
                Reading(records.key),
                {},
            )
        pipeline.rules = load(IncidentSettings, flags)
        notifier = stack.enter_context(Notifier(load(NotifySettings, flags)))
        if endless:
            rehearse(keyed=bool(records.key))
        known = pipeline.model.features
        reader = FileReader(file, records, load(FileSettings, flags), known=known, memory=reading.set_apart)
        stack.enter_context(closing(reader))

        def save(state: State) -> None:
            if reader.decoder:
                reading.set_apart = reader.decoder.columns.set_apart
            reading.store_in(state)
            state.save(str(model))

        outbox = notifier.outbox(pipeline.open_incidents(), pending)
        running.run_locally(
            LocalSource(reader.poll, pipeline, outbox, save if model else None, endless=endless),
            notifier,
            flags,
            title=reader.name,
            sinks=[stack.enter_context(closing(RejectFile(paths.rejects)))] if paths.rejects else [],
            stop=stack.enter_context(stop_on_signals()),
            report=paths.report,
            share_done=lambda: reader.chunks.done,
        )


def _refuse_overwriting(source: os.stat_result, paths: DetectSettings, config: str | None) -> None:
    """No output may be the input or another output, under any of its names."""
    files = {"the input": source, "standard output": os.fstat(1)}
    places: dict[object, str] = {}
    named = {"--config": config} | {f"--{name}": path for name, path in msgspec.structs.asdict(paths).items()}
    identities: dict[str, object] = {}
    for what, path in named.items():
        if path:
            try:
                files[what] = Path(path).stat()
            except FileNotFoundError:
                identities[what] = Path(path).resolve()
    identities = {
        what: (file.st_dev, file.st_ino) for what, file in files.items() if stat.S_ISREG(file.st_mode)
    } | identities
    for what, identity in identities.items():
        if places.setdefault(identity, what) != what:
            raise SettingsError(f"{what} is the same file as {places[identity]}, which it would overwrite.")
