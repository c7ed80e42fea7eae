"""Reading the history, and waiting for news in it."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TypeVar

import asyncpg
import msgspec
from msgspec.structs import replace

from forebay.projections.database import Database
from forebay.projections.projector import channel
from forebay.projections.sql import statements
from forebay.projections.states import executions_in
from forebay.schemas.access import OVERSEERS, Caller, Role
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import ERASED, SEE_HISTORY, Failure, NotFoundError, UnavailableError
from forebay.schemas.execution import Execution, Results
from forebay.schemas.facts import Fact, decode_fact
from forebay.schemas.filters import HistoryFilter, as_instant
from forebay.schemas.pages import Page
from forebay.schemas.status import Activity
from forebay.schemas.validations import BatchResult, Cause, Reject, RejectFilter, decode_result

T = TypeVar("T")

_SQL = statements("history")
_POLL_SECONDS = 1  # in case a notification is missed
# The other kinds of job leave their mark on the executions that they concern.
_LISTED_KINDS = ("load", "adopt", "drop", "rebuild")
_UPLOAD: tuple[Role, ...] = ("upload",)
_ALL = RejectFilter()


class History:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiters: dict[str, set[asyncio.Event]] = {}
        self._is_ending = False

    async def find_dataset(self, name: str) -> Dataset | None:
        rows = await self._database.fetch(_SQL["dataset"], name)
        return _dataset(rows[0]) if rows else None

    async def datasets(
        self, patterns: Iterable[str], after: str | None, limit: int, containing: str | None = None
    ) -> Page[Dataset]:
        named = list(map(like, patterns))
        rows = await self._database.fetch(
            _SQL["datasets"], after or "", limit + 1, named, containing or ""
        )
        return _page(rows, limit, _dataset)

    async def find_execution(self, execution_id: str) -> Execution | None:
        if not execution_id.isalnum():
            return None
        rows = await self._database.fetch(_SQL["execution"], execution_id)
        return _execution(rows[0]) if rows else None

    async def execution(self, execution_id: str) -> Execution:
        if execution := await self.find_execution(execution_id):
            return execution
        raise NotFoundError("execution_not_found", "There is no execution with that id.")

    async def executions(
        self,
        caller: Caller,
        dataset: str | None,
        chosen: HistoryFilter,
        after: tuple[datetime, str] | None,
        limit: int,
        *,
        unresolved: bool = False,
        outermost: bool = False,
        statuses: Sequence[str] | None = None,
    ) -> Page[Execution]:
        """Those that the caller sees, of one dataset or of all, newest first."""
        seen = list(map(like, caller.patterns(OVERSEERS)))
        own = list(map(like, caller.patterns(_UPLOAD)))
        recipes = list(map(like, caller.recipe_patterns(OVERSEERS)))
        listed = (*_LISTED_KINDS, *["run"] * bool(chosen.process_id))
        tests: dict[str, Sequence[object]] = {
            _SQL["is_seen"]: (seen, own, caller.name, recipes),
            "dataset = {}": [dataset],
            "kind = ANY ({})": [[chosen.kind] if chosen.kind else listed],
            "status = {}": [chosen.status],
            "status = ANY ({})": [statuses],
            "started_at >= {}": [as_instant(chosen.since) if chosen.since else None],
            "started_at < {}": [as_instant(chosen.until) if chosen.until else None],
            "filename ILIKE {}": [chosen.filename and like(chosen.filename)],
            "sender = {}": [chosen.sender],
            "process_id = {}": [chosen.process_id],
            "source = {}": [chosen.source],
            "hidden = {}": [chosen.hidden],
            "(started_at, id) < ({}, {})": after or [None],
        }
        conditions, arguments = [_SQL["is_unresolved"]] * unresolved, list[object]([limit + 1])
        conditions += ["job IS NULL"] * outermost
        for test, values in tests.items():
            if None not in values:
                conditions.append(test.format(*(f"${len(arguments) + n + 1}" for n in range(4))))
                arguments += values
        query = _SQL["executions"].format(" AND ".join(conditions))
        return _page(await self._database.fetch(query, *arguments), limit, _execution)

    async def rejects(
        self, execution: Execution, after: int | None, limit: int, chosen: RejectFilter = _ALL
    ) -> Page[Reject]:
        """In file order."""
        start = (execution.id, execution.attempt, -1 if after is None else after)
        cause = (chosen.kind, chosen.field, chosen.code)
        query, more = (
            ("rejects_by_cause", cause) if any(c is not None for c in cause) else ("rejects", ())
        )
        rows = await self._database.fetch(_SQL[query], *start, limit + 1, chosen.member, *more)
        return _page(rows, limit, _reject)

    async def all_rejects(
        self, execution: Execution, chosen: RejectFilter = _ALL
    ) -> AsyncIterator[list[Reject]]:
        after = None
        while (page := await self.rejects(execution, after, 2000, chosen)).items:
            yield page.items
            after = page.items[-1].offset

    async def causes(self, execution: Execution) -> list[Cause]:
        causes = []
        for row in await self._database.fetch(_SQL["causes"], execution.id, execution.attempt):
            first, cause = _reject(row), (row["field"], row["code"])
            example = next(e.message for e in first.errors if (e.field, e.code) == cause)
            causes.append(Cause(row["kind"], *cause, row["count"], first.line, example))
        return causes

    async def has_truncated_rejects(self, execution: Execution) -> bool:
        [(found,)] = await self._database.fetch(
            _SQL["any_truncated"], execution.id, execution.attempt
        )
        return bool(found)

    async def closing_result(self, execution: Execution) -> BatchResult | None:
        [row] = await self._database.fetch(_SQL["execution"], execution.id)
        return decode_result(row["result"]) if row["result"] else None

    async def definitions(self, name: str, below: int | None, limit: int) -> Page[Fact]:
        rows = await self._database.fetch(_SQL["definitions"], name, below, limit + 1)
        return _page(rows, limit, lambda row: decode_fact(row["event"]))

    async def latest_loads(self, caller: Caller, datasets: Sequence[str]) -> list[Execution]:
        seen = list(map(like, caller.patterns(OVERSEERS)))
        return executions_in(
            await self._database.fetch(_SQL["latest_loads"], datasets, seen, caller.name)
        )

    async def activity(
        self, caller: Caller, dataset: str | None, start: datetime, step: timedelta
    ) -> list[Activity]:
        seen, own = (list(map(like, caller.patterns(roles))) for roles in (OVERSEERS, _UPLOAD))
        rows = await self._database.fetch(
            _SQL["activity"], start, step, dataset, seen, own, caller.name
        )
        return [Activity(*row) for row in rows]

    async def latest_runs(self, subjects: Sequence[str]) -> list[Execution]:
        return executions_in(await self._database.fetch(_SQL["latest_runs"], subjects))

    async def step_results(self, runs: Iterable[str]) -> dict[tuple[str, int], BatchResult]:
        """What may quote data, for each run and step that has any."""
        rows = await self._database.fetch(_SQL["step_results"], list(runs))
        results = (decode_result(result) for (result,) in rows)
        return {(each.execution, each.attempt - 1): each for each in results}

    async def facts(self, execution: Execution) -> list[Fact]:
        return [
            decode_fact(event)
            for (event,) in await self._database.fetch(_SQL["facts"], execution.id)
        ]

    async def answers(self, command_id: str) -> list[Failure | None]:
        """Empty until the command is answered; then its error, if it had one."""
        rows = await self._database.fetch(_SQL["answer"], command_id)
        return [msgspec.json.decode(error, type=Failure) if error else None for (error,) in rows]

    async def open_uploads(self, sender: str) -> int:
        [(count,)] = await self._database.fetch(_SQL["open_uploads"], sender)
        return int(count)

    def stop_waiting(self) -> None:
        """The process is about to end, so waiters had better answer with what they have."""
        self._is_ending = True
        for waiters in self._waiters.values():
            for news in waiters:
                news.set()

    async def wait(
        self, key: str, look: Callable[[], Awaitable[T]], done: Callable[[T], bool], seconds: float
    ) -> T:
        """Look whenever there is news of an execution or command, until done or out of time."""
        news = asyncio.Event()
        self._waiters.setdefault(key, set()).add(news)
        now = asyncio.get_running_loop().time
        deadline = now() + seconds
        try:
            while not done(seen := await look()) and now() < deadline and not self._is_ending:
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), min(_POLL_SECONDS, deadline - now()))
                news.clear()
            return seen
        finally:
            self._waiters[key].discard(news)
            if not self._waiters[key]:
                del self._waiters[key]

    async def listen(self) -> None:
        """Wake the waiters, for as long as this task runs."""
        while True:
            with suppress(UnavailableError):
                await self._listen_until_cut_off()
            await asyncio.sleep(_POLL_SECONDS)

    async def _listen_until_cut_off(self) -> None:
        def wake(connection: object, pid: int, channel: str, key: object) -> None:
            for news in self._waiters.get(str(key), ()):
                news.set()

        async with self._database.connection() as connection:
            await connection.add_listener(channel(self._database), wake)
            await asyncio.Future()


def like(glob: str) -> str:
    return re.sub(r"([\\%_])", r"\\\1", glob).replace("*", "%").replace("?", "_")


def _page(rows: Sequence[asyncpg.Record], limit: int, decode: Callable[..., T]) -> Page[T]:
    """`rows` has one more than the page if there is another; their first column is the cursor."""
    more = len(rows) > limit
    return Page([decode(row) for row in rows[:limit]], str(rows[limit - 1][0]) if more else None)


def _dataset(row: asyncpg.Record) -> Dataset:
    return msgspec.json.decode(row["state"], type=Dataset)


def _execution(row: asyncpg.Record) -> Execution:
    """The fold of its events, with what only the validations topic may hold."""
    execution = msgspec.json.decode(row["state"], type=Execution)
    if row["result"] is not None and execution.status != "duplicate":
        result, error = decode_result(row["result"]), execution.error
        counted = execution.status in ("running", "terminated")
        execution = replace(
            execution,
            rows=result.rows if counted else execution.rows,
            bytes_read=result.bytes_read,
            warnings=result.warnings,
            error=replace(error, message=result.error) if error and result.error else error,
        )
    elif execution.erasure and execution.error and execution.error.message == SEE_HISTORY:
        erased = replace(execution.error, message=ERASED)
        execution = replace(execution, error=erased)
    rows = execution.rows
    total = rows.read if execution.reading and execution.status != "running" else None
    return replace(
        execution, results=Results(total, rows.read, rows.read - rows.rejected, rows.rejected)
    )


def _reject(row: asyncpg.Record) -> Reject:
    return msgspec.json.decode(row["reject"], type=Reject)
