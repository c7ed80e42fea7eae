"""Appending to the log. Nothing counts as written until the brokers have acknowledged it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec
from aiokafka import AIOKafkaProducer

from forebay.schemas.commands import Requested
from forebay.schemas.errors import LimitError, UnavailableError
from forebay.schemas.validations import BatchResult
from forebay.streams.log.records import CLOUD_EVENT, JSON, ChunkKey, Headers, ResultKey
from forebay.streams.log.topics import MAX_MESSAGE_BYTES, Topics, reaching_kafka

_FRAMING_BYTES = 1024


class _Lane:
    """One producer. aiokafka's does not recover from a refused batch, so a fault replaces it."""

    def __init__(self, topics: Topics, **options: Any) -> None:
        self._options = topics.client_options | options
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()
        self._closing: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def producer(self) -> AsyncIterator[AIOKafkaProducer]:
        async with self.guard(await self._started()) as producer:
            yield producer

    @asynccontextmanager
    async def guard(self, producer: AIOKafkaProducer) -> AsyncIterator[AIOKafkaProducer]:
        try:
            async with reaching_kafka(producer.client):
                yield producer
        except UnavailableError:
            if producer is self._producer:
                self._discard()
            raise

    async def close(self) -> None:
        self._discard()
        await asyncio.gather(*self._closing)

    async def _started(self) -> AIOKafkaProducer:
        async with reaching_kafka(), self._starting:
            if self._producer is None:
                self._producer = AIOKafkaProducer(
                    **self._options, enable_idempotence=True, max_request_size=MAX_MESSAGE_BYTES
                )
                try:
                    await self._producer.start()
                except BaseException:
                    self._discard()
                    raise
            return self._producer

    def _discard(self) -> None:
        if producer := self._producer:
            self._producer = None
            task = asyncio.create_task(_stop(producer))
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)


async def _stop(producer: AIOKafkaProducer) -> None:
    with suppress(Exception):  # it may have died of the fault that it is stopped for
        await asyncio.wait_for(producer.stop(), 2)
    await producer.client.close()


class Receipt:
    """A record on its way. Records of one topic and dataset arrive in the order they were sent."""

    def __init__(
        self, lane: _Lane, producer: AIOKafkaProducer, answer: asyncio.Future[Any]
    ) -> None:
        self._lane, self._producer, self._answer = lane, producer, answer
        # Whoever abandons a receipt has no use for its error.
        answer.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def offset(self) -> int:
        """Wait for the acknowledgement."""
        async with self._lane.guard(self._producer):
            return int((await asyncio.shield(self._answer)).offset)


class LogWriter:
    def __init__(self, topics: Topics) -> None:
        self.topics = topics
        # A producer has one request in flight per broker, so small records get one of their own.
        self._bulk = _Lane(topics)
        self._urgent = _Lane(topics, max_batch_size=MAX_MESSAGE_BYTES - _FRAMING_BYTES)

    async def __aenter__(self) -> "LogWriter":
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(self._bulk.close(), self._urgent.close())

    async def check(self) -> None:
        """Raise UnavailableError unless a broker answers."""
        for lane in (self._bulk, self._urgent):
            async with lane.producer() as producer:
                await producer.client.fetch_all_metadata()

    async def chunk(self, dataset: str, key: ChunkKey, data: bytes) -> Receipt:
        headers = [("dataset", dataset.encode())]
        return await self._send(
            self._bulk, self.topics.chunks, dataset, key.encode(), data, headers
        )

    async def result(self, result: BatchResult) -> Receipt:
        key = ResultKey(result.execution, result.attempt, result.batch).encode()
        value = msgspec.json.encode(result)
        return await self._send(
            self._bulk, self.topics.validations, result.dataset, key, value, JSON
        )

    async def events(self, partition: int, events: Sequence[tuple[str, bytes]]) -> int:
        """Pairs of a dataset and an event. Returns the offset after the last.

        As many as fit go as one batch, which the log takes whole or not at all.
        """
        while True:
            async with self._urgent.producer() as producer:
                batch, sent = producer.create_batch(), 0
                for dataset, event in events:
                    if not batch.append(
                        timestamp=None, key=dataset.encode(), value=event, headers=CLOUD_EVENT
                    ):
                        break
                    sent += 1
                answer = await producer.send_batch(batch, self.topics.events, partition=partition)
            first = await Receipt(self._urgent, producer, answer).offset()
            if not (events := events[sent:]):
                return first + sent

    async def record(self, topic: str, partition: int, key: bytes, value: bytes | None) -> Receipt:
        """One that belongs to no dataset, or with no value, a tombstone."""
        async with self._bulk.producer() as producer:
            return Receipt(self._bulk, producer, await producer.send(topic, value, key, partition))

    async def secret(self, dataset: str, secret_id: str, encrypted: bytes) -> Receipt:
        key = f"secret/{secret_id}".encode()
        return await self._send(self._urgent, self.topics.access, dataset, key, encrypted, [])

    async def command(self, command: Requested) -> None:
        dataset, value = command.dataset, msgspec.json.encode(command)
        topic = self.topics.commands
        await (
            await self._send(self._urgent, topic, dataset, dataset.encode(), value, JSON)
        ).offset()

    async def _send(
        self, lane: _Lane, topic: str, dataset: str, key: bytes, value: bytes, headers: Headers
    ) -> Receipt:
        if len(value) > MAX_MESSAGE_BYTES - _FRAMING_BYTES:  # final, unlike Kafka's other faults
            raise LimitError("record_too_large", f"A record is too large for {topic}.")
        partition = self.topics.partition_of(dataset)
        async with lane.producer() as producer:
            answer = await producer.send(topic, value, key, partition, headers=headers)
        return Receipt(lane, producer, answer)
