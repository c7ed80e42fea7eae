"""Takes one execution from its first chunk to its outcome."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import structlog
from msgspec.structs import replace

from forebay.projections.ledger import Ledger, parts_of
from forebay.projections.refused_rows import RowsRefusedError
from forebay.schemas.admission import may_be_resent
from forebay.schemas.commands import BeginAttempt, Fail
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import (
    SEE_HISTORY,
    AcquisitionError,
    Failure,
    LoadError,
    UnavailableError,
)
from forebay.schemas.execution import Execution, Step, Upload
from forebay.streams.faults import failure_of
from forebay.streams.log.chunking import Parts
from forebay.streams.log.secrets import archive_passwords
from forebay.streams.owning.attempt import Attempt, Output
from forebay.streams.owning.chunks import Inbox
from forebay.streams.owning.loading import Load
from forebay.streams.owning.resources import Resources
from forebay.streams.owning.senders import SenderWatch
from forebay.streams.owning.turns import Turns
from forebay.streams.validation.validator import Validator

# An unfinished upload gives up its transaction after so long without a batch, or so long in all.
STALL_SECONDS = 5
OPEN_SECONDS = 120
# After so long it gives up its thread too. A resumable upload may pause for hours.
PAUSE_SECONDS = 30

# How often a file is written again without the rows that PostgreSQL has refused. Leaving one out
# can bring another to light, as when the row before it with the same key now wins.
MAX_REFUSALS = 10

_STEPS: dict[type, Step] = {AcquisitionError: "acquisition", LoadError: "load"}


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
        assert execution.upload is not None
        self.sender = SenderWatch(resources, inbox, execution, execution.upload)
        self.approval = execution.approval
        self._names: dict[str, Any] = {"dataset": execution.dataset, "execution": execution.id}
        self._after_crash = after_crash
        # Making room for a replacement is too much work to begin on an unfinished upload.
        self._may_start_early = not (after_crash or execution.request.replaces)
        self._uploaded = asyncio.Event()
        self._validator: Validator | None = None
        self._refusals = 0
        self._logger = structlog.get_logger().bind(**self._names)

    def follow(self, upload: Upload) -> None:
        self._inbox.follow(upload)
        self.sender.follow(upload)
        if upload.content:  # files load in the order in which their uploads complete
            self._uploaded.set()
            self._turns.join(self)

    async def run(self) -> None:
        resources = self._resources
        if self._may_start_early and not (self._uploaded.is_set() or resources.unfinished.locked()):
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

    async def _attempt(self) -> bool:
        """One pass. Returns whether the execution has ended."""
        loading = self._turns.holds(self)
        outset = await self._ledger.outset(self._names["dataset"], self._names["execution"])
        begin = BeginAttempt(
            **self._names,
            loading=loading,
            after_crash=self._after_crash,
            results_from=outset.results_from,
            last_logged=outset.last_logged,
        )
        dataset, execution = await self._ledger.decide(begin)
        self._after_crash = False
        if execution is None or execution.status != "running":
            return True
        self._logger = self._logger.bind(attempt=execution.attempt)
        load, attempt = Load(self._resources, self._ledger, dataset, execution), None
        try:
            outset.check_table()
            if not await load.admit():
                return True
            validator = self._validator_for(load.dataset, execution)
            async with await self._begin(load, dataset, execution, validator, loading) as attempt:
                with suppress(_StopLoadingError):
                    if loading:
                        return await self._load(load, attempt, validator)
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

    def _validator_for(self, dataset: Dataset, execution: Execution) -> Validator:
        """What earlier passes have learnt is kept, unless the dataset has changed since."""
        if not (self._validator and self._validator.suits(dataset)):
            request = replace(execution.request, mode=execution.mode)
            self._validator = Validator(dataset, request, self._resources.settings)
        return self._validator

    async def _begin(
        self,
        load: Load,
        dataset: Dataset,
        execution: Execution,
        validator: Validator,
        loading: bool,
    ) -> Attempt:
        assert execution.upload is not None
        topics = self._resources.log.topics
        parts = Parts(execution.upload, partial(parts_of, self._resources.database))
        passwords = await archive_passwords(topics, self._resources.settings, dataset)
        return Attempt(
            self._resources,
            execution,
            validator,
            self._inbox.read(execution.upload, parts, topics),
            passwords,
            load.thresholds,
            load.number if loading else None,
            sketched=may_be_resent(dataset, execution),
        )

    def _step_aside(self) -> None:
        if not self._uploaded.is_set():
            self._turns.leave(self)

    async def _survey(self, attempt: Attempt, validator: Validator) -> None:
        """Go on without loading, for as long as the next pass or the sender gains by it."""
        while not self._uploaded.is_set() or (validator.stale and not validator.surveyed):
            try:
                output = await asyncio.wait_for(attempt.next(), PAUSE_SECONDS)
            except TimeoutError:
                if self._uploaded.is_set():
                    continue
                return
            if output is None:
                return
            await attempt.publish(output)

    async def _load(self, load: Load, attempt: Attempt, validator: Validator) -> bool:
        first = await self._next_to_load(attempt, patience=PAUSE_SECONDS)
        assert first is not None, "a reader yields at least one batch"
        deadline = time.monotonic() + OPEN_SECONDS

        def following() -> Awaitable[Output | None]:
            return self._next_to_load(attempt, min(STALL_SECONDS, deadline - time.monotonic()))

        try:
            ended = await load.run(attempt, validator, first, following, stage=self._refusals > 0)
        except RowsRefusedError as refused:
            self._refusals += 1
            if self._refusals > MAX_REFUSALS:
                message = "PostgreSQL refused other rows each time that the file was written."
                raise LoadError("postgres_refused", message) from None
            validator.refuse(refused.refusals)
            return False
        self._logger.info("execution_ended", status=ended.status, rows=ended.rows.read)
        return True

    async def _next_to_load(self, attempt: Attempt, patience: float) -> Output | None:
        """The next batch. An unfinished upload waits for it only while that holds up nobody."""
        if not self._uploaded.is_set() and (self._turns.wanted.is_set() or patience <= 0):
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

    async def _fail(self, attempt: Attempt | None, error: Exception) -> None:
        failure, step = failure_of(error, **self._names), _STEPS.get(type(error), "validation")
        self._logger.info("execution_failed", code=failure.code)
        findings = None
        if attempt:  # from then on, a message may quote the file, which no event may
            findings = await attempt.conclude(failure.message)
            failure = Failure(failure.code, SEE_HISTORY)
        await self._ledger.decide(Fail(**self._names, step=step, error=failure, findings=findings))
