"""Running a stage: a data store's files, or an analysis's or a view's query."""

from contextlib import AsyncExitStack

from forebay.projections.sandbox import inputs
from forebay.projections.sandbox.results import Result
from forebay.schemas import admission
from forebay.schemas.automation import graph
from forebay.schemas.automation.operations import Place, RunStage, is_set
from forebay.schemas.automation.parameters import Parameters
from forebay.schemas.automation.recipes import AnalysisStage, DerivedStage, StoreStage
from forebay.schemas.automation.runs import Order, Outcome
from forebay.schemas.automation.sql_text import names_in, one_query
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Mode
from forebay.schemas.execution import Execution, Job
from forebay.schemas.names import quote
from forebay.streams.running import loading
from forebay.streams.running.calling import outcome_of_run
from forebay.streams.running.pulling import Pull
from forebay.streams.running.work import Work
from forebay.streams.validation.headers import match_headers


async def run_stage(work: Work, operation: RunStage) -> Outcome:
    name, rebuild = operation.stage, is_set(operation.rebuild)
    work.rights.require("execute", name)
    if name != work.run.dataset:  # its own owner runs it, so that its runs take turns
        order = Order(rebuild=rebuild, downstream=is_set(operation.downstream))
        return outcome_of_run(await work.start(name, Job(kind="run", order=order)))
    async with work.turn:
        for each in await work.catalog.open_results(name):
            if each.content:
                await work.engine.ended(each.id)
        stage = await work.catalog.find(name)
        assert stage is not None
        if not isinstance(recipe := stage.automation.recipe, StoreStage | DerivedStage):
            return Outcome(rows=0, note="It has no source to pull from.")
        work.rights = await work.engine.tokens.rights_of(stage.automation.author or "")
        work.rights.require("administer", name)
        if isinstance(recipe, StoreStage):
            return await Pull(work, stage, recipe, rebuild=rebuild).run()
        return await _Derivation(work, name, recipe, rebuild=rebuild).run()


class _Derivation:
    def __init__(self, work: Work, name: str, recipe: DerivedStage, *, rebuild: bool) -> None:
        self._work = work
        self._name = name
        self._recipe = recipe
        self._rebuild = rebuild
        self._mode: Mode = recipe.mode if isinstance(recipe, AnalysisStage) else "append"
        self._notes: list[str] = []
        self._upserted: set[str] = set()

    async def run(self) -> Outcome:
        work, name = self._work, self._name
        for read in self._recipe.reads:
            work.rights.require("read", read)
        if earlier := await work.catalog.first_with_key(name, work.key()):
            return loading.outcome_of([await work.engine.ended(earlier.id)])
        for each in await work.catalog.open_results(name):
            if each.status == "waiting" and each.request.basis:
                return loading.outcome_of(
                    [each], ["An earlier result must be approved or terminated."]
                )
        async with work.engine.sql_places:
            sent = await self._send()
        if sent is None:
            return Outcome(rows=0, note="Nothing is new.")
        load = await loading.settled(work, name, work.key(), sent)
        for table in self._upserted:
            await inputs.index_by_load(work.resources.database, table)
        return loading.outcome_of([load], self._notes)

    async def _send(self) -> str | None:
        work, recipe, database = self._work, self._recipe, self._work.resources.database
        statement = one_query(recipe.query, Parameters({}))
        async with AsyncExitStack() as stack:
            async with inputs.snapshot_of(database, self._name, recipe.reads) as snapshot:
                read = dict(snapshot.datasets)
                stage = read.pop(self._name)
                if work.order.heeding and graph.is_current(stage, read):
                    return None
                new = await self._new_loads(snapshot, stage, read)
                if new is not None and not any(new.values()):
                    return None
                chosen = {
                    name: await snapshot.rows_of(name, loads) for name, loads in (new or {}).items()
                }
                names = {*names_in([statement]), *recipe.reads}
                session = await stack.enter_async_context(
                    work.session(Place(), names, snapshot=snapshot.name)
                )
                for name, each in read.items():
                    await session.execute(f"LOCK TABLE {each.table} IN ACCESS SHARE MODE")
                    if name in chosen:
                        rows = f"SELECT * FROM {each.table} WHERE {chosen[name]}"
                        await session.execute(
                            f"CREATE OR REPLACE TEMP VIEW {quote(name)} AS {rows}"
                        )
            await session.execute("SET TRANSACTION READ ONLY")
            result = await Result.of(session, await session.bind(statement))
            await inputs.refuse_others(database, session, recipe.reads)
            basis = graph.basis_for(stage, read, adding=new is not None)
            if recipe.follows:
                admission.check_mode(stage, self._mode)
            if stage.definition is None or stage.derived:
                stage = await loading.define(work, stage, result)
            mode = "overwrite" if new is None else self._mode
            if new is None and self._mode == "upsert":
                result = _last_by_key(result, stage)
            request = loading.request_for(
                work,
                work.key(),
                filename=f"{self._name}.jsonl",
                mode=mode,
                force=new is not None,
                basis=basis,
            )
            return await loading.send_result(work, stage, request, result)

    async def _new_loads(
        self, snapshot: inputs.Snapshot, stage: Dataset, read: dict[str, Dataset]
    ) -> dict[str, list[Execution]] | None:
        """Of each input that it follows. None if it must take everything."""
        if self._rebuild or not self._recipe.follows:
            return None
        marks = stage.automation.basis.inputs if stage.automation.basis else {}
        new = {
            name: await snapshot.loads_after(name, marks[name].loads)
            for name in self._recipe.follows
            if name in marks
        }
        loads = [load for each in new.values() for load in each]
        if reason := graph.why_everything(stage, read, loads):
            self._notes.append(f"It took everything, as {reason}.")
            return None
        self._upserted = {load.table for load in loads if load.mode == "upsert"}
        return new


def _last_by_key(result: Result, stage: Dataset) -> Result:
    assert stage.definition is not None
    fields = stage.definition.schema.fields
    found = enumerate(match_headers(result.names, fields))
    key = [column for column, at in found if at is not None and fields[at].name in stage.key]
    return result.last_by(key) if key else result
