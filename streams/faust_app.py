"""Runs a Faust agent on partitions whose positions are kept in PostgreSQL, not in Kafka.

Every use of Faust's private names is in this module.
"""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol

import faust
from faust.exceptions import ConsumerNotStarted
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer, Transport
from faust.types import TP

from forebay.schemas.errors import UnavailableError
from forebay.schemas.settings import MIB, Settings
from forebay.streams.log.reader import Place
from forebay.streams.log.records import Record
from forebay.streams.log.topics import tls_context
from forebay.streams.tasks import Tasks

_SESSION_SECONDS = 10  # how long a dead worker keeps its partitions
# Faust's own 60 and 90 are how long one silent member, or one lost answer, would stall a group.
_REBALANCE_SECONDS = 15
_REQUEST_SECONDS = _REBALANCE_SECONDS + 5


class Agent(Protocol):
    topics: Sequence[str]

    async def assign(self, partitions: set[int]) -> None: ...

    async def revoke(self) -> None:
        """Let go of every partition."""

    def positions(self) -> dict[Place, int]:
        """The offset of the next record wanted from each of its partitions."""

    async def receive(self, record: Record) -> None: ...


class _ConsumerThread(AIOKafkaConsumerThread):  # type: ignore[misc]
    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> Any:
        consumer = super()._create_consumer(loop)
        # Faust fixes this at 1,500 ms, and a partition left out of a fetch waits that long.
        consumer._fetch_max_wait_ms = 100
        consumer._fetch_max_bytes = 3 * MIB
        return consumer

    def close(self) -> None:
        """Faust calls this if a rebalance meets a stopping app, and would close the sockets from
        the wrong thread. The consumer's own thread closes them as it stops.
        """


class _Consumer(Consumer):  # type: ignore[misc]
    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    def on_buffer_full(self, tp: TP) -> None:
        """Faust would pause the partition, then sleep for a second. Waiting for room is enough."""

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        # aiokafka would only log an exception from here, and leave the app deaf.
        with self.app.tasks.reporting():
            await self.app.forebay_agent.assign({tp.partition for tp in assigned})
        await super().on_partitions_assigned(assigned, generation_id)

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await super().on_partitions_revoked(revoked)
        with self.app.tasks.reporting():
            await self.app.forebay_agent.revoke()

    async def seek_to_committed(self) -> dict[TP, int]:
        """Faust calls this after each rebalance, and would undo a seek made anywhere else."""
        positions = {TP(*place): at for place, at in self.app.forebay_agent.positions().items()}
        await self.seek_wait(positions)
        return positions

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's check would complain that no offsets are committed to Kafka."""


class _Transport(Transport):  # type: ignore[misc]
    Consumer = _Consumer


class _BootStrategy(faust.App.BootStrategy):  # type: ignore[misc]
    enable_kafka_producer = False  # Forebay writes with its own, and awaits each answer


class _App(faust.App):  # type: ignore[misc]
    BootStrategy = _BootStrategy
    forebay_agent: Agent
    tasks: Tasks

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)

    async def crash(self, reason: BaseException) -> None:
        # An embedded app that crashes would leave the process up and deaf.
        self.tasks.report(UnavailableError(f"The Faust app {self.conf.id} stopped: {reason!r}"))
        await super().crash(reason)


@asynccontextmanager
async def run_agent(
    agent: Agent, group: str, settings: Settings, tasks: Tasks
) -> AsyncIterator[None]:
    """Faults go to `tasks`. After one, no further record reaches the agent."""
    with tempfile.TemporaryDirectory(prefix="forebay-faust-") as unused_state:
        app = _new_app(group, settings, unused_state)
        app.forebay_agent, app.tasks = agent, tasks
        topic = app.topic(*agent.topics, key_serializer="raw", value_serializer="raw", acks=False)

        async def consume(stream: Any) -> None:
            async for event in stream.events():
                # Faust skips a record whose agent raises, so nothing may escape from here.
                if not tasks.failed:
                    with tasks.reporting():
                        await agent.receive(_record(event.message, app.consumer))

        app.agent(topic, name=group)(consume)
        tasks.spawn(app.start())
        try:
            yield
        finally:
            await asyncio.wait([asyncio.create_task(app.stop())], timeout=5)


def _record(message: Any, consumer: Any) -> Record:
    end = None
    with suppress(AssertionError, ConsumerNotStarted):  # the partition has just been taken away
        end = consumer.highwater(message.tp)
    place = (message.topic, message.partition, message.offset)
    return Record(*place, message.key, message.value, message.offset + 1 < (end or 0))


def _new_app(group: str, settings: Settings, state_folder: str) -> _App:
    servers = settings.require("kafka_bootstrap_servers").split(",")
    tls = tls_context(settings)
    credentials = tls and faust.SSLCredentials(tls)
    if settings.kafka_security_protocol.startswith("SASL"):
        # Without the context on the credentials, Faust would log in over a plain connection.
        credentials = faust.SASLCredentials(
            username=settings.kafka_username,
            password=settings.kafka_password,
            mechanism=settings.kafka_sasl_mechanism,
            ssl_context=tls,
        )
    return _App(
        group,
        loop=asyncio.get_running_loop(),
        broker=[f"kafka://{server.strip()}" for server in servers],
        broker_credentials=credentials,
        broker_session_timeout=_SESSION_SECONDS,
        broker_rebalance_timeout=_REBALANCE_SECONDS,
        broker_request_timeout=_REQUEST_SECONDS,
        broker_heartbeat_interval=1,
        # A named worker that restarts takes its place back without waiting for the timeout.
        consumer_group_instance_id=settings.worker_name,
        consumer_max_fetch_size=5 * MIB // 2,
        stream_buffer_maxsize=8,  # counted in records, and a chunk is 1 MiB
        topic_allow_declare=False,
        topic_disable_leader=True,
        topic_partitions=settings.partitions,
        datadir=state_folder,
        web_enabled=False,
    )
