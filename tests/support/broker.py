"""One real Apache Kafka node in KRaft mode, on loopback."""

import subprocess
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from kafka import KafkaAdminClient

from tests.support.processes import background, free_port

LIBS = Path(__file__).parents[1] / "broker" / "libs"
JAVA = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{LIBS}/*"]
USERNAME, PASSWORD = "camera", "pa55word"


def write_certificate(folder):
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    command = ["openssl", *request.split(), *files.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@dataclass
class Broker:
    folder: Path
    ports: dict[str, int]

    @classmethod
    def formatted(cls, folder):
        listeners = ("PLAINTEXT", "SSL", "SASL_SSL", "CONTROLLER")
        broker = cls(folder, {name: free_port() for name in listeners})
        broker._write_certificate()
        broker._write_properties()
        scram = f"SCRAM-SHA-512=[name={USERNAME},password={PASSWORD}]"
        options = ["-t", "b25jZXNlZW4tY2x1c3Rlcg", "-c", folder / "server.properties", "-S", scram]
        subprocess.run(
            [*JAVA, "kafka.tools.StorageTool", "format", *options], check=True, capture_output=True
        )
        return broker

    @contextmanager
    def running(self):
        command = [*JAVA, "kafka.Kafka", self.folder / "server.properties"]
        with background(command, self.folder / "kafka.log") as started:
            started.wait_for("Kafka Server started")
            yield self

    def address(self, listener="PLAINTEXT"):
        return f"127.0.0.1:{self.ports[listener]}"

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.address()))

    def topic(self, partitions=None, listener="PLAINTEXT"):
        """A new topic's address. Without a number of partitions, it does not exist yet."""
        name = f"images-{uuid.uuid4().hex[:8]}"
        if partitions:
            with self.admin() as admin:
                layout = {"num_partitions": partitions, "replication_factor": 1}
                admin.create_topics({name: layout}, wait_for_metadata=True)
        return f"kafka://{self.address(listener)}/{name}"

    def _write_certificate(self):
        write_certificate(self.folder)
        parts = [(self.folder / name).read_text() for name in ("key.pem", "cert.pem")]
        (self.folder / "keystore.pem").write_text("".join(parts))

    def _write_properties(self):
        listeners = [f"{name}://{self.address(name)}" for name in self.ports]
        login = "org.apache.kafka.common.security"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.address('CONTROLLER')}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(listeners),
            "advertised.listeners": ",".join(listeners),
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,"
            "CONTROLLER:PLAINTEXT",
            "log.dirs": self.folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "auto.create.topics.enable": "false",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "keystore.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.folder / "cert.pem",
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f"{login}.plain.PlainLoginModule "
            f'required user_{USERNAME}="{PASSWORD}";',
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{login}.scram."
            "ScramLoginModule required;",
        }
        lines = (f"{name}={value}\n" for name, value in properties.items())
        (self.folder / "server.properties").write_text("".join(lines))
