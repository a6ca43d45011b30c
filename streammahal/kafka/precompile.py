"""`python -m streammahal.kafka.precompile`: compile the readers of `consume` with no broker, for an image."""

from kafka.record.default_records import DefaultRecordBatchBuilder

from streammahal.kafka.record_batches import BatchReader
from streammahal.kafka.registered import keys_of
from streammahal.kafka.registry import Registry


def precompile() -> None:
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1024)
    builder.append(0, 0, b"key", b"{}", [])
    # The key names no schema, so the registry is never asked.
    keys_of(BatchReader(bytes(builder.build()), 0).read(), Registry("http://127.0.0.1", None))


if __name__ == "__main__":
    precompile()
