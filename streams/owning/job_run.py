"""Runs a job: each is one transaction, in its turn among the dataset's loads."""

from contextlib import nullcontext
from typing import Any

import structlog

from forebay.projections.ledger import Ledger, NotToCommitError
from forebay.projections.staging import Stage
from forebay.schemas import commands, undoing
from forebay.schemas.errors import UnavailableError
from forebay.schemas.execution import Execution, Rows
from forebay.streams.faults import failure_of
from forebay.streams.owning.jobs import JobWork
from forebay.streams.owning.resources import Resources
from forebay.streams.owning.turns import Turns
from forebay.streams.refolding.refold import OutsideChangesError
from forebay.streams.refolding.stored_loads import StoredLoads


class JobRun:
    def __init__(
        self,
        resources: Resources,
        ledger: Ledger,
        turns: Turns,
        execution: Execution,
        after_crash: bool,
    ) -> None:
        assert execution.job is not None
        self._resources = resources
        self._ledger = ledger
        self._turns = turns
        self._execution = execution
        self._job = execution.job
        self._after_crash = after_crash
        self._names: dict[str, Any] = {"dataset": execution.dataset, "execution": execution.id}
        self._needs_turn = self._job.scope != "log"
        if self._needs_turn:
            turns.join(self)

    async def run(self) -> None:
        resources, ledger = self._resources, self._ledger
        if self._needs_turn:
            await self._turns.wait(self)
        async with resources.suspects if self._after_crash else nullcontext(), resources.complete:
            if self._after_crash:
                resumed = (await ledger.decide(commands.ResumeJob(**self._names))).execution
                if resumed is None or resumed.status != "running":
                    return
            try:
                await self._carry_out()
            except NotToCommitError as preview:
                await ledger.decide(preview.outcome)
            except UnavailableError:
                raise
            except Exception as error:
                rows = error.rows if isinstance(error, OutsideChangesError) else Rows()
                failure = failure_of(error, **self._names)
                await ledger.decide(commands.FailJob(**self._names, error=failure, rows=rows))
        structlog.get_logger().info("job_ended", **self._names, kind=self._job.kind)

    async def _carry_out(self) -> None:
        ledger, execution = self._ledger, self._execution
        dataset = await ledger.dataset(execution.dataset)
        if self._job.kind in ("rebuild", "verify", "adopt"):
            (await ledger.outset(dataset.name)).check_table()
        undoing.check_job(dataset, self._job)
        async with (
            ledger.transaction() as connection,
            StoredLoads(self._resources.means, Stage(connection), dataset) as loads,
        ):
            work = JobWork(
                self._resources, ledger, connection, loads, dataset, execution, self._job
            )
            outcome = await work.do()
            if execution.request.dry_run:
                raise NotToCommitError(outcome)
            await work.record()
            ended = (await ledger.decide_within(connection, outcome)).execution
            if ended is None or ended.status == "terminated":
                raise NotToCommitError(outcome)
