"""Workers and brokers are killed and frozen while records flow. The outputs must not show it.

python -m tests.kafka.chaos [--brokers 3] [--records 1000000] [--kills 20] [--windows]
"""

import argparse
import random
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from kafka import KafkaAdminClient, errors
from kafka.protocol.metadata import MetadataRequest

from streammahal.kafka.network import open_client
from tests.kafka.broker import cluster
from tests.kafka.support import OUTPUTS, Topic, readings, until

FLAGS = ("--key", "device")
WINDOWS = (
    "--window",
    "1h",
    "--aggregate",
    "count,p95(sensor_0),max(sensor_1),share(sensor_2>55),sum(sensor_3)",
)
WINDOWS += "--rarer-than", "20"  # so that there are incidents
WINDOWS_A_KEY = 200
SESSION_SECONDS = 3


def kill_worker(_brokers, victim):
    victim.kill()


def freeze_worker(_brokers, victim):
    victim.process.send_signal(signal.SIGSTOP)
    time.sleep(2 * SESSION_SECONDS + 1)
    victim.process.send_signal(signal.SIGCONT)


def crash_broker(brokers, _victim):
    brokers[0].kill()
    brokers[0].start()


def freeze_broker(brokers, _victim):
    with brokers[0].frozen():
        wait_until_dropped(brokers[0])
        time.sleep(SESSION_SECONDS)


def restart_in_turn(brokers, _victim):
    for broker in brokers:
        broker.stop()
        broker.start()
        wait_until_in_sync(brokers)


def lose_quorum(brokers, _victim):
    for broker in brokers[1:]:
        broker.kill()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda broker: broker.start(), brokers[1:]))


FAULTS = freeze_worker, crash_broker
CLUSTER_FAULTS = (*FAULTS, crash_broker, freeze_broker, freeze_broker, restart_in_turn, lose_quorum)


def metadata(broker):
    """All topics, as this very broker sees them; None while it cannot say."""
    with (
        suppress(errors.KafkaError),
        open_client(KafkaAdminClient, bootstrap_servers=broker.address) as admin,
    ):
        return admin._manager.run(admin._manager.send, MetadataRequest(topics=None), broker.id)


def wait_until_dropped(broker):
    """That is Kafka's failover."""
    other = next(each for each in broker.peers if each is not broker)
    until(
        lambda: (found := metadata(other)) and broker.id not in [each.node_id for each in found.brokers],
        pause=0.2,
    )


def wait_until_in_sync(brokers):
    def is_in_sync(found):
        partitions = [each for topic in found.topics for each in topic.partitions]
        return all(
            each.leader_id > 0 and len(each.isr_nodes) == len(each.replica_nodes) for each in partitions
        )

    until(
        lambda: all((found := metadata(broker)) and is_in_sync(found) for broker in brokers), 180, pause=0.3
    )


def run(brokers, faults, *, records, keys, partitions, kills, seed=0, windows=False, say=lambda _: None):
    """The outputs of the disturbed group, and those of an unbroken run over the same topic."""
    rng = random.Random(seed)
    faults = [kill_worker] * kills + list(faults)
    rng.shuffle(faults)
    pairs = readings(records, keys, seed=seed, bad=0.001)
    flags = (*FLAGS, *WINDOWS) if windows else FLAGS
    pairs = _dated(pairs, rng) if windows else pairs
    share = -(-records // len(faults))
    address = ",".join(broker.address for broker in brokers)
    with Topic(address, partitions, len(brokers)) as topic, ThreadPoolExecutor(1) as sender:
        workers = []
        for number, fault in enumerate(faults):
            wanted = rng.randint(2 if fault is freeze_worker else 1, 3)
            while len(workers) > wanted:
                workers.pop(rng.randrange(len(workers))).stop()
            while len(workers) < wanted:
                workers.append(topic.start("consume", *flags, session_timeout=SESSION_SECONDS))
            for worker in workers:
                worker.wait_for("Reading")
            victim = rng.choice(workers)
            before = victim.stdout_size
            sending = sender.submit(_trickle, topic, pairs[number * share : (number + 1) * share])
            # Strike a worker that is at work, at any point of its cycle of commits.
            until(lambda: victim.stdout_size > before or sending.done())  # noqa: B023
            time.sleep(rng.uniform(0, 0.3))
            say(f"{number + 1}/{len(faults)}: {fault.__name__}, with {len(workers)} workers")
            assert all(worker.process.poll() is None for worker in workers), "a worker ended by itself"
            fault(rng.sample(brokers, len(brokers)), victim)
            if fault is kill_worker:
                workers.remove(victim)
            sending.result()
            wait_until_in_sync(brokers)
        last = topic.start("consume", *flags, "--exit-at-end", session_timeout=SESSION_SECONDS)
        last.finish()
        for worker in workers:
            worker.stop()
        assert sum(topic.ends().values()) >= records
        return topic.outputs(), topic.unbroken_outputs(*flags)


def _dated(pairs, rng):
    """Most are a little out of order; some are late or wild, and the stream has a gap of five windows."""
    dated = []
    for number, (key, value) in enumerate(pairs):
        hours = WINDOWS_A_KEY * number / len(pairs) + 5 * (number > 0.7 * len(pairs)) + rng.uniform(0, 0.3)
        hours += rng.choice([-1e5, -3, 3, 1e5]) if rng.random() < 0.002 else 0
        dated.append((key, b'{"time":%.3f,' % (1.7e9 + 3600 * hours) + value[1:]))
    return dated


def _trickle(topic, pairs):
    config = {"delivery_timeout_ms": 300_000, "request_timeout_ms": 5000, "reconnect_backoff_max_ms": 500}
    with topic.producer(**config) as producer:
        sends, at_once = [], -(-len(pairs) // 100)
        for start in range(0, len(pairs), at_once):
            for key, value in pairs[start : start + at_once]:
                sends.append(producer.send(topic.name, value, key, partition=topic.partition_of(key)))
            time.sleep(0.02)
        for send in sends:
            send.get(300)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {
        "brokers": 3,
        "records": 1_000_000,
        "keys": 1000,
        "partitions": 8,
        "kills": 20,
        "seed": 0,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--windows", action="store_true")
    options = vars(parser.parse_args())
    with cluster(options.pop("brokers"), light=True) as brokers:
        faults = CLUSTER_FAULTS if len(brokers) >= 3 else FAULTS
        disturbed, unbroken = run(brokers, faults, **options, say=lambda line: print(line, flush=True))
    for name in OUTPUTS:
        verdict = "identical" if disturbed[name] == unbroken[name] else "DIFFERENT"
        print(
            f"{name}: {len(disturbed[name]):,} against {len(unbroken[name]):,} in the unbroken run: {verdict}"
        )
    sys.exit(disturbed != unbroken or not all(unbroken.values()))


if __name__ == "__main__":
    main()
