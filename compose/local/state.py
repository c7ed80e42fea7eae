"""What a data folder remembers between commands: its secrets and its ports."""

import os
import secrets
from pathlib import Path

import msgspec
from msgspec import Struct, field

from forebay.compose.local.folders import write_private
from forebay.compose.local.ports import HOST
from forebay.schemas.errors import ForebayError

USER = "forebay"
DATABASE = "forebay"


def _secret() -> str:
    return secrets.token_hex(24)


class State(Struct, kw_only=True):
    token: str = field(default_factory=_secret)
    postgres_password: str = field(default_factory=_secret)
    kafka_password: str = field(default_factory=_secret)
    secret_key: str = field(default_factory=_secret)
    ports: dict[str, int] = {}
    stopped_on_purpose: bool = False

    @property
    def url(self) -> str:
        return f"http://{self.address('api')}"

    @property
    def postgres_dsn(self) -> str:
        return f"postgresql://{USER}:{self.postgres_password}@{self.address('postgres')}/{DATABASE}"

    @property
    def kafka_client(self) -> dict[str, str]:
        return {
            "bootstrap.servers": self.address("kafka"),
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": USER,
            "sasl.password": self.kafka_password,
        }

    def address(self, port_name: str) -> str:
        return f"{HOST}:{self.ports[port_name]}"


class StateFile:
    def __init__(self, data_folder: Path) -> None:
        self._path = data_folder / "stack.json"

    def read(self) -> State | None:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=State)
        except FileNotFoundError:
            return None
        except (OSError, msgspec.DecodeError) as error:
            raise ForebayError(
                "stack_state_unreadable",
                f"Cannot read {self._path}: {error}. Run the command as the file's owner, "
                "restore the file, or set FOREBAY_DATA_DIR to another folder.",
            ) from error

    def require_ownership(self) -> None:
        """Root could change another user's stack, and would leave it files that it cannot use."""
        if self._path.exists() and (owner := self._path.stat().st_uid) != os.geteuid():
            raise ForebayError(
                "stack_of_another_user",
                f"The stack in {self._path.parent} belongs to user {owner}. Run the command as "
                "that user, or set FOREBAY_DATA_DIR to another folder.",
            )

    def write(self, state: State) -> None:
        write_private(self._path, msgspec.json.format(msgspec.json.encode(state).decode()) + "\n")
