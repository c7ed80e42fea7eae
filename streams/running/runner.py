"""The engine: takes a run from its plan to its end, and goes on from wherever it finds it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

import structlog
from msgspec.structs import replace

from forebay.projections.ledger import Ledger
from forebay.schemas import commands
from forebay.schemas.automation import operations as ops
from forebay.schemas.automation.planning import Occasion, Planner
from forebay.schemas.automation.runs import ITS_JOB, Outcome, Plan
from forebay.schemas.errors import SEE_HISTORY, Failure, UnavailableError
from forebay.schemas.execution import Execution, Rows
from forebay.schemas.names import new_id
from forebay.schemas.validations import BatchResult
from forebay.streams.faults import failure_of
from forebay.streams.running import (
    calling,
    checking,
    exporting,
    input_tables,
    loading,
    stages,
    writing,
)
from forebay.streams.running.work import Engine, OperationError, Work

_MESSAGE_CHARACTERS = 2000
_OPERATIONS: dict[type, Callable[[Work, Any], Awaitable[Outcome]]] = {
    ops.MakeInputs: input_tables.make_inputs,
    ops.Load: loading.load,
    ops.RunStage: stages.run_stage,
    ops.RunSql: writing.run_sql,
    ops.CreateTable: writing.create_table,
    ops.CopyTable: writing.copy_table,
    ops.DropTable: writing.drop_table,
    ops.Check: checking.check,
    ops.Export: exporting.export,
    ops.RollBack: calling.roll_back,
    ops.RunScenario: calling.run_scenario,
}


class Runner:
    def __init__(
        self, engine: Engine, ledger: Ledger, turn: asyncio.Lock, run: Execution, after_crash: bool
    ) -> None:
        self._engine = engine
        self._ledger = ledger
        self._turn = turn
        self._run = run
        self._after_crash = after_crash
        self._names: dict[str, Any] = {"dataset": run.dataset, "execution": run.id}
        self._work: Work | None = None
        self._stop = asyncio.Event()

    def stop(self) -> None:
        self._stop.set()

    async def run(self) -> None:
        if self._after_crash:
            await self._decide(commands.ResumeJob(**self._names))
        error = None
        if not self._run.stopping:
            error = await self._unless_stopped()
        async with self._ledger.connection() as connection:
            self._run = await self._ledger.current(connection, self._run)
        if self._run.stopping:
            await self._stop_children()
        error = error or await input_tables.drop_temporary(self._engine, self._ledger, self._run)
        await self._decide(commands.EndRun(**self._names, error=error))
        structlog.get_logger().info("job_ended", **self._names, kind="run", status=self._run.status)

    async def _unless_stopped(self) -> Failure | None:
        going, stopped = asyncio.create_task(self._go()), asyncio.create_task(self._stop.wait())
        try:
            await asyncio.wait([going, stopped], return_when="FIRST_COMPLETED")
        finally:
            going.cancel()
            stopped.cancel()
            await asyncio.wait([going, stopped])
        return None if going.cancelled() else going.result()

    async def _go(self) -> Failure | None:
        """Returns why it could not be planned."""
        if self._run.plan is None:
            try:
                await self._plan()
            except UnavailableError:
                raise
            except Exception as error:
                return failure_of(error, **self._names)
        assert self._run.plan is not None
        async with self._alone_if_need_be(self._run.plan):
            for at in range(len(self._run.plan.steps)):
                if self._run.plan.steps[at].status in ("pending", "running"):
                    await self._decide(commands.BeginOperation(**self._names, step=at))
                    if self._run.stopping:
                        break
                    await self._take(at)
        return None

    async def _plan(self) -> None:
        run, engine = self._run, self._engine
        assert run.job and run.job.order
        occasion = Occasion(
            run.id, run.request.process_id or run.id, run.request.sender, run.started_at
        )
        plan = await Planner(engine.catalog, engine.tokens, occasion).plan(
            run.dataset, run.job.order
        )
        offset = (await self._ledger.outset(run.dataset)).results_from
        await self._decide(commands.AdoptPlan(**self._names, plan=plan, results_from=offset))

    def _alone_if_need_be(self, plan: Plan) -> AbstractAsyncContextManager[None]:
        """Runs that share a persistent input table take turns, so each sees its own records."""
        return self._turn if any(not each.alias for each in plan.inputs) else nullcontext()

    async def _take(self, at: int) -> None:
        assert self._run.plan is not None
        step = self._run.plan.steps[at]
        rights = await self._engine.tokens.rights_of(step.author)
        work = self._work = Work(self._engine, self._ledger, self._run, at, rights, self._turn)
        failure, until = None, 0
        try:
            rights.require_token()
            outcome = await _OPERATIONS[type(step.operation)](work, step.operation)
        except UnavailableError:
            raise
        except Exception as error:
            failure = failure_of(error, **self._names)
            shown = error.outcome if isinstance(error, OperationError) else Outcome()
            outcome = replace(shown, error=Failure(failure.code, SEE_HISTORY))
        if failure or work.sample is not None:  # either may quote rows, which no event may
            result = BatchResult(
                **self._names,
                attempt=at + 1,
                batch=step.tries,
                rows=Rows(),
                bytes_read=0,
                error=work.without_secrets(failure.message)[:_MESSAGE_CHARACTERS]
                if failure
                else None,
                sample=work.sample,
            )
            until = await (await self._engine.resources.log.result(result)).offset() + 1
        await self._decide(
            commands.EndOperation(**self._names, step=at, outcome=outcome, results_until=until)
        )

    async def _stop_children(self) -> None:
        made = await self._engine.catalog.made_by(self._run.id)
        running = [e for e in made if e.status == "running" and e.request.jobs[-1] == self._run.id]
        asked = [self._work.child] if self._work and self._work.child else []
        for subject, child in {*asked, *((each.dataset, each.id) for each in running)}:
            command = commands.Terminate(dataset=subject, execution=child, id=new_id(), by=ITS_JOB)
            await self._engine.resources.log.command(command)
        for each in running:
            await self._engine.ended(each.id)

    async def _decide(self, command: commands.Command) -> None:
        self._run = (await self._ledger.decide(command)).execution or self._run
