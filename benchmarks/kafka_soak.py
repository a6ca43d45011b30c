"""`streammahal consume` under keys that never stop changing: its memory must stay flat.

python -m benchmarks.kafka_soak [--minutes 20] [--rate 5000]
"""

import argparse
import re
import sys
import time
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.kafka_service import send_steadily
from tests.kafka.broker import Broker, free_port
from tests.kafka.support import Topic, readings

PARTITIONS, MAX_KEYS, LIVE_KEYS, NEW_KEYS_A_SECOND = 4, 1000, 200, 100
ROUND_SECONDS, ALLOWED_GROWTH = 2, 0.05


def resident_mb(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=int, default=5000)
    options = parser.parse_args()
    with Broker() as broker, Topic(broker.address, PARTITIONS) as topic:
        flags = ("--key", "device", "--max-keys", MAX_KEYS, "--warmup", 20, "--serve", free_port())
        worker = topic.start("consume", *flags, session_timeout=10).wait_for("Reading")
        sizes, began = [], time.monotonic()
        for number in count():
            first_key = number * ROUND_SECONDS * NEW_KEYS_A_SECOND
            pairs = readings(
                options.rate * ROUND_SECONDS, LIVE_KEYS, seed=number, bad=0.001, first_key=first_key
            )
            send_steadily(topic, pairs, options.rate)
            sizes.append(resident_mb(worker.process))
            minutes = (time.monotonic() - began) / 60
            if number % 30 == 0:
                print(
                    f"{minutes:5.1f} min  {first_key + LIVE_KEYS:9,} keys seen  {sizes[-1]:6.1f} MB",
                    flush=True,
                )
            if minutes >= options.minutes:
                break
        topic.wait_until_scored()
        print(worker.stop().stderr)
    _, early, _, late = (np.median(quarter) for quarter in np.array_split(sizes, 4))
    print(f"Median memory: {early:.1f} MB in the second quarter of the run, {late:.1f} MB in the last.")
    sys.exit(bool(late > early * (1 + ALLOWED_GROWTH)))


if __name__ == "__main__":
    main()
