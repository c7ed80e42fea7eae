"""Rows into a dataset. They go as an upload, like any file."""

import math
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from forebay.projections.sandbox.results import Result
from forebay.projections.states import new_dataset
from forebay.schemas import admission
from forebay.schemas.access import check_upload
from forebay.schemas.automation.operations import Load, is_set
from forebay.schemas.automation.runs import Outcome
from forebay.schemas.commands import Define
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition, Mode, Thresholds
from forebay.schemas.errors import RefusedError
from forebay.schemas.execution import Execution, Request
from forebay.schemas.names import new_id
from forebay.schemas.options import ReadOptions
from forebay.schemas.table_schema import Schema, values_of
from forebay.streams.log.uploading import Uploader
from forebay.streams.running.work import OperationError, Work
from forebay.streams.validation.headers import columns_differ, match_headers

_LISTED = 100
_JSON_LINES = ReadOptions(format="jsonl", encoding="utf-8")


async def load(work: Work, operation: Load) -> Outcome:
    name, key = operation.dataset, work.key()
    if not (earlier := await work.catalog.first_with_key(name, key)):
        dataset = await work.catalog.find(name) or new_dataset(
            name, work.resources.settings.data_schema
        )
        asked = msgspec.convert(operation.mode, Mode | None)
        mode = admission.mode_of(dataset, work.request(mode=asked))
        request = request_for(work, key, mode=mode, force=is_set(operation.force))
        work.rights.require("upload", name)
        for caller in work.rights.callers:
            check_upload(caller, work.resources.settings, dataset, request)
        admission.check_mode(dataset, mode)
        async with work.engine.sql_places, work.reading(operation) as result:
            if dataset.definition is None:
                dataset = await define(work, dataset, result)
            sent = await send_result(work, dataset, request, result)
    return outcome_of([await settled(work, name, key, earlier.id if earlier else sent)])


def request_for(work: Work, key: str, **details: Any) -> Request:
    """With the key, a try that is repeated after a crash loads nothing twice."""
    return work.request(idempotency_key=key, label=f"{datetime.now(UTC):%Y%m%d%H%M%S}", **details)


async def define(work: Work, dataset: Dataset, result: Result) -> Dataset:
    """By the result's own types, which inference could only guess at."""
    definition = Definition(schema=Schema(fields=result.fields))
    if definition == dataset.definition:
        return dataset
    command = Define(dataset=dataset.name, id=new_id(), definition=definition, derived=True)
    await work.resources.log.command(command)
    history = work.engine.history
    [error] = await history.wait(command.id, partial(history.answers, command.id), bool, math.inf)
    if error:
        advice = f" To start afresh, run `forebay drop {dataset.name}`." * (
            error.code == "definition_locked"
        )
        raise RefusedError(error.code, f"The result's columns do not fit. {error.message}{advice}")
    return await work.catalog.find(dataset.name) or dataset


async def send_result(work: Work, dataset: Dataset, request: Request, result: Result) -> str:
    if dataset.derived:  # nobody has set a rule, so a reject is a value that a dataset cannot hold
        request = replace(request, thresholds=Thresholds(max_rejects=0))
    pieces = _upload_of(result, dataset, request.mode)
    return await send(work, dataset.name, replace(request, read=_JSON_LINES), pieces)


def _upload_of(result: Result, dataset: Dataset, mode: Mode | None) -> AsyncGenerator[bytes]:
    definition = dataset.definition
    assert definition is not None
    fields = definition.schema.fields
    found = match_headers(result.names, fields)
    # In JSON, a column that is left out would pass for nulls.
    absent = [field.name for at, field in enumerate(fields) if at not in found]
    missing = [name for name in absent if name not in admission.defaulted_of(dataset, mode)]
    if missing and definition.column_policy.missing == "fail":
        unknown = [name for name, at in zip(result.names, found, strict=True) if at is None]
        raise columns_differ(unknown, missing, nothing_matched=False)
    marks = {}
    for name, at in zip(result.names, found, strict=True):
        own = None if at is None else fields[at].missing_values
        listed = values_of((definition.schema.missing_values if own is None else own) or [""])
        if "" not in listed:
            marks[name] = listed[0]
    return result.as_upload(marks)


async def send(work: Work, dataset: str, request: Request, pieces: AsyncGenerator[bytes]) -> str:
    resources = work.resources
    uploader = Uploader(resources.log, resources.settings, dataset, request)
    work.child = dataset, uploader.id
    async with aclosing(pieces):
        await uploader.upload(pieces, patient=True)
    return uploader.id


async def settled(work: Work, dataset: str, key: str, sent: str) -> Execution:
    """The load that counts, once it has ended. It is an earlier try's, if that got through."""
    ended = await work.engine.ended(sent)
    if ended.status == "loaded":
        return ended
    first = await work.catalog.first_with_key(dataset, key)
    return await work.engine.ended(first.id) if first and first.id != sent else ended


def outcome_of(loads: Sequence[Execution], notes: Sequence[str] = ()) -> Outcome:
    """It raises unless all of them have taken effect."""
    loaded = [each for each in loads if each.load_number]
    troubled = [each for each in loads if each.error or each.status == "waiting"]
    repeats = sum(each.status == "duplicate" for each in loads)
    rejected = sum(each.rows.rejected for each in loaded)
    said = [
        *notes,
        *[f"Rejected rows: {rejected:,}."] * bool(rejected),
        *[f"Already loaded, and so not again: {repeats:,} of {len(loads):,}."] * bool(repeats),
    ]
    outcome = Outcome(
        rows=sum(each.rows.good for each in loaded),
        executions=tuple(dict.fromkeys(each.id for each in (*troubled, *loads)))[:_LISTED],
        note=" ".join(said) or None,
    )
    if not troubled:
        return outcome
    first, more = troubled[0], f" {len(troubled) - 1:,} more did not load." * (len(troubled) > 1)
    if first.error:
        message = f"The load {first.title} {first.status}: {first.error.message}"
        if first.rows.rejected:
            message += f" `forebay rejects {first.id}` shows them."
        raise OperationError(first.error.code, message + more, outcome)
    reasons = " ".join(hold.message for hold in first.holds)
    raise OperationError(
        "waiting_for_approval",
        f"The load {first.title} waits for approval. {reasons}{more}",
        outcome,
    )
