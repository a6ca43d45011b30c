"""How long scoring stops when one of three brokers hangs, counted from Kafka's own failover.

python -m tests.kafka.failover [--trials 6] [--workers 2]
"""

import argparse
import itertools
import os
import threading
import time
from contextlib import contextmanager

from kafka import KafkaProducer

from streammahal.kafka.network import open_client
from tests.kafka.broker import cluster
from tests.kafka.chaos import wait_until_dropped, wait_until_in_sync
from tests.kafka.support import Topic, readings, until

FLAGS = ("--emit", "all")


@contextmanager
def flowing(topic):
    """Twenty records a second to each partition."""
    done, values = threading.Event(), itertools.cycle(readings(5000))

    def send():
        with open_client(KafkaProducer, bootstrap_servers=topic.address, retry_backoff_ms=20) as producer:
            while not done.wait(0.05):
                for partition in range(topic.partitions):
                    producer.send(topic.name, next(values)[1], partition=partition)

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        done.set()
        sender.join()


def wait_until_all_move(topic, workers):
    """Until each partition has had a record scored and committed that was sent from now on."""
    ends = topic.ends()

    def has_moved():
        lines = [line for worker in workers for line in worker.last_lines]
        moved = {line["partition"] for line in lines if line["offset"] >= ends[topic.name, line["partition"]]}
        return len(moved) == topic.partitions

    until(has_moved, 180, lambda: "\n".join(worker.stderr for worker in workers), pause=0.3)


@contextmanager
def addressing(topic, brokers):
    """The test's own clients are stock ones, which must keep away from a broker that hangs."""
    usual, topic.address = topic.address, ",".join(broker.address for broker in brokers)
    try:
        yield
    finally:
        topic.address = usual


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=6)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with cluster(3, light=True) as brokers, Topic(",".join(each.address for each in brokers), 6, 3) as topic:
        workers = [topic.start("consume", *FLAGS, session_timeout=10) for _ in range(options.workers)]
        with flowing(topic):
            for broker in itertools.islice(itertools.cycle(brokers), options.trials):
                wait_until_in_sync(brokers)
                with topic.admin() as admin:
                    admin.elect_leaders(0, raise_errors=False)
                wait_until_all_move(topic, workers)
                with broker.frozen(), addressing(topic, set(brokers) - {broker}):
                    began = time.monotonic()
                    wait_until_dropped(broker)
                    dropped = time.monotonic()
                    wait_until_all_move(topic, workers)
                    print(
                        f"broker {broker.id}: failover after {dropped - began:.1f} s, all partitions scored "
                        f"{time.monotonic() - dropped:.1f} s later; load {os.getloadavg()[0]:.1f}",
                        flush=True,
                    )
        print(*(worker.stop().stderr for worker in workers), sep="\n")


if __name__ == "__main__":
    main()
