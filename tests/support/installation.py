"""`forebay serve` and `forebay worker` with topics and schemas of their own."""

import os
import socket
import subprocess
import sys
import uuid

import httpx

from tests.support.server import Server
from tests.support.waiting import eventually


class Installation:
    def __init__(self, stack, folder):
        self.name = name = f"t{uuid.uuid4().hex[:10]}"
        self._folder = folder
        self._processes = []
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.environment = {
            **os.environ,
            **stack.service_environment(),
            "FOREBAY_PORT": str(port),
            "FOREBAY_TOPIC_PREFIX": name,
            "FOREBAY_CONSUMER_GROUP": name,
            "FOREBAY_DATA_SCHEMA": f"{name}_data",
            "FOREBAY_SYSTEM_SCHEMA": name,
            "FOREBAY_PARTITIONS": "2",
        }
        info = stack.info()
        self.server = Server(
            f"http://127.0.0.1:{port}", info.token, info.postgres_dsn, info.kafka, name
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()
        self.server.http.close()
        print(self.log())  # pytest shows it if the test fails

    def spawn(self, command, **settings):
        chosen = {f"FOREBAY_{name.upper()}": str(value) for name, value in settings.items()}
        with (self._folder / "service.log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "forebay", command],
                env=self.environment | chosen,
                stdout=log,
                stderr=log,
            )
        self._processes.append(process)
        return process

    def start(self, **settings):
        self.api, self.worker = self.spawn("serve", **settings), self.spawn("worker", **settings)
        self.wait_for("/readyz")
        return self.server

    def wait_for(self, path):
        def answers():
            try:
                return self.server.http.get(path).is_success
            except httpx.TransportError:
                return False

        eventually(answers)

    def kill(self, *processes):
        for process in processes or (self.api, self.worker):
            process.kill()
            process.wait()

    def log(self):
        path = self._folder / "service.log"
        return path.read_text() if path.exists() else ""
