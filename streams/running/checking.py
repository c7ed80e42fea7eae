"""Checking the quality of rows. All of an operation's checks are counted, in one scan."""

from forebay.schemas.automation.operations import Check, Place
from forebay.schemas.automation.runs import Outcome
from forebay.schemas.automation.sql_text import Statement, identifier, names_in, one_query
from forebay.streams.running.work import OperationError, Work


async def check(work: Work, operation: Check) -> Outcome:
    rows = work.statement_of(operation)
    rules = [one_query(rule, work.parameters) for rule in operation.rules]
    counts = {
        f"Rows with no {name}": _plain(f"count(*) - count({identifier(name)})")
        for name in operation.required
    }
    if operation.unique:
        key = ", ".join(map(identifier, operation.unique))
        whole = f"FILTER (WHERE ROW({key}) IS NOT NULL)"
        repeats = f"count(*) {whole} - count(DISTINCT ROW({key})) {whole}"
        counts[f"Rows that repeat another's {', '.join(operation.unique)}"] = _plain(repeats)
    for text, rule in zip(operation.rules, rules, strict=True):
        counts[f"Rows that break `{' '.join(text.split())[:200]}`"] = _joined(
            "count(*) FILTER (WHERE NOT (", rule, "))"
        )
    listed = [part for each in counts.values() for part in (", ", each)]
    query = _joined("SELECT count(*)", *listed, " FROM (", rows, ") AS checked")

    place = Place(source=operation.source, space=operation.space)
    async with work.engine.sql_places, work.session(place, names_in([query])) as session:
        await session.execute("SET TRANSACTION READ ONLY")
        if work.order.operation:
            await work.result_of(session, rows)
        [(total, *found)] = await session.link.fetch(await session.bind(query))
    faults = [f"{what}: {count:,}." for what, count in zip(counts, found, strict=True) if count]
    if operation.min_rows is not None and total < int(operation.min_rows):
        faults.append(f"The row count is {total:,}, below {int(operation.min_rows):,}.")
    if operation.max_rows is not None and total > int(operation.max_rows):
        faults.append(f"The row count is {total:,}, above {int(operation.max_rows):,}.")
    if faults:
        raise OperationError("check_failed", " ".join(faults), Outcome(rows=total))
    return Outcome(rows=total)


def _plain(text: str) -> Statement:
    return Statement([text], [])


def _joined(*parts: str | Statement) -> Statement:
    joined = _plain("")
    for part in parts:
        (first, *rest), values = _plain(part) if isinstance(part, str) else part
        joined.pieces[-1] += first
        joined.pieces.extend(rest)
        joined.values.extend(values)
    return joined
