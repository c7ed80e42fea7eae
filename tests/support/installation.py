"""`forebay serve` and `forebay worker` with topics and schemas of their own."""

import json
import os
import random
import socket
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.server import Server
from tests.support.waiting import eventually


class Installation:
    def __init__(self, stack, folder, show_log=True):
        self._show_log = show_log
        self.name = name = f"t{uuid.uuid4().hex[:10]}"
        self._stack, self._folder = stack, folder
        self._processes = []
        port = self.free_port()
        self.environment = {
            **os.environ,
            **stack.service_environment(),
            "FOREBAY_PORT": str(port),
            "FOREBAY_TOPIC_PREFIX": name,
            "FOREBAY_CONSUMER_GROUP": name,
            "FOREBAY_DATA_SCHEMA": f"{name}_data",
            "FOREBAY_SYSTEM_SCHEMA": name,
            "FOREBAY_PARTITIONS": "2",
            "FOREBAY_DRAIN_SECONDS": "3",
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
        if self._show_log:
            print(self.log())  # pytest shows it if the test fails

    @staticmethod
    def free_port():
        """Below those that the kernel hands to connections, which could take it in the meantime."""
        while True:
            with (
                suppress(OSError),
                socket.create_server(("127.0.0.1", random.randrange(10_000, 30_000))) as probe,
            ):
                return probe.getsockname()[1]

    def spawn(self, command, planted=None, **settings):
        program = ["-m", "tests.support.planted", planted] if planted else ["-P", "-m", "forebay"]
        chosen = {f"FOREBAY_{name.upper()}": str(value) for name, value in settings.items()}
        with (self._folder / "service.log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, *program, command],
                cwd=Path(__file__).parents[2],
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

    def wait_for(self, path, server=None):
        def answers():
            try:
                return (server or self.server).http.get(path).is_success
            except httpx.TransportError:
                return False

        eventually(answers)

    def kill(self, *processes):
        for process in processes or (self.api, self.worker):
            process.kill()
            process.wait()

    def erase_database(self):
        self.server.sql(f"DROP SCHEMA {self.name}, {self.name}_data CASCADE")

    def replay(self, check=True):
        call = [sys.executable, "-m", "forebay", "replay", "--json"]
        done = subprocess.run(
            call, env=self.environment, capture_output=True, text=True, check=False
        )
        assert not check or done.returncode == 0, done.stderr
        return json.loads(done.stdout) if done.stdout else done.stderr

    def settled_history(self):
        """All that the API tells of the past, once nothing is being erased."""
        server = self.server

        def executions():
            found = [*server.pages("executions"), *server.pages("executions", hidden="true")]
            return not any(each["erasure"] == "pending" for each in found) and [found]

        [found] = eventually(executions, 120)
        told = list(server.pages("datasets"))
        for each in found:
            told += [
                each,
                server.rejects(each),
                server.http.get(f"/v1/executions/{each['id']}/log").text,
            ]
        return told

    def back_up(self):
        schemas = [f"--schema={name}" for name in (self.name, f"{self.name}_data")]
        call = [self._stack.postgres_program("pg_dump"), self.server.dsn, *schemas]
        return subprocess.run(call, check=True, stdout=subprocess.PIPE).stdout

    def restore(self, backup):
        """In one transaction, under whatever is running."""
        script = f"DROP SCHEMA {self.name}, {self.name}_data CASCADE;\n".encode() + backup
        call = [self._stack.postgres_program("psql"), self.server.dsn, "-Xq1", "-vON_ERROR_STOP=1"]
        eventually(
            lambda: (
                not subprocess.run(call, input=script, capture_output=True, check=False).returncode
            )
        )

    def log(self):
        path = self._folder / "service.log"
        return path.read_text() if path.exists() else ""
