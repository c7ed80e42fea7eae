"""Settings. Each field `name` is read from the variable FOREBAY_NAME."""

from collections.abc import Mapping
from ipaddress import ip_address
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta, Struct

from forebay.schemas.errors import UsageError

MIB = 1 << 20
GIB = 1 << 30
DEFAULT_PORT = 8420

Positive = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(gt=0)]
SchemaName = Annotated[str, Meta(pattern=r"^[a-z_][a-z0-9_]{0,62}\Z")]


class Settings(Struct, frozen=True, kw_only=True):
    # Clients
    url: str | None = None
    token: str | None = None
    ca_file: str | None = None

    # The local stack
    data_dir: str | None = None
    cache_dir: str | None = None

    # The API
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(gt=0, lt=65536)] | None = None
    tls_cert_file: str | None = None
    tls_key_file: str | None = None
    behind_proxy: bool = False
    metrics_token: str | None = None
    upload_idle_seconds: Seconds = 60
    connection_idle_seconds: Seconds = 30
    max_connections: Positive = 900
    max_uploads: Positive = 256
    max_uploads_per_sender: Positive = 64
    max_listeners_per_sender: Positive = 16
    # How long work in progress may go on after SIGTERM.
    drain_seconds: Seconds = 20

    # PostgreSQL
    postgres_dsn: str | None = None
    data_schema: SchemaName = "data"
    system_schema: SchemaName = "forebay"

    # Kafka
    kafka_bootstrap_servers: str | None = None
    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_ca_file: str | None = None
    kafka_cert_file: str | None = None
    kafka_key_file: str | None = None
    kafka_username: str | None = None
    kafka_password: str | None = None
    topic_prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}\Z")] = "forebay"
    consumer_group: str = "forebay"
    partitions: Positive = 8
    replication: Positive = 3
    min_in_sync: Positive = 2
    worker_name: str | None = None

    # Archives
    archive_password: str | None = None
    # Encrypts the passwords that are set for single datasets, and sources' credentials.
    secret_key: str | None = None

    # Stages and scenarios
    landing_dir: str | None = None
    sql_seconds: Seconds = 600

    # Thresholds, unless a dataset or a request has its own
    warn_percent: Annotated[float, Meta(ge=0, le=100)] = 1
    fail_percent: Annotated[float, Meta(ge=0, le=100)] = 25
    max_rejects: Annotated[int, Meta(ge=0)] = 1_000_000

    # How long uploads are kept: those that the table no longer needs, and those that broke off
    retention_days: Annotated[float, Meta(gt=0, le=36500)] | None = None
    unfinished_hours: Annotated[float, Meta(gt=0, le=876000)] = 24

    # Limits
    max_upload_bytes: Positive = 50 * GIB
    max_unpacked_bytes: Positive = 500 * GIB
    max_archive_members: Positive = 1000
    max_workbook_bytes: Positive = 512 * MIB
    max_json_depth: Annotated[int, Meta(gt=0, le=500)] = 64
    max_record_bytes: Positive = 16 * MIB
    max_columns: Annotated[int, Meta(gt=0, le=1598)] = 1598

    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        given = {
            name: value
            for name in cls.__struct_fields__
            if (value := environment.get(variable(name)))
        }
        for name, value in given.items():
            try:
                msgspec.convert({name: value}, cls, strict=False)
            except msgspec.ValidationError as error:
                reason = str(error).partition(" - at ")[0]
                raise UsageError("invalid_setting", f"{variable(name)}: {reason}.") from None
        return msgspec.convert(given, cls, strict=False)

    @property
    def is_local(self) -> bool:
        """Whether only this machine's own programs can reach the API."""
        return is_loopback(self.host) and not self.behind_proxy

    def require(self, name: str) -> str:
        if value := getattr(self, name):
            return str(value)
        raise UsageError(
            "missing_setting",
            f"Set {variable(name)}, or run `forebay up` for a local Kafka and PostgreSQL.",
        )


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def variable(name: str) -> str:
    return f"FOREBAY_{name.upper()}"
