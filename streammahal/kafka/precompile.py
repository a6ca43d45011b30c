"""`python -m streammahal.kafka.precompile`: compile what the demos do not, for an image."""

from kafka.record.default_records import DefaultRecordBatchBuilder

from streammahal.estimators.detector import Detector
from streammahal.kafka.record_batches import BatchReader
from streammahal.kafka.registered import keys_of
from streammahal.kafka.registry import Registry
from streammahal.stream.preload import preload_wide_kernel


def precompile() -> None:
    preload_wide_kernel()
    Detector().merge(Detector())  # for a stored model under changed settings
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1024)
    builder.append(0, 0, b"key", b"{}", [])
    # The key names no schema, so the registry is never asked.
    keys_of(BatchReader(bytes(builder.build()), 0).read(), Registry("http://127.0.0.1", None))


if __name__ == "__main__":
    precompile()
