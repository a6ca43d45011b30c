"""The run of `detect`, for the command and for Python alike: its input, its model file and its receivers."""

import logging
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import polars as pl

from streammahal.alerts.notifier import Notifier
from streammahal.alerts.settings import IncidentSettings, NotifySettings
from streammahal.errors import SettingsError
from streammahal.records.containers import files_in
from streammahal.records.files import FileReader
from streammahal.records.settings import FileSettings, RecordSettings
from streammahal.runs.config import Config
from streammahal.runs.local import LocalRun
from streammahal.shaping.settings import WindowSettings
from streammahal.storage import State
from streammahal.stream.command_queue import CommandQueue
from streammahal.stream.explain import Selection
from streammahal.stream.local import LocalSource
from streammahal.stream.model_file import locked, start_or_resume
from streammahal.stream.mutes import log_mutes
from streammahal.stream.preload import preload
from streammahal.stream.settings import DetectSettings, ModelSettings, OutputSettings
from streammahal.stream.sinks import RejectFile

log = logging.getLogger(__name__)


@contextmanager
def detecting(source: Sequence[str] | pl.DataFrame, config: Config) -> Iterator[LocalRun]:
    """Several files are one stream; "-" is standard input. The model is locked until the context ends."""
    records, paths = config.load(RecordSettings), config.load(DetectSettings)
    settings, keys = config.load(ModelSettings), config.key_settings()
    receivers = config.load(NotifySettings)
    files = (
        [] if isinstance(source, pl.DataFrame) else [each for name in source for each in files_in(Path(name))]
    )
    inputs = [os.fstat(0) if str(file) == "-" else file.stat() for file in files]
    _refuse_overwriting(
        inputs,
        {"config": config.path, "model": paths.model, "rejects": paths.rejects, "report": paths.report},
    )
    endless = not all(stat.S_ISREG(each.st_mode) for each in inputs)
    model = Path(paths.model) if paths.model else None
    if not paths.save:
        _begin_back_test(model, receivers)
        receivers = NotifySettings()

    with ExitStack() as stack:
        queue = CommandQueue(stack.enter_context(locked(model))) if model and paths.save else None
        pipeline, reading, undelivered = start_or_resume(model, settings, records.key_text, queue)
        pipeline.shape(config.load(WindowSettings))
        pipeline.configure(config.load(IncidentSettings), keys)
        pipeline.explain = Selection(config.load(OutputSettings).explain)
        log_mutes(pipeline.mutes)
        notifier = stack.enter_context(Notifier(receivers))
        if endless:
            preload(keyed=bool(reading.key))
        records = reading.complete(records)
        pipeline.choose_features(records)
        decoding = pipeline.decoder_options(records)
        reader = FileReader(source, records, config.load(FileSettings), **decoding)
        stack.callback(reader.close)
        sinks = []
        if paths.rejects:
            sinks.append(
                stack.enter_context(
                    closing(RejectFile(paths.rejects, append=bool(decoding["known"] and queue)))
                )
            )

        def save(state: State) -> None:
            if queue is None:
                return  # a back-test, whose incidents stay open just as those of a run that saves
            reading.remember(records, pipeline)
            reading.store_in(state)
            queue.store_in(state)
            state.save(str(model))
            queue.clear()

        def obey() -> bool:
            return queue is not None and queue.apply_to(pipeline)

        outbox = notifier.outbox(pipeline.open_incidents(), undelivered if queue else {})
        yield LocalRun(
            reader.name,
            LocalSource(reader.poll, pipeline, outbox, save if model else None, endless=endless, obey=obey),
            {None: pipeline},
            notifier,
            sinks,
            share_done=lambda: reader.done,
            is_reversed=lambda: reader.is_reversed,
        )


def _begin_back_test(model: Path | None, receivers: NotifySettings) -> None:
    if model:
        model.stat()  # a mistyped name must not pass for an empty model
    if receivers.webhook or receivers.alertmanager or receivers.notify:
        log.info("--no-save sends no notifications. --emit incidents shows what they would be.")


def _refuse_overwriting(inputs: list[os.stat_result], paths: dict[str, str | None]) -> None:
    """No output may be the input or another output, under any of its names."""
    files: dict[str, os.stat_result | Path] = {"standard output": os.fstat(1)}
    for name, path in paths.items():
        if path:
            files[f"--{name}"] = Path(path).stat() if Path(path).exists() else Path(path).resolve()
    users: dict[object, str] = {(each.st_dev, each.st_ino): "the input" for each in inputs}
    for what, file in files.items():
        if isinstance(file, Path) or stat.S_ISREG(file.st_mode):
            first = users.setdefault(file if isinstance(file, Path) else (file.st_dev, file.st_ino), what)
            if first != what:
                raise SettingsError(f"{what} is the same file as {first}, which it would overwrite.")
