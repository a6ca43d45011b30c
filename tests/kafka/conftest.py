from contextlib import ExitStack

import pytest

from tests.kafka import broker as local
from tests.kafka.forking import Forked
from tests.kafka.support import Topic, Worker


@pytest.fixture(autouse=True)
def forked_workers(monkeypatch):
    monkeypatch.setattr(Worker, "launch", Forked)


@pytest.fixture(scope="session")
def broker():
    if not local.available():
        pytest.skip(local.NEEDS)
    with local.Broker(secure=True, light=True) as broker:
        yield broker


@pytest.fixture
def new_topic(broker):
    with ExitStack() as stack:
        yield lambda *arguments, **configs: stack.enter_context(Topic(broker.address, *arguments, **configs))
