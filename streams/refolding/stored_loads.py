"""Writes loads again from the log, and checks each against its recorded count and digest."""

import hashlib
from array import array
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from forebay.projections import precedents
from forebay.projections.copy_format import encode_rows
from forebay.projections.ledger import parts_of
from forebay.projections.staging import Stage
from forebay.projections.timeline import Timeline
from forebay.projections.writing import Write
from forebay.schemas.admission import defaulted_of, may_be_resent
from forebay.schemas.columns import Array
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import AcquisitionError, FileError, LoadError
from forebay.schemas.execution import Execution, Rows
from forebay.schemas.settings import Settings
from forebay.schemas.undoing import check_revivable
from forebay.streams.log.chunking import Parts, stored_chunks
from forebay.streams.log.reader import LogReader
from forebay.streams.log.records import ResultKey
from forebay.streams.log.secrets import archive_passwords
from forebay.streams.log.topics import Topics
from forebay.streams.threads import Offloaded
from forebay.streams.validation.rereading import Rereading
from forebay.streams.validation.sketch import Sketch


class Means(NamedTuple):
    settings: Settings
    topics: Topics
    threads: Executor
    # Told of each load that has been written. Only a replay has one, and only it keeps sketches.
    on_replayed: Callable[[Execution], None] | None = None


class _Line(msgspec.Struct):
    line: int


class _Result(msgspec.Struct):
    """The part of a `BatchResult` that good rows depend on."""

    rejects: list[_Line] = []
    defaults: bytes = b""


class StoredLoads:
    """Of one dataset, within one transaction."""

    def __init__(self, means: Means, stage: Stage, dataset: Dataset) -> None:
        self.stage = stage
        self.settings = means.settings
        self.timeline = Timeline(stage.connection, dataset.name)
        self._means = means
        self._dataset = dataset
        self._partition = means.topics.partition_of(dataset.name)
        self._chunks, self._results = LogReader(means.topics), LogReader(means.topics)
        self._chunks_end: int | None = None

    async def __aenter__(self) -> "StoredLoads":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._chunks.__aexit__()
        await self._results.__aexit__()

    async def check(self, load: Execution, now: Definition) -> None:
        """Refuse before any work is done."""
        if load.rows.good:
            check_revivable(load, await self.timeline.definition_of(load), now)

    async def write(
        self,
        load: Execution,
        target: Dataset,
        *,
        stage: bool,
        only_stage: bool = False,
        displacing: str | None = None,
    ) -> Rows:
        """Into a table that already lacks all that the load discards."""
        assert target.definition is not None
        write = Write(self.stage, self.settings, target, target.definition, load.mode_in_fold)
        try:
            if load.kind == "adopt":
                await write.receive_adopted(_checked(load, await self._upload(load)))
                present = {field.name for field in target.definition.schema.fields}
            else:
                present = await self._receive(load, write, stage)
        except (FileError, AcquisitionError) as error:
            # Its own message may quote the file, and this one goes into an event.
            raise _mismatch(load, f"it cannot be read ({error.code})") from error
        await write.restore_defaults(present, self._defaults(load))
        await write.conform(0)
        if only_stage:
            return Rows()
        rows = await (
            write.finish_displacing(displacing) if displacing else write.finish(present, 0)
        )
        if rows.inserted + rows.updated + rows.unchanged + rows.superseded != load.rows.good:
            raise _mismatch(load, "a trigger or rule on the table drops some of its rows")
        if self._means.on_replayed:
            self._means.on_replayed(load)
        return rows

    async def _receive(self, load: Execution, write: Write, stage: bool) -> set[str]:
        assert load.reading is not None
        means, definition = self._means, await self.timeline.definition_of(load)
        fields = definition.schema.fields
        rereading = Rereading(
            definition,
            load.request.read,
            load.reading,
            await self._rejected_lines(load),
            upsert=load.mode == "upsert",
            defaulted=defaulted_of(self._dataset, load.mode),
        )
        passwords: tuple[str, ...] = ()
        if any(source.member for source in load.reading.sources):
            passwords = await archive_passwords(
                means.topics, means.settings, self._dataset, load.archive_password
            )
        sketch = Sketch() if means.on_replayed and may_be_resent(self._dataset, load) else None

        def encode(chunks: Iterator[bytes]) -> Iterator[Array]:
            for columns, lines in rereading.batches(chunks, means.settings, passwords):
                if sketch is not None:
                    sketch.add(columns, len(lines))
                yield encode_rows(fields, columns, load.number, lines)

        async def rows() -> AsyncIterator[Array]:
            try:
                while (encoded := await pipeline.next()) is not None:
                    yield encoded
            except OSError as error:  # or it would pass for a lost connection
                raise AcquisitionError("unpacking_failed", "") from error

        pipeline = Offloaded(encode, await self._upload(load), means.threads)
        try:
            await write.receive(fields, rows(), stage=stage)
        finally:
            await pipeline.close()
        if (rereading.good, str(rereading.digest)) != (load.rows.good, load.reading.digest):
            raise _mismatch(load, f"it gives other rows than the {load.rows.good:,} that it loaded")
        if sketch is not None:
            await precedents.keep_sketch(self.stage.connection, load, load.number, bytes(sketch))
        return rereading.present

    async def _upload(self, load: Execution) -> AsyncGenerator[bytes]:
        assert load.upload and load.content
        place = (self._means.topics.chunks, self._partition)
        if self._chunks_end is None:
            self._chunks_end = await self._chunks.end_of(place)
        parts = Parts(load.upload, partial(parts_of, self.stage.connection))
        await parts.key(0, load.content.chunks)  # now, as the connection will be busy copying
        offsets = range(load.upload.offset, self._chunks_end)
        return stored_chunks(self._chunks, place, offsets, parts, load.content.chunks)

    async def _rejected_lines(self, load: Execution) -> Array:
        lines = array("q")
        if load.rows.rejected:
            async for result in self._results_of(load):
                lines.extend(reject.line for reject in result.rejects)
        return np.asarray(lines, np.int64)

    async def _defaults(self, load: Execution) -> AsyncIterator[bytes]:
        async for result in self._results_of(load):
            if result.defaults:
                yield result.defaults

    async def _results_of(self, load: Execution) -> AsyncIterator[_Result]:
        place, batch = (self._means.topics.validations, self._partition), 0
        async for record in self._results.records(
            place, load.results_from or 0, load.results_until
        ):
            key = ResultKey.of(record)
            if key and record.value and key[:2] == (load.id, load.attempt) and key.batch > batch:
                batch = key.batch
                yield msgspec.json.decode(record.value, type=_Result)


async def _checked(load: Execution, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    digest = hashlib.sha256()
    async for piece in pieces:
        digest.update(piece)
        yield piece
    if not load.content or digest.hexdigest() != load.content.sha256:
        raise _mismatch(load, "its bytes have changed")


def _mismatch(load: Execution, why: str) -> LoadError:
    return LoadError("log_mismatch", f"{load.title} cannot be loaded again from the log: {why}.")
