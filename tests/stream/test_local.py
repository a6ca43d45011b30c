import threading
from types import SimpleNamespace

import numpy as np
import pytest

from streammahal.alerts.notifier import Notifier
from streammahal.alerts.settings import NotifySettings
from streammahal.records.batch import Batch
from streammahal.stream import local
from streammahal.stream.loop import run
from streammahal.stream.pipeline import Pipeline
from streammahal.stream.settings import ModelSettings


@pytest.mark.parametrize(("endless", "expected"), [(True, ["written", "saved"]), (False, ["written"])])
def test_only_an_endless_stream_is_saved_midway_and_after_its_output(endless, expected, monkeypatch):
    monkeypatch.setattr(local, "SAVE_SECONDS", 0)
    polls, events = iter([[Batch(("a",), np.ones((1, 1)), np.arange(1))], [], [], None]), []
    pipeline = Pipeline.start(ModelSettings(), keyed=False)
    with Notifier(NotifySettings()) as notifier:
        outbox = notifier.outbox([], {})
        source = local.LocalSource(
            polls.__next__, pipeline, outbox, lambda _: events.append("saved"), endless=endless
        )
        run(
            source,
            {None: pipeline},
            [SimpleNamespace(write=lambda _: events.append("written"))],
            threading.Event(),
        )
    assert events == expected
