"""An experiment: each detector on each stream, with each seed that makes a difference."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, product
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from streammahal.errors import InputError, SettingsError, StreamMahalError, did_you_mean
from streammahal.experiments.back_test import back_test, page_curve
from streammahal.experiments.candidates import DEFAULTS, Candidate, candidates
from streammahal.experiments.metrics import measure
from streammahal.experiments.peers import score_peer
from streammahal.experiments.results import Failure, Results, Run, failure_lines
from streammahal.experiments.simulated import TROUBLES, simulate
from streammahal.experiments.streams import Stream, read_stream, shuttle
from streammahal.records.settings import FileSettings, RecordSettings
from streammahal.records.text import listed
from streammahal.storage import PathLike
from streammahal.stream.settings import KeySettings

log = logging.getLogger(__name__)

BUILT_IN = ("shuttle", *TROUBLES)

Source = PathLike | Stream
Task = tuple[Candidate, Stream, int | None]


def evaluate(
    streams: Source | Sequence[Source] = (),
    detectors: Sequence[Any] = (),
    *,
    label: str | None = None,
    normal: Collection[object] = (),
    seeds: Iterable[int] = (),
    rows: int | None = None,
    curve: bool = False,
    jobs: int | None = None,
    progress: Callable[[int, int], object] = lambda done, total: None,
    **settings: Any,
) -> Results:
    """Score, then learn, each row of each stream with each detector, and measure flags and pages.

    A run that fails gets a warning and a row in `Results.failures`. It is an error only if all fail.

    Parameters
    ----------
    streams
        Files, names of built-in streams, or `Stream` objects. The default is all that are built in.
    detectors
        Names, import paths, objects with `score_one` and `learn_one`, or dicts that give one of those as
        "model", with its parameters. A list of values makes a grid.
    label, normal
        The files' label column, and its values that mean normal if they are not the usual ones.
    seeds
        For simulated streams, and for detectors that take a seed. The default is 0 alone.
    rows
        The most rows to use of each stream, and the length of a simulated one.
    curve
        Also count our detectors' pages over a range of `rarer_than`, for `Results.curve`.
    jobs
        Runs at a time. The default is one a core.
    progress
        Called with the number of runs done and the number in all.
    settings
        How files are read (`features`, `exclude`, `key`, ...), and for all of our detectors the detector
        and incident settings, and `overrides` and `mute` as a config file has them.

    Examples
    --------
    >>> results = evaluate("spikes", [{"alpha": [0.01, 0.001]}], seeds=range(3))
    >>> results.summary["detector"].to_list(), len(results.runs)
    (['streammahal alpha=0.01', 'streammahal alpha=0.001'], 6)
    """
    records, files, tables = (
        {name: settings.pop(name) for name in group.__struct_fields__ if name in settings}
        for group in (RecordSettings, FileSettings, KeySettings)
    )
    keys = KeySettings.read(tables)
    seeds = list(dict.fromkeys(map(int, seeds))) or [0]
    if min(seeds) < 0 or any(count is not None and count < 1 for count in (rows, jobs)):
        raise SettingsError("rows and jobs must be at least 1, and seeds at least 0.")
    entries = [detectors] if isinstance(detectors, str | Mapping) else detectors or DEFAULTS
    rivals = [candidate for entry in entries for candidate in candidates(entry, settings, keys)]
    _require_distinct("detectors", [rival.name for rival in rivals])
    if curve and not any(rival.is_ours for rival in rivals):
        log.warning("There is no curve of pages: only streammahal's own detectors open incidents.")

    def load(source: Source) -> list[Stream]:
        if isinstance(source, Stream):
            return [source.head(rows)]
        name = os.fspath(source)
        if name in BUILT_IN and not Path(name).is_file():
            return [shuttle(rows)] if name == "shuttle" else [simulate(name, seed, rows) for seed in seeds]
        if name != "-" and not Path(name).exists():
            hint = did_you_mean(name, BUILT_IN) or f" Built in: {', '.join(BUILT_IN)}."
            raise InputError(f"No file or built-in stream {name!r}.{hint}")
        if not label:
            raise SettingsError(f"Name the column of {name!r} that marks the anomalies, with --label.")
        return [read_stream(name, label, normal, RecordSettings(**records), FileSettings(**files)).head(rows)]

    sources = [streams] if isinstance(streams, str | os.PathLike | Stream) else streams or BUILT_IN
    loaded = [load(source) for source in sources]
    _require_distinct("streams", [draws[0].name for draws in loaded])
    keyless = [draws[0].name for draws in loaded if draws[0].keys is None]
    if keyless and (keys.overrides or keys.mute != keys.without_keys().mute):
        log.warning(f"Overrides and mutes by key do not apply to streams without keys: {listed(keyless)}.")
    tasks: list[Task] = [
        (rival, stream, seed)
        for stream, rival in product(chain(*loaded), rivals)
        for seed in (seeds if stream.seed is None and rival.takes_seed else [stream.seed])
    ]
    runs: dict[int, Run | Failure] = {}
    progress(0, len(tasks))
    for index, run in _run_all(tasks, jobs or -1, curve):
        runs[index] = run
        progress(len(runs), len(tasks))
    ordered = [runs[index] for index in range(len(tasks))]
    finished, failures = (
        [run for run in ordered if isinstance(run, Run)],
        [run for run in ordered if isinstance(run, Failure)],
    )
    if not finished:
        raise InputError(str(failures[0]))
    for line in failure_lines(failures):
        log.warning("%s", line)
    return Results(finished, [draws[0] for draws in loaded], failures)


def _run_all(tasks: list[Task], jobs: int, curve: bool) -> Iterator[tuple[int, Run | Failure]]:
    """Pure Python needs processes. Ours frees the GIL, and in threads it is compiled only once."""

    def start(ours: bool) -> Iterable[tuple[int, Run | Failure]]:
        chosen = [(index, task) for index, task in enumerate(tasks) if task[0].is_ours == ours]
        calls = [delayed(_attempt)(index, *task, curve) for index, task in chosen]
        backend = "threading" if ours else "loky"
        return Parallel(jobs, backend, return_as="generator_unordered", batch_size=1)(calls) if calls else ()

    others = start(ours=False)
    return chain(start(ours=True), others)


def _attempt(
    index: int, candidate: Candidate, stream: Stream, seed: int | None, curve: bool
) -> tuple[int, Run | Failure]:
    try:
        return index, _run(candidate, stream, seed, curve)
    except Exception as error:  # any class may be named, and may raise anything
        reason = str(error) if isinstance(error, StreamMahalError) else repr(error)
        return index, Failure(stream.name, candidate.name, seed, reason)


def _run(candidate: Candidate, stream: Stream, seed: int | None, curve: bool) -> Run:
    paging = None
    if candidate.is_ours:
        back_test(candidate, stream.head(2), candidate.rules)  # loads the compiled code, off the clock
        verdicts, paging, seconds = back_test(candidate, stream, candidate.rules)
        scores, flags = verdicts.score, verdicts.is_outlier
        if curve:
            paging = paging._replace(curve=page_curve(candidate, stream))
    else:
        scores, flags, seconds = score_peer(candidate, stream, seed)
    metrics, curves = measure(stream, scores, flags)
    rows, anomalies = len(scores), int((stream.labels == 1).sum())
    speed = rows / seconds if seconds else None
    return Run(stream.name, candidate.name, seed, rows, anomalies, metrics, speed, curves, paging)


def _require_distinct(what: str, names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise SettingsError(f"{count} {what} are called {name!r}. Give each its own name.")
