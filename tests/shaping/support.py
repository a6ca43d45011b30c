"""Records through a decoder and a shaper, cut and restored at will."""

import json
from itertools import pairwise

import numpy as np
import polars as pl

from streammahal.records.batch import Batch
from streammahal.records.decoder import Decoder
from streammahal.records.settings import RecordSettings
from streammahal.shaping.settings import WindowSettings
from streammahal.shaping.shaper import Shaper
from streammahal.storage import State

START = 1_700_000_400  # a whole ten minutes


class Run:
    def __init__(self, **settings):
        windows = {name: settings.pop(name) for name in WindowSettings.__struct_fields__ if name in settings}
        self.shaper, self.settings = Shaper(WindowSettings(**windows)), RecordSettings(**settings)
        self.batches, self._sent = [], 0
        self._start_decoder(None)

    def send(self, records):
        messages = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in records]
        self.step(self.decoder.decode_messages(messages, self._sent + np.arange(len(messages))))
        self._sent += len(messages)
        return self

    def step(self, batch):
        self.batches.append(self.shaper.step(batch))
        return self

    def restart(self):
        state = State()
        self.shaper.store_in(state)
        self.shaper = Shaper.stored_in(State.from_bytes(state.to_bytes()))
        self._start_decoder(self.decoder.schema)
        return self

    def end(self):
        while self.shaper.has_started:
            self.step(Batch.empty(quiet=np.inf))
        return self

    @property
    def rows(self):
        frames = [
            pl.DataFrame(
                {
                    "row": batch.positions,
                    "key": [None] * len(batch) if batch.keys is None else batch.keys,
                    "second": batch.times - START,
                    "records": batch.windows.records,
                    "is_partial": batch.windows.is_partial,
                    **dict(zip(batch.features, batch.values.T, strict=True)),
                }
            )
            for batch in self.batches
            if len(batch)
        ]
        return pl.concat(frames, how="diagonal").fill_nan(None) if frames else pl.DataFrame()

    @property
    def rejects(self):
        return [reject for batch in self.batches for reject in batch.rejects]

    def _start_decoder(self, schema):
        needs = self.shaper.needs(self.settings)
        self.decoder = Decoder(self.settings, known=self.shaper.fields, schema=schema, needs=needs)


def shaped(records, **settings):
    return Run(**settings).send(records).end()


def shaped_in_pieces(records, random, pieces=12, **settings):
    run = Run(**settings)
    for start, stop in pairwise([0, *sorted(random.integers(len(records), size=pieces)), len(records)]):
        run.send(records[start:stop])
        if random.random() < 0.5:
            run.restart()
    return run.end()


def events(seconds, key="a", **fields):
    return [{"time": START + second, "k": key, "x": 1} | fields for second in seconds]
