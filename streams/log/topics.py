"""The topics: their names and settings, and which partition holds a dataset."""

import asyncio
import ssl
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from forebay.schemas.errors import ForebayError, UnavailableError, UsageError
from forebay.schemas.settings import MIB, Settings

MAX_MESSAGE_BYTES = 8 * MIB
TIMEOUT_SECONDS = 10

_FOR_EVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Every record has a key of its own, so compaction removes only what is erased on purpose.
_ERASABLE = {"cleanup.policy": "compact", "file.delete.delay.ms": "1000"}
# Cleaning recopies a partition, so Kafka is pressed to do it only while something waits to go.
_LAG, _PRESSING_LAG = "max.compaction.lag.ms", "3000"
# And at no other time. Only a worker that may press sets this, or nothing would ever be erased.
_ONLY_WHEN_PRESSED = {"min.cleanable.dirty.ratio": "1"}
_SET_ON_TOPIC = 1
# With no answer for so long, look whether any broker is there at all.
_SUSPICION_SECONDS = 0.5


class Topics:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        prefix = settings.topic_prefix
        self.chunks = f"{prefix}.chunks"
        self.commands = f"{prefix}.commands"
        self.validations = f"{prefix}.validations"
        self.events = f"{prefix}.events"
        self.access = f"{prefix}.access"

    def places(self, topic: str) -> list[tuple[str, int]]:
        return [(topic, number) for number in range(self._settings.partitions)]

    def partition_of(self, dataset: str) -> int:
        return zlib.crc32(dataset.encode()) % self._settings.partitions

    @property
    def client_options(self) -> dict[str, Any]:
        """For any aiokafka client."""
        settings = self._settings
        return {
            "bootstrap_servers": settings.require("kafka_bootstrap_servers"),
            "client_id": "forebay",
            "security_protocol": settings.kafka_security_protocol,
            "ssl_context": tls_context(settings),
            "sasl_mechanism": settings.kafka_sasl_mechanism,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password,
        }

    async def prepare(self) -> str:
        """Create the topics that are missing, and check the others. Returns the cluster's id."""
        policies = {
            self.chunks: _ERASABLE,
            self.commands: _FOR_EVER,
            self.validations: _ERASABLE,
            self.events: _FOR_EVER,
            self.access: _ERASABLE,
        }
        async with self._admin() as admin:
            cluster = await admin.describe_cluster()
            existing = set(await admin.list_topics())
            missing = {name: policy for name, policy in policies.items() if name not in existing}
            if missing:
                await self._create(admin, missing, brokers=len(cluster["brokers"]))
            while True:
                topics = await admin.describe_topics(list(policies))
                if not any(topic["error_code"] for topic in topics):
                    break
                await asyncio.sleep(0.05)  # a new topic takes a moment to reach the broker
        for topic in topics:
            if (count := len(topic["partitions"])) != self._settings.partitions:
                raise ForebayError(
                    "wrong_partition_count",
                    f"{topic['topic']} has {count} partitions, but FOREBAY_PARTITIONS is "
                    f"{self._settings.partitions}. The count decides where each dataset lies, so "
                    "it must stay what it was when the topics were made.",
                )
        return str(cluster["cluster_id"])

    async def press_for_cleaning(self, pressing: bool) -> None:
        """Only the topics of uploads and rejects. Their other settings stay as they are."""
        asked = [
            ConfigResource(ConfigResourceType.TOPIC, t) for t in (self.chunks, self.validations)
        ]
        async with self._admin() as admin:
            [described] = await admin.describe_configs(asked)
            for code, _, _, name, entries in described.resources:
                _check_answer(code, name)
                own = {entry[0]: entry[1] for entry in entries if entry[3] == _SET_ON_TOPIC}
                wanted = _ONLY_WHEN_PRESSED | own
                if pressing:
                    wanted[_LAG] = _PRESSING_LAG
                elif own.get(_LAG) == _PRESSING_LAG:
                    del wanted[_LAG]
                if wanted == own:
                    continue
                [altered] = await admin.alter_configs(
                    [ConfigResource(ConfigResourceType.TOPIC, name, wanted)]
                )
                _check_answer(altered.resources[0][0], name)

    async def _create(
        self, admin: AIOKafkaAdminClient, policies: dict[str, dict[str, str]], brokers: int
    ) -> None:
        replication = min(self._settings.replication, brokers)
        shared = {
            "max.message.bytes": str(MAX_MESSAGE_BYTES),
            "min.insync.replicas": str(min(self._settings.min_in_sync, replication)),
        }
        if replication == 1:  # with no replica, only the disk can keep what was acknowledged
            shared["flush.messages"] = "1"
        response = await admin.create_topics(
            [
                NewTopic(
                    name, self._settings.partitions, replication, topic_configs=shared | policy
                )
                for name, policy in policies.items()
            ]
        )
        for name, code, *detail in response.topic_errors:
            if errors.for_code(code) not in (errors.NoError, errors.TopicAlreadyExistsError):
                reason = detail[0] if detail else errors.for_code(code).__name__
                raise ForebayError("kafka_refused", f"Kafka would not create {name}: {reason}")

    @asynccontextmanager
    async def _admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        admin = AIOKafkaAdminClient(**self.client_options)
        try:
            async with reaching_kafka():
                await admin.start()
                yield admin
        finally:
            await admin.close()


@cache
def tls_context(settings: Settings) -> ssl.SSLContext | None:
    """It checks the broker's certificate and its name."""
    if not settings.kafka_security_protocol.endswith("SSL"):
        return None
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    except OSError as error:
        raise UsageError(
            "invalid_setting", f"The TLS files for Kafka cannot be used: {error}"
        ) from None
    return context


def _check_answer(code: int, topic: str) -> None:
    if code:
        reason = errors.for_code(code).__name__
        raise ForebayError("kafka_refused", f"Kafka would not let {topic} be configured: {reason}")


@asynccontextmanager
async def reaching_kafka(client: Any = None) -> AsyncIterator[None]:
    """aiokafka retries for ever, so put a limit on it, and class its faults as passing.

    Given the aiokafka client, it gives up as soon as none of that one's brokers is listening.
    """
    watchers: list[asyncio.Task[None]] = []

    def suspect() -> None:
        if client is not None:
            watchers.append(asyncio.create_task(watch()))

    async def watch() -> None:
        while any(await asyncio.gather(*map(_listens, client.cluster.brokers()))):
            await asyncio.sleep(_SUSPICION_SECONDS)
        if not limit.expired():
            limit.reschedule(0)

    try:
        async with asyncio.timeout(TIMEOUT_SECONDS) as limit:
            suspicion = asyncio.get_running_loop().call_later(_SUSPICION_SECONDS, suspect)
            try:
                yield
            finally:
                suspicion.cancel()
                for watcher in watchers:
                    watcher.cancel()
    except TimeoutError as error:
        raise UnavailableError("Kafka does not answer.") from error
    except errors.KafkaError as error:
        raise UnavailableError(f"Kafka is unavailable: {error}") from error


async def _listens(broker: Any) -> bool:
    try:
        _, writer = await asyncio.open_connection(broker.host, broker.port)
    except OSError:
        return False
    writer.close()
    return True


def check_position(place: tuple[str, int], position: int, end: int) -> None:
    """A position past the end would skip new records in silence."""
    if position > end:
        raise ForebayError(
            "log_behind_database",
            f"The database has read {place[0]} partition {place[1]} up to offset {position}, but "
            f"it ends at {end}. The topic was emptied or replaced; restore it.",
        )
