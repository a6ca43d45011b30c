"""An outcome as messages for the outlier, incident and reject topics."""

from collections.abc import Iterator

import msgspec

from streammahal.kafka.cluster import Topic
from streammahal.kafka.settings import Names
from streammahal.kafka.writer import Message
from streammahal.stream.outcome import Outcome
from streammahal.stream.output import reject_json

LONGEST_KEY = 256
MESSAGE_OVERHEAD = 256 + LONGEST_KEY


def messages(outcome: Outcome, names: Names, topics: dict[str, Topic], most_bytes: int) -> Iterator[Message]:
    """Each goes to the partition that has its record's number, which keeps a key's messages in order."""
    batch, flagged = outcome.batch, outcome.verdicts.flagged
    assert batch.origin is not None
    keys = [None] * len(flagged) if batch.keys is None else batch.keys.gather(flagged).to_list()
    by_topic = (
        (names.outliers, zip(keys, outcome.flagged_lines.splitlines(), strict=True)),
        (names.incidents, ((each.key, msgspec.json.encode(each)) for each in outcome.incidents)),
        (names.rejected, ((None, reject_json(each, batch.origin)) for each in batch.rejects)),
    )
    for topic, pairs in by_topic:
        partition = batch.origin.partition % topics[topic].size
        for key, value in pairs:
            yield Message(
                topic, partition, key.encode()[:LONGEST_KEY] if key else None, shortened(value, most_bytes)
            )


def shortened(value: bytes, most_bytes: int) -> bytes:
    """A JSON object that the broker will take: its longest fields are halved, and it says so."""
    if len(value) <= most_bytes:
        return value
    fields = msgspec.json.decode(value) | {"truncated": True}
    while len(value := msgspec.json.encode(fields)) > most_bytes:
        sizes = {
            name: len(msgspec.json.encode(each))
            for name, each in fields.items()
            if each and isinstance(each, str | list)
        }
        name = max(sizes, key=sizes.__getitem__)
        half = len(fields[name]) // 2
        fields[name] = fields[name][: half - half % 4 if name.endswith("base64") else half]
    return value
