"""A scenario's input tables: checked against their models, made, and dropped again."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from itertools import islice

import msgspec
from msgspec import Raw, Struct

from forebay.projections import copy_format
from forebay.projections.ledger import Ledger, parts_of
from forebay.projections.sandbox import tables
from forebay.schemas.access import Rights
from forebay.schemas.automation.operations import MakeInputs
from forebay.schemas.automation.runs import Outcome, PlannedInput
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import Failure, FileError, ForebayError
from forebay.schemas.execution import Execution, Request
from forebay.schemas.options import ReadOptions
from forebay.schemas.settings import Settings
from forebay.schemas.table_schema import Field, Schema
from forebay.streams.log.chunking import Parts, read_back
from forebay.streams.running.work import Engine, Work
from forebay.streams.validation.validator import Validator

_SHOWN = 3
_DROP_PAUSES = (1, 5, 15)


class _Passed(Struct):
    name: str
    data: list[Raw]


async def make_inputs(work: Work, _: MakeInputs) -> Outcome:
    passed, settings, total = await _records(work), work.resources.settings, 0
    judged = {
        each.name: await asyncio.to_thread(_judge, each, passed[each.name], settings)
        for each in work.plan.inputs
        if each.name in passed
    }
    for each in work.plan.inputs:
        place, (fields, rows) = (
            await work.located(each.place),
            judged.get(each.name, (each.model.columns, [])),
        )
        async with work.engine.sql_places, work.session(place, writing=True) as session:
            if each.name in passed or not await tables.exists(session, place):
                await tables.make_input(session, place, fields)
                total += await tables.fill(
                    session, place, [f.name for f in fields], _framed(rows), "binary"
                )
                await session.execute(f"ANALYZE {tables.name_at(place)}")
                await session.commit()
    return Outcome(rows=total)


async def drop_temporary(engine: Engine, ledger: Ledger, run: Execution) -> Failure | None:
    """Whatever has become of the run, or of its author. Returns why one is left."""
    if not (run.plan and run.plan.inputs and run.plan.steps[0].tries):
        return None
    work = Work(engine, ledger, run, 0, Rights(run.plan.steps[0].author, ()), asyncio.Lock())
    left = None
    for each in (each for each in run.plan.inputs if each.alias):
        place = await work.located(each.place)
        # If making the tables failed, there may be none, and no way to reach their source.
        was_made = run.plan.steps[0].status != "failed"
        for pause in (*_DROP_PAUSES * was_made, None):
            try:
                async with engine.sql_places, work.session(place) as session:
                    await session.execute(f"DROP TABLE IF EXISTS {tables.name_at(place)} CASCADE")
                    await session.commit()
                break
            except ForebayError as error:
                if pause:
                    await asyncio.sleep(pause)
                elif was_made:
                    table = tables.name_at(place)
                    left = Failure("table_left", f"{table} could not be dropped ({error.code}).")
    return left


async def _records(work: Work) -> dict[str, list[Raw]]:
    if not ((upload := work.run.upload) and upload.content):
        return {}
    topics = work.resources.log.topics
    parts = Parts(upload, partial(parts_of, work.resources.database))
    stored = read_back(topics, work.run.dataset, upload, parts, upload.content.chunks)
    pieces = [piece async for piece in stored]
    return {
        each.name: each.data for each in msgspec.json.decode(b"".join(pieces), type=list[_Passed])
    }


def _judge(
    table: PlannedInput, records: list[Raw], settings: Settings
) -> tuple[tuple[Field, ...], list[bytes]]:
    """As a file of a dataset with the model's columns would be. Returns the rows for COPY."""
    definition = Definition(schema=Schema(fields=table.model.columns))
    dataset = Dataset(name=table.name, table="", definition=definition, declared=True)
    request = Request(sender="", read=ReadOptions(format="jsonl", encoding="utf-8"))
    validator, content = Validator(dataset, request, settings), b"\n".join(records)
    try:
        batches = list(validator.judge_file(iter([content])))
        if validator.stale:
            validator.begin_pass()
            batches = list(validator.judge_file(iter([content])))
    except FileError as error:
        reason = error.message.partition(" Correct the")[0]  # advice for a dataset
        raise FileError(
            "invalid_input", f"The records for {table.name} do not fit its model. {reason}"
        ) from None
    if rejected := sum(batch.rows.rejected for batch in batches):
        first = islice((reject for batch in batches for reject in batch.rejects), _SHOWN)
        faults = " ".join(
            f"Record {r.line:,}, {e.field or 'row'}: {e.message}." for r in first for e in r.errors
        )
        raise FileError(
            "invalid_input",
            f"{rejected:,} of the records for {table.name} do not fit its model. {faults}",
        )
    encoded = (copy_format.encode_rows(b.fields, b.columns, None, b.lines) for b in batches)
    return batches[-1].fields, [rows.tobytes() for rows in encoded]


async def _framed(rows: list[bytes]) -> AsyncIterator[bytes]:
    for piece in (copy_format.HEADER, *filter(None, rows), copy_format.TRAILER):
        yield piece
