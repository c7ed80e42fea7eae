"""Answers one dataset's commands in order, and keeps a run going for each open execution."""

import asyncio
from collections import deque
from collections.abc import Callable

from forebay.projections import tables
from forebay.projections.catalog import Catalog
from forebay.projections.ledger import Ledger
from forebay.schemas.automation.graph import inputs_of
from forebay.schemas.commands import Define, Refuse, Requested, SaveRecipe, Terminate
from forebay.schemas.decide import decide
from forebay.schemas.errors import RefusedError, UnavailableError
from forebay.schemas.events import DatasetDefined
from forebay.schemas.execution import Execution
from forebay.streams.faults import failure_of
from forebay.streams.owning.chunks import LiveChunks
from forebay.streams.owning.job_run import JobRun
from forebay.streams.owning.run import Run
from forebay.streams.owning.turns import Turns
from forebay.streams.running.runner import Runner
from forebay.streams.running.work import Engine
from forebay.streams.tasks import Tasks
from forebay.streams.validation.row_checks import check_definition


class DatasetOwner:
    def __init__(
        self,
        engine: Engine,
        ledger: Ledger,
        live: LiveChunks,
        tasks: Tasks,
        may_be_answered: Callable[[int], bool],
    ) -> None:
        self._engine = engine
        self._resources = engine.resources
        self._ledger = ledger
        self._live = live
        self._tasks = tasks
        self._may_be_answered = may_be_answered
        self._turns = Turns()
        # Its runs have a turn of their own, as they wait for its loads.
        self._run_turn = asyncio.Lock()
        self._commands: deque[tuple[int, Requested]] = deque()
        self._runs: dict[str, tuple[Run | JobRun | Runner, asyncio.Task[None]]] = {}

    @property
    def first_unanswered(self) -> int | None:
        return self._commands[0][0] if self._commands else None

    @property
    def idle(self) -> bool:
        return not self._commands and not self._runs

    def ask(self, offset: int, command: Requested) -> None:
        self._commands.append((offset, command))
        if len(self._commands) == 1:
            self._tasks.spawn(self._answer_all())
        elif isinstance(command, Terminate) and any(
            isinstance(c, Define) for _, c in self._commands
        ):
            # The definition waits for the very load that is to stop. In its turn this is a repeat.
            self._tasks.spawn(self._answer(None, command))

    def follow(self, execution: Execution, *, after_crash: bool = False) -> None:
        """Bring the execution's run in line with what has been decided."""
        if execution.status != "running":
            if execution.id in self._runs:
                self._runs[execution.id][1].cancel()
            return
        if execution.id not in self._runs:
            self._start(execution, after_crash)
        run = self._runs[execution.id][0]
        if isinstance(run, Run) and execution.upload:
            run.follow(execution.upload)
        elif isinstance(run, Runner) and execution.stopping:
            run.stop()

    def _start(self, execution: Execution, after_crash: bool) -> None:
        shared = (self._resources, self._ledger, self._turns)
        run: Run | JobRun | Runner
        upload = execution.upload
        if execution.kind == "run":
            run, watcher = (
                Runner(self._engine, self._ledger, self._run_turn, execution, after_crash),
                None,
            )
        elif upload is None:
            run, watcher = JobRun(*shared, execution, after_crash), None
        else:
            place = (self._resources.log.topics.chunks, self._ledger.partition)
            run = Run(*shared, self._live.claim(upload.id, place), execution, after_crash)
            watcher = self._tasks.spawn(run.sender.run())
        task = self._tasks.spawn(run.run())
        self._runs[execution.id] = run, task

        def clean_up(_: object) -> None:
            self._turns.leave(run)
            del self._runs[execution.id]
            if upload and watcher:
                watcher.cancel()
                self._live.discard(upload.id)

        task.add_done_callback(clean_up)

    async def _answer_all(self) -> None:
        while self._commands:
            offset, command = self._commands[0]
            if not (
                self._may_be_answered(offset)
                and await self._ledger.is_answered(command.dataset, offset)
            ):
                await self._answer(offset, command)
            self._commands.popleft()

    async def _answer(self, offset: int | None, command: Requested) -> None:
        if isinstance(command, Define):
            await self._define(offset, command)
        elif isinstance(command, SaveRecipe) and (inputs := inputs_of(command.recipe)):
            await self._save_stage(offset, command, inputs)
        elif execution := (await self._ledger.decide(command, offset)).execution:
            # The run that made it wait may still be tidying up.
            run, task = self._runs.get(execution.id, (None, None))
            if isinstance(run, Run) and task and run.approval != execution.approval:
                task.cancel()
                await asyncio.wait([task])
            self.follow(execution)

    async def _save_stage(
        self, offset: int | None, command: SaveRecipe, inputs: tuple[str, ...]
    ) -> None:
        try:
            async with self._ledger.transaction() as connection:
                await Catalog(connection, "ledger").refuse_cycle(command.dataset, inputs)
                await self._ledger.decide_within(connection, command, offset)
        except RefusedError as error:
            await self._ledger.decide(
                Refuse(dataset=command.dataset, id=command.id, error=error.failure), offset
            )

    async def _define(self, offset: int | None, command: Define) -> None:
        try:
            await self._turns.wait(command.id)
            dataset = await self._ledger.dataset(command.dataset)
            check_definition(command.definition)
            (await self._ledger.outset(command.dataset)).check_table()
            async with self._ledger.transaction() as connection:
                for event in decide(dataset, None, command):
                    # After a drop, it is the next load that makes the table.
                    if isinstance(event, DatasetDefined) and (
                        dataset.has_table or not dataset.definition
                    ):
                        settings = self._resources.settings
                        await tables.fit_table(connection, dataset, event.definition, settings)
                await self._ledger.decide_within(connection, command, offset)
        except UnavailableError:
            raise
        except Exception as error:  # or this command would block the dataset for ever
            refusal = Refuse(dataset=command.dataset, id=command.id, error=failure_of(error))
            await self._ledger.decide(refusal, offset)
        finally:
            self._turns.leave(command.id)
