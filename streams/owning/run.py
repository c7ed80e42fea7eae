"""Takes one execution from its first chunk to its outcome."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import nullcontext, suppress
from typing import Any

import structlog
from msgspec.structs import replace

from forebay.projections import tables
from forebay.projections.ledger import Ledger
from forebay.schemas.columns import Array
from forebay.schemas.commands import AbandonUpload, BeginAttempt, CompleteLoad, Fail, Revise
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import columns_of
from forebay.schemas.errors import (
    AcquisitionError,
    Failure,
    ForebayError,
    LoadError,
    UnavailableError,
    without_data,
)
from forebay.schemas.execution import Content, Execution, Step
from forebay.streams.log.secrets import archive_passwords
from forebay.streams.log.uploading import BROKEN_OFF
from forebay.streams.owning.attempt import Attempt, Output
from forebay.streams.owning.chunks import Inbox
from forebay.streams.owning.resources import Resources
from forebay.streams.owning.turns import Turns
from forebay.streams.validation.validator import Validator

# An unfinished upload gives up its transaction after so long without a batch, or so long in all.
STALL_SECONDS = 5
OPEN_SECONDS = 120
# An open request sends heartbeats, so this much silence means that its server has died.
SILENCE_SECONDS = 20

_SEE_HISTORY = "The execution's history has the details, which may quote the file."


class _StopLoadingError(Exception):
    """This pass cannot load after all. It rolls back, and another pass will."""


class Run:
    def __init__(
        self,
        resources: Resources,
        ledger: Ledger,
        turns: Turns,
        inbox: Inbox,
        execution: Execution,
        after_crash: bool,
    ) -> None:
        self._resources = resources
        self._ledger = ledger
        self._turns = turns
        self._inbox = inbox
        self._execution = execution
        self._names: dict[str, Any] = {"dataset": execution.dataset, "execution": execution.id}
        self._after_crash = after_crash
        self._uploaded = asyncio.Event()
        self._validator: Validator | None = None
        self._logger = structlog.get_logger().bind(**self._names)

    def upload_completed(self, content: Content) -> None:
        """Files load in the order in which their uploads complete."""
        self._inbox.complete(content)
        self._uploaded.set()
        self._turns.join(self)

    async def run(self) -> None:
        resources = self._resources
        if not (self._uploaded.is_set() or self._after_crash or resources.unfinished.locked()):
            async with resources.unfinished:
                if self._turns.idle:
                    self._turns.join(self)
                if await self._attempt():
                    return
        await self._uploaded.wait()
        await self._turns.wait(self)
        async with resources.suspects if self._after_crash else nullcontext(), resources.complete:
            while not await self._attempt():
                pass

    async def watch_sender(self) -> None:
        """Give the upload up through the commands topic, where a late completion still wins."""
        while not self._uploaded.is_set():
            silent = time.monotonic() - self._inbox.last_arrival
            if silent >= SILENCE_SECONDS:
                await self._resources.log.command(AbandonUpload(**self._names, error=BROKEN_OFF))
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._uploaded.wait(), SILENCE_SECONDS - silent)

    async def _attempt(self) -> bool:
        """One pass. Returns whether the execution has ended."""
        loading = self._turns.holds(self)
        begin = BeginAttempt(**self._names, loading=loading, after_crash=self._after_crash)
        dataset, execution = await self._ledger.decide(begin)
        self._after_crash = False
        if execution is None or execution.status != "running":
            return True
        if not (self._validator and self._validator.suits(dataset)):
            self._validator = Validator(dataset, execution.request, self._resources.settings)
        validator = self._validator
        topics = self._resources.log.topics
        try:
            passwords = await archive_passwords(topics, self._resources.settings, dataset)
        except AcquisitionError as error:
            await self._ledger.decide(Fail(**self._names, step="acquisition", error=error.failure))
            return True
        chunks = self._inbox.read(execution.upload, topics)
        load_number = dataset.loads + 1 if loading else None
        async with Attempt(
            self._resources, execution, validator, chunks, load_number, passwords
        ) as attempt:
            try:
                with suppress(_StopLoadingError):
                    if loading:
                        await self._load(attempt, dataset, validator)
                        return True
                attempt.load_number = None
                self._step_aside()
                await self._survey(attempt, validator)
                return False
            except UnavailableError:
                raise
            except Exception as error:
                # Until the upload is whole, the fault may lie in what has not arrived.
                if not self._uploaded.is_set():
                    self._step_aside()
                    return False
                await self._fail(attempt, error)
                return True

    def _step_aside(self) -> None:
        if not self._uploaded.is_set():
            self._turns.leave(self)

    async def _survey(self, attempt: Attempt, validator: Validator) -> None:
        """Go on without loading, for as long as the next pass or the sender gains by it."""
        while not self._uploaded.is_set() or (validator.stale and not validator.surveyed):
            if (output := await attempt.next()) is None:
                return
            await attempt.publish(output)

    async def _load(self, attempt: Attempt, dataset: Dataset, validator: Validator) -> None:
        first = await self._next_to_load(attempt, patience=None)
        assert first is not None, "a reader yields at least one batch"
        fields = first.fields
        if dataset.definition and dataset.definition.schema.columns != columns_of(fields):
            dataset = await self._change_columns(dataset, validator)

        async def rows(output: Output | None) -> AsyncIterator[Array]:
            deadline = time.monotonic() + OPEN_SECONDS
            while output is not None:
                assert output.encoded is not None
                yield output.encoded
                patience = min(STALL_SECONDS, deadline - time.monotonic())
                output = await self._next_to_load(attempt, patience)

        async with self._ledger.transaction() as connection:
            if dataset.definition is None:
                await tables.create_table(connection, dataset, fields)
            inserted = await tables.copy_rows(connection, dataset, fields, rows(first))
            findings = await attempt.conclude()
            if validator.definition != dataset.definition:
                revise = Revise(**self._names, definition=validator.definition)
                await self._ledger.decide_within(connection, revise)
            complete = CompleteLoad(
                **self._names,
                findings=findings,
                load_number=dataset.loads + 1,
                rows=replace(findings.rows, inserted=inserted),
            )
            await self._ledger.decide_within(connection, complete)
        self._logger.info("load_completed", rows=inserted, rejected=findings.rows.rejected)

    async def _change_columns(self, dataset: Dataset, validator: Validator) -> Dataset:
        """In a short transaction of its own, and only once the whole file has agreed."""
        if not validator.surveyed:
            validator.stale = True
            raise _StopLoadingError
        async with self._ledger.transaction() as connection:
            await tables.fit_table(connection, dataset, validator.definition.schema)
            revise = Revise(**self._names, definition=validator.definition)
            return (await self._ledger.decide_within(connection, revise)).dataset

    async def _next_to_load(self, attempt: Attempt, patience: float | None) -> Output | None:
        """The next batch. An unfinished upload waits for it only while that holds up nobody."""
        if not self._uploaded.is_set() and (self._turns.wanted.is_set() or (patience or 1) <= 0):
            raise _StopLoadingError
        if self._uploaded.is_set():
            output = await attempt.next()
        else:
            arrival = asyncio.ensure_future(attempt.next())
            wanted = asyncio.ensure_future(self._turns.wanted.wait())
            try:
                await asyncio.wait(
                    (arrival, wanted), timeout=patience, return_when="FIRST_COMPLETED"
                )
                if not arrival.done() and not self._uploaded.is_set():
                    raise _StopLoadingError
                output = await arrival
            finally:
                arrival.cancel()
                wanted.cancel()
        if output is not None:
            await attempt.publish(output)
            if output.encoded is None:
                raise _StopLoadingError
        return output

    async def _fail(self, attempt: Attempt, error: Exception) -> None:
        step: Step = "validation"
        if isinstance(error, ForebayError):
            failure = error.failure
            step = {AcquisitionError: "acquisition", LoadError: "load"}.get(type(error), step)  # type: ignore[assignment]
            self._logger.info("execution_failed", code=failure.code)
        else:
            failure = Failure("internal_error", "Forebay has a bug: the worker's log shows where.")
            self._logger.error("execution_crashed", **without_data(error))
        findings = await attempt.conclude(failure.message)
        public = Failure(failure.code, _SEE_HISTORY)
        await self._ledger.decide(Fail(**self._names, step=step, error=public, findings=findings))
