"""A real Apache Kafka on loopback, of one node or several, from the jars on Maven Central.

python -m tests.kafka.broker [PORT]
"""

import hashlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
HOST = "127.0.0.1"
USER = "detector"
NEEDS = "a local Kafka broker needs Java 17 or later and Maven (java, keytool and mvn on PATH)"


def available():
    return all(shutil.which(program) for program in ("java", "keytool", "mvn"))


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def jars():
    """The folder of jars, fetched once into the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streammahal"
    folder = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        print(f"Fetching Apache Kafka into {folder}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            shutil.copy(POM, draft)
            _run("mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=libs", cwd=draft)
            if not folder.exists():
                Path(draft, "libs").rename(folder)
    return folder


@contextmanager
def cluster(size, **options):
    """Brokers that are their own controllers. As on many clusters, a new topic has one replica by default."""
    brokers = [Broker(**options) for _ in range(size)]
    for broker in brokers:
        broker.peers = brokers
    jars()
    with ExitStack() as stack, ThreadPoolExecutor(size) as pool:
        list(pool.map(stack.enter_context, brokers))  # none listens until most are up
        yield brokers


class Broker:
    """With `secure`, it also listens for TLS with SCRAM, PLAIN or OAUTHBEARER, where USER has only the ACLs
    given, and for a gateway.Gateway. With `light`, it starts quickly and runs slowly.
    """

    def __init__(self, port=None, *, secure=False, light=False):
        self.port, self._secure_port, self._controller_port = port or free_port(), free_port(), free_port()
        self.gateway_port, self.port_behind_gateway = free_port(), free_port()
        self.address = f"{HOST}:{self.port}"
        self.secure_address = f"{HOST}:{self._secure_port}"
        self.password = secrets.token_hex(8)
        self.peers, self._cluster_id = [self], "A" + secrets.token_hex(10) + "A"
        self._secure = secure
        self._limits = ["-Xmx448m", "-XX:TieredStopAtLevel=1"] if light else ["-Xmx768m"]
        self._process = None

    @property
    def id(self):
        return self.peers.index(self) + 1

    def __enter__(self):
        self._java = ["java", "-cp", f"{jars()}/*", "-XX:+UseSerialGC"]
        self.folder = Path(tempfile.mkdtemp(prefix="streammahal-kafka-"))
        self.certificate = self.folder / "certificate.pem"
        try:
            self._format()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        if _listening(self.port):
            raise RuntimeError(f"{self.address} is in use.")
        command = [*self._java, *self._limits, "kafka.Kafka", "server.properties"]
        with (self.folder / "broker.log").open("ab") as log:
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 180
        while not _listening(self.port):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(
                    f"Kafka did not start:\n{(self.folder / 'broker.log').read_text()[-3000:]}"
                )
            time.sleep(0.1)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def stop(self):
        """As for an upgrade: it hands its partitions over first."""
        self._process.terminate()
        self._process.wait()

    @contextmanager
    def frozen(self):
        """It accepts connections and answers nothing."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def wait(self):
        self._process.wait()

    def _format(self):
        listeners = advertised = f"PLAINTEXT://{self.address}"
        size = len(self.peers)
        settings = {
            "node.id": self.id,
            "process.roles": "broker,controller",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(f"{n.id}@{HOST}:{n._controller_port}" for n in self.peers),
            "controller.quorum.fetch.timeout.ms": 4000,  # a busy machine must not cause elections
            "log.dirs": "data",
            "auto.create.topics.enable": "false",
            "min.insync.replicas": min(size, 2),
            "offsets.topic.replication.factor": size,
            "offsets.topic.num.partitions": size,
            "transaction.state.log.replication.factor": size,
            "transaction.state.log.min.isr": min(size, 2),
            "transaction.state.log.num.partitions": size,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
            # Waits that only slow tests down.
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 6000,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "log.cleaner.backoff.ms": 1000,
        }
        accounts = []
        if self._secure:
            listeners += f",SASL_SSL://{self.secure_address},GATEWAY://{HOST}:{self.port_behind_gateway}"
            advertised += f",SASL_SSL://{self.secure_address},GATEWAY://{HOST}:{self.gateway_port}"
            settings |= self._security()
            accounts = [
                f"--add-scram=SCRAM-SHA-{n}=[name={USER},password={self.password}]" for n in (256, 512)
            ]
        settings["advertised.listeners"] = advertised
        settings["listeners"] = f"{listeners},CONTROLLER://{HOST}:{self._controller_port}"
        (self.folder / "server.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        options = ["-t", self.peers[0]._cluster_id, "-c", "server.properties", *accounts]
        _run(
            *self._java,
            "-XX:TieredStopAtLevel=1",
            "kafka.tools.StorageTool",
            "format",
            *options,
            cwd=self.folder,
        )

    def _security(self):
        store = ["-keystore", "keys.p12", "-storepass", self.password, "-alias", "broker"]
        name = ["-dname", "CN=broker", "-ext", f"SAN=IP:{HOST}"]
        _run("keytool", "-genkeypair", "-keyalg", "EC", *name, *store, cwd=self.folder)
        _run("keytool", "-exportcert", "-rfc", "-file", self.certificate, *store, cwd=self.folder)
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        plain = (
            f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{self.password}";'
        )
        # Kafka's own check of unsigned tokens: their form, subject and expiry.
        oauth = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
        oauth += ' unsecuredLoginStringClaim_sub="-";'
        protocols = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,GATEWAY:PLAINTEXT,SASL_SSL:SASL_SSL"
        return {
            "listener.security.protocol.map": protocols,
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": "keys.p12",
            "ssl.keystore.password": self.password,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": oauth,
            "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 3_600_000,
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def main():
    if not available():
        sys.exit(f"Error: {NEEDS}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Broker(int(sys.argv[1]) if len(sys.argv) > 1 else 9092) as broker:
            print(f"Kafka listens on {broker.address}. Ctrl-C stops it and deletes its data.", flush=True)
            broker.wait()
    except KeyboardInterrupt:
        pass
    except RuntimeError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
