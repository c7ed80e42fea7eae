"""Forebay's own two processes: the API and the worker."""

import os
import sys
from pathlib import Path
from typing import ClassVar

from forebay.compose.local.part import Part
from forebay.compose.local.ports import HOST
from forebay.compose.local.state import USER, State
from forebay.schemas.settings import variable


def service_environment(state: State) -> dict[str, str]:
    settings = {
        "postgres_dsn": state.postgres_dsn,
        "kafka_bootstrap_servers": state.address("kafka"),
        "kafka_security_protocol": "SASL_PLAINTEXT",
        "kafka_username": USER,
        "kafka_password": state.kafka_password,
        "token": state.token,
        "secret_key": state.secret_key,
        "host": HOST,
        "port": str(state.ports["api"]),
        "worker_name": "local",
    }
    return {variable(name): value for name, value in settings.items()}


class _ServicePart(Part):
    command: ClassVar[str]

    @property
    def mark(self) -> str:
        return f"-X{self.tag}"

    def launch(self, state: State) -> None:
        landing = self.data_folder / "landing"
        landing.mkdir(exist_ok=True)
        # The service has another working directory.
        chosen = Path(os.environ.get(variable("landing_dir")) or landing).absolute()
        self._spawn(
            [sys.executable, self.mark, "-P", "-m", "forebay", self.command],
            cwd=self.data_folder,
            env={
                **os.environ,
                **service_environment(state),
                variable("data_dir"): str(self.data_folder),
                variable("landing_dir"): str(chosen),
            },
        )


class Api(_ServicePart):
    name = "api"
    title = "Forebay's API"
    command = "serve"
    port_names = ("api",)

    def is_ready(self, state: State) -> bool:
        from http.client import HTTPConnection, HTTPException

        if not self._listens(state.ports["api"]):
            return False
        connection = HTTPConnection(HOST, state.ports["api"], timeout=5)
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()


class Worker(_ServicePart):
    name = "worker"
    title = "Forebay's worker"
    command = "worker"

    def is_ready(self, state: State) -> bool:
        # It has no port: the API's /readyz answers for the service as a whole.
        return self.is_alive()
