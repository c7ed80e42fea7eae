"""A stack as its users see it."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from forebay.compose.local.processes import has_ended
from forebay.compose.local.stack import LocalStack, StackInfo
from forebay.compose.local.waiting import wait_until
from forebay.schemas.settings import Settings

PATIENCE = 60


def stack_in(folder: Path, **settings: Any) -> LocalStack:
    settings.setdefault("cache_dir", os.environ.get("FOREBAY_CACHE_DIR"))
    return LocalStack(Settings(data_dir=str(folder), **settings))


def facts(stack: LocalStack) -> StackInfo:
    info = stack.info()
    assert info is not None
    return info


def psql_command(stack: LocalStack, statement: str, dsn: str | None = None) -> list[str]:
    return [
        str(stack.postgres_program("psql")),
        "-XwAtc",
        statement,
        dsn or facts(stack).postgres_dsn,
    ]


def sql(stack: LocalStack, statement: str) -> str:
    return subprocess.check_output(psql_command(stack, statement), text=True).strip()


def store(stack: LocalStack, name: str, value: bytes = b"kept") -> None:
    """Put a value in a new topic, and its length in a new table."""
    sql(stack, f"CREATE TABLE {name} AS SELECT {len(value)} AS size")
    admin = AdminClient(facts(stack).kafka)
    admin.create_topics([NewTopic(name, 1, 1)])[name].result(PATIENCE)
    producer = Producer({**facts(stack).kafka, "message.max.bytes": 2 * len(value) + 1000})
    errors = []
    producer.produce(name, value, on_delivery=lambda error, _: errors.append(error))
    producer.flush(PATIENCE)
    assert errors == [None]


def stored(stack: LocalStack, name: str) -> bytes:
    """The topic's value, checked against the table."""
    with Consumer(
        {**facts(stack).kafka, "group.id": name, "enable.auto.commit": False}
    ) as consumer:
        consumer.assign([TopicPartition(name, 0, 0)])
        value = consumer.poll(PATIENCE).value()
    assert sql(stack, f"SELECT size FROM {name}") == str(len(value))
    return value


def kill(*pids: int) -> None:
    victims = [psutil.Process(pid) for pid in pids]
    for victim in victims:
        victim.kill()
    assert wait_until(lambda: all(map(has_ended, victims)), seconds=PATIENCE)


def working_in(folder: Path) -> list[int]:
    """The processes of a data folder, found by other means than the stack's own."""
    pids = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(folder):
                pids.append(process.pid)
    return pids
