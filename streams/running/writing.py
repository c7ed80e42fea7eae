"""Operations that write to users' own tables. Each is one transaction, which takes effect once."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import aclosing

from forebay.projections.sandbox import tables
from forebay.projections.sandbox.session import Session
from forebay.schemas.automation.operations import (
    CopyTable,
    CreateTable,
    DropTable,
    Place,
    RunSql,
    is_set,
)
from forebay.schemas.automation.runs import Outcome
from forebay.schemas.automation.sql_text import names_in, statements
from forebay.schemas.errors import ForebayError
from forebay.streams.running.work import Work


async def run_sql(work: Work, operation: RunSql) -> Outcome:
    script = statements(operation.sql, work.parameters)

    async def run(session: Session) -> int | None:
        for statement in script[:-1]:
            await session.execute(await session.bind(statement))
        last = await session.bind(script[-1])
        if not work.order.operation:
            return await session.execute(last)
        rows, work.sample = await session.sample(last)
        return rows

    return await _once(
        work, Place(source=operation.source, space=operation.space), run, names_in(script)
    )


async def create_table(work: Work, operation: CreateTable) -> Outcome:
    place = await work.located(
        Place(source=operation.source, space=operation.space, table=operation.table)
    )

    async def create(session: Session) -> None:
        assert work.step.model is not None
        if not (is_set(operation.if_missing) and await tables.exists(session, place)):
            await tables.create(session, place, f"({tables.declared(work.step.model.columns)})")

    return await _once(work, place, create)


async def drop_table(work: Work, operation: DropTable) -> Outcome:
    place = await work.located(
        Place(source=operation.source, space=operation.space, table=operation.table)
    )

    async def drop(session: Session) -> None:
        await session.execute(
            f"DROP TABLE {'IF EXISTS' * is_set(operation.if_exists)} {tables.name_at(place)}"
        )

    return await _once(work, place, drop)


async def copy_table(work: Work, operation: CopyTable) -> Outcome:
    target, mode = await work.located(operation.target), operation.target.mode or "create"
    table = tables.name_at(target)

    async def make_room(session: Session, definition: str) -> None:
        if mode == "create" or not await tables.exists(session, target):
            await tables.create(session, target, definition)
        elif mode == "overwrite":
            await session.execute(f"DELETE FROM {table}")

    async def between_servers(session: Session) -> int:
        async with work.reading(operation) as result, aclosing(result.copied()) as rows:
            await make_room(session, f"({result.declared})")
            return await tables.fill(session, target, result.names, rows, "text")

    if operation.source != target.source:
        return await _once(work, target, between_servers)
    statement = work.statement_of(operation)

    async def within_one(session: Session) -> int | None:
        result = await work.result_of(session, statement)
        if mode == "overwrite" and await tables.exists(session, target):
            # The query may read the very table, so its rows are taken first.
            await session.execute(f"CREATE TEMP TABLE forebay_copy AS {result.query}")
            result = await result.of(session, "TABLE pg_temp.forebay_copy")
        await make_room(session, f"AS {result.query} WITH NO DATA")
        return await session.execute(result.insert_into(table))

    if target.space and not target.source:
        await (await work.engine.logins.of(work.rights.name)).admit(None, (), target.space)
    origin = Place(source=operation.source, space=operation.space)
    return await _once(work, origin, within_one, names_in([statement]), in_space=False)


async def _once(
    work: Work,
    place: Place,
    change: Callable[[Session], Awaitable[int | None]],
    names: Collection[str] = (),
    *,
    in_space: bool = True,
) -> Outcome:
    """The log has the transaction's number before it commits, so a later try can ask after it."""
    async with work.engine.sql_places:
        if receipt := work.step.receipt:
            async with work.session(Place(source=place.source)) as session:
                has_committed = await session.has_committed(receipt)
            if has_committed:
                return Outcome(
                    rows=receipt.rows, note="It had committed before its worker stopped."
                )
            if has_committed is None:
                raise ForebayError(
                    "outcome_unknown",
                    "Its worker stopped while it was committing, and the database can no longer "
                    "tell whether it did. It was not run again: look at its tables first.",
                )
        async with work.session(place, names, writing=in_space) as session:
            rows = await change(session)
            await work.announce(await session.receipt(rows))
            await session.commit()
    note = (
        "It ran again, as its first transaction was rolled back." if work.step.tries > 1 else None
    )
    return Outcome(rows=rows, note=note)
