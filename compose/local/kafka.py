"""Apache Kafka: one node, both broker and controller, run from its jars."""

import base64
import os
import subprocess
import uuid
from pathlib import Path
from string import Template

from forebay.compose.local.folders import staged, write_private
from forebay.compose.local.jars import fetch_jars, listed_jars
from forebay.compose.local.part import Part, log_tail
from forebay.compose.local.processes import run_setup
from forebay.compose.local.programs import find_java
from forebay.compose.local.state import USER, State

# The broker mostly copies bytes. The optimising compiler and a concurrent collector would take
# more CPU from a load than they give back.
JVM_OPTIONS = (
    "-Xms256m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
)

_SETTINGS = Path(__file__).with_name("kafka.properties")
_LOGGING = Path(__file__).with_name("kafka-logging.properties")


class Kafka(Part):
    name = "kafka"
    title = "Kafka"
    port_names = ("kafka", "kafka_controller")

    @property
    def mark(self) -> str:
        return f"-D{self.tag}"

    def launch(self, state: State) -> None:
        class_path = os.pathsep.join(map(str, fetch_jars(listed_jars(), self.cache_folder)))
        java = [str(find_java(self.cache_folder)), *JVM_OPTIONS]
        # Java reads file names in the locale's encoding.
        environment = {**os.environ, "CLASSPATH": class_path, "LC_ALL": "C.UTF-8"}

        # Kafka is given only relative paths: its settings cannot hold a path with a comma.
        folder = self.data_folder / "kafka"
        if not (folder / "log").exists():
            with staged(folder) as draft:
                _write_settings(draft, state)
                tool = [*java, "kafka.tools.StorageTool", "format", "--config", _SETTINGS.name]
                run_setup(
                    "Formatting Kafka's storage",
                    [*tool, f"--cluster-id={_new_cluster_id()}"],
                    stdin=subprocess.DEVNULL,
                    cwd=draft,
                    env=environment,
                )
        _write_settings(folder, state)
        logging = f"-Djava.util.logging.config.file={_LOGGING}"
        self._spawn(
            [*java, self.mark, logging, "kafka.Kafka", _SETTINGS.name], cwd=folder, env=environment
        )

    def is_ready(self, state: State) -> bool:
        # The broker opens this port last, once its logs are recovered and it is unfenced.
        return self._listens(state.ports["kafka"])

    def last_words(self) -> str:
        return super().last_words() + log_tail(self.log.with_name("broker.0.log"))


def _write_settings(folder: Path, state: State) -> None:
    password = state.kafka_password
    settings = Template(_SETTINGS.read_text()).substitute(
        client=state.address("kafka"),
        controller=state.address("kafka_controller"),
        login="org.apache.kafka.common.security.plain.PlainLoginModule required "
        f'username="{USER}" password="{password}" user_{USER}="{password}";',
    )
    write_private(folder / _SETTINGS.name, settings)


def _new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
