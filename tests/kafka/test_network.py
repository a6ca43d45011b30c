import socket
from types import SimpleNamespace

import numpy as np
import pytest
from kafka import errors
from kafka.protocol.parser import KafkaProtocol

from streammahal.kafka.network import _Plain


@pytest.fixture
def link():
    ours, broker = socket.socketpair()
    with ours, broker:
        ours.setblocking(False)
        transport = _Plain(SimpleNamespace(), ours)
        transport._parser = KafkaProtocol()
        yield transport, broker


@pytest.mark.parametrize("longest_piece", [2, 9, 1000])
def test_responses_come_whole_however_they_are_cut_and_before_a_hang_up(link, longest_piece):
    (transport, broker), random = link, np.random.default_rng(longest_piece)
    responses = [random.bytes(size) for size in (1, 4, 0, 300, 4, 17)]
    unsent, received = b"".join(len(each).to_bytes(4) + each for each in responses), []
    while unsent:
        unsent = unsent[broker.send(unsent[: random.integers(1, longest_piece)]) :]
        if not unsent:
            broker.close()
        frames, failure = transport._sock_recv()
        received += [frame.read() for frame in frames]
        assert failure is None
    assert received == responses
    assert isinstance(transport._sock_recv()[1], errors.KafkaConnectionError)


def test_an_answer_in_another_protocol_is_refused(link):
    transport, broker = link
    broker.send(b"HTTP/1.1 400")
    assert isinstance(transport._sock_recv()[1], errors.KafkaProtocolError)
