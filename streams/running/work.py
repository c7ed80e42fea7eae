"""What an operation works with: its rights, its databases, and the executions that it starts."""

import asyncio
import math
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from forebay.projections.catalog import Catalog
from forebay.projections.history import History
from forebay.projections.ledger import Ledger
from forebay.projections.sandbox.gateways import Gateway, SourceGateway
from forebay.projections.sandbox.logins import Logins
from forebay.projections.sandbox.results import Result
from forebay.projections.sandbox.session import Sample, Session, open_session
from forebay.projections.sandbox.tables import name_at
from forebay.schemas.access import Rights
from forebay.schemas.automation.operations import OnRows, Place
from forebay.schemas.automation.parameters import Parameters
from forebay.schemas.automation.planning import saved
from forebay.schemas.automation.recipes import NamedSource
from forebay.schemas.automation.runs import Outcome, Plan, Receipt, Step
from forebay.schemas.automation.sql_text import Statement, identifier, names_in, one_query
from forebay.schemas.commands import CommitOperation, StartJob
from forebay.schemas.errors import ForebayError, UsageError
from forebay.schemas.execution import Execution, Job, Request
from forebay.schemas.names import derived_id, new_id, qualify, quote
from forebay.streams.log.secrets import credentials_of
from forebay.streams.log.tokens import Tokens
from forebay.streams.owning.resources import Resources
from forebay.streams.running.folders import Folder
from forebay.streams.running.landing import Landing

# How many operations of one worker run SQL at once.
SQL_AT_ONCE = 6


class OperationError(ForebayError):
    """A failure that has something to show, such as the load to blame."""

    def __init__(self, code: str, message: str, outcome: Outcome) -> None:
        super().__init__(code, message)
        self.outcome = outcome


@dataclass(frozen=True)
class Engine:
    """What all of a worker's runs share."""

    resources: Resources
    history: History
    tokens: Tokens
    logins: Logins
    sql_places: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(SQL_AT_ONCE))

    @property
    def catalog(self) -> Catalog:
        return Catalog(self.resources.database, "ledger")

    async def ended(self, execution_id: str) -> Execution:
        """Once Kafka has its outcome. It may be waiting for approval."""
        look = partial(self.history.find_execution, execution_id)
        found = await self.history.wait(
            execution_id, look, lambda each: each is not None and each.status != "running", math.inf
        )
        assert found is not None
        return found


class Work:
    """One try of one step."""

    def __init__(
        self,
        engine: Engine,
        ledger: Ledger,
        run: Execution,
        at: int,
        rights: Rights,
        turn: asyncio.Lock,
    ) -> None:
        assert run.plan and run.job and run.job.order
        self.engine = engine
        self.resources = engine.resources
        self.catalog = engine.catalog
        self.run = run
        self.plan: Plan = run.plan
        self.order = run.job.order
        self.step: Step = run.plan.steps[at]
        self.rights = rights
        # Held by the run that is working on this run's own stage.
        self.turn = turn
        self.parameters = Parameters(run.plan.parameters)
        # The latest execution that it has asked for, which the ledger may not know yet.
        self.child: tuple[str, str] | None = None
        self.sample: Sample | None = None
        self._ledger = ledger
        self._at = at
        self._label = new_id()
        self._secrets: set[str] = set()

    def key(self, *parts: object) -> str:
        """The same in every try."""
        return derived_id(self.run.id, self._at, *parts)

    def request(self, **details: Any) -> Request:
        asked = self.run.request
        jobs = (*asked.jobs, self.run.id)
        return Request(sender=self.rights.name, process_id=asked.process_id, jobs=jobs, **details)

    async def start(self, subject: str, job: Job) -> Execution:
        """A job, to its end. Asking for it again after a crash starts no second one."""
        self.child = subject, (job_id := self.key())
        command = StartJob(dataset=subject, execution=job_id, job=job, request=self.request())
        await self.resources.log.command(command)
        return await self.engine.ended(job_id)

    async def source(self, name: str) -> tuple[NamedSource, dict[str, str]]:
        source, state = await saved(self.catalog, NamedSource, name)
        credentials = await credentials_of(
            self.resources.log.topics, self.resources.settings, state
        )
        self._secrets.update(credentials.values())
        return source, credentials

    async def folder(self, name: str) -> tuple[NamedSource, Folder]:
        source, credentials = await self.source(name)
        if source.is_database:
            raise UsageError("wrong_source", "The source is a database, not files.")
        folder = (Landing if source.landing else Folder)(self.resources.settings)
        await folder.open(source.landing or source.url or "", credentials)
        return source, folder

    def without_secrets(self, message: str) -> str:
        """A server or a library may quote what it was given."""
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            message = message.replace(secret, "…")
        return message

    async def announce(self, receipt: Receipt) -> None:
        """Return once Kafka has the receipt. Only then may its effect take place."""
        names = (self.run.dataset, self.run.id)
        command = CommitOperation(
            dataset=names[0], execution=names[1], step=self._at, receipt=receipt
        )
        dataset, run = await self._ledger.decide(command)
        if run is None or run.stopping:
            raise asyncio.CancelledError
        look = partial(Catalog(self.resources.database, "history").find, dataset.name)
        await self.engine.history.wait(
            self.run.id,
            look,
            lambda seen: bool(seen and seen.sequence >= dataset.sequence),
            math.inf,
        )

    @asynccontextmanager
    async def session(
        self,
        place: Place,
        names: Collection[str] = (),
        *,
        writing: bool = False,
        snapshot: str | None = None,
    ) -> AsyncIterator[Session]:
        """In it, the `names` of datasets and of temporary input tables lead to their tables."""
        settings, aliases = self.resources.settings, dict[str, str]()
        gateway: Gateway
        if place.source:
            source, credentials = await self.source(place.source)
            gateway = SourceGateway(source.url or "", credentials)
            path = [place.space, "public"] if place.space else []
        else:
            gateway = login = await self.engine.logins.of(self.rights.name)
            space = place.space or login.own_space
            rights = self.rights if names else None
            tables = await login.admit(rights, names, space if writing else None)
            # A stage sees only datasets, whatever its author's scenarios have left.
            path = [space] * (snapshot is None) + [settings.data_schema, "public"]
            aliases = {n: t for n, t in tables.items() if t != qualify(settings.data_schema, n)}
        for each in self.plan.inputs:
            if each.alias and each.alias in names and each.place.source == place.source:
                aliases[each.alias] = name_at(await self.located(each.place))
        for schema in path:
            identifier(schema)
        of_run = f"forebay job {self.run.id}"
        label = f"{of_run} {self._label}"
        async with open_session(gateway, settings.sql_seconds, label, path, snapshot) as session:
            if self.step.tries > 1 or self.run.stopping:
                await session.end_orphans(of_run)
            for alias, table in aliases.items():
                await session.execute(f"CREATE TEMP VIEW {quote(alias)} AS TABLE {table}")
            yield session

    async def located(self, place: Place) -> Place:
        """Where a table that is to be written really is."""
        if temporary := self._temporary(place):
            place = temporary
        if place.source or place.space:
            return place
        return Place(
            space=(await self.engine.logins.of(self.rights.name)).own_space, table=place.table
        )

    def statement_of(self, rows: OnRows | Place) -> Statement:
        """The query for an operation's rows."""
        if isinstance(rows, OnRows) and rows.sql:
            return one_query(rows.sql, self.parameters)
        place = Place(source=rows.source, space=rows.space, table=rows.table)
        return Statement(
            [f"TABLE {name_at(Place(table=rows.table) if self._temporary(place) else place)}"], []
        )

    @asynccontextmanager
    async def reading(self, rows: OnRows | Place) -> AsyncIterator[Result]:
        statement = self.statement_of(rows)
        async with self.session(
            Place(source=rows.source, space=rows.space), names_in([statement])
        ) as session:
            await session.execute("SET TRANSACTION READ ONLY")
            yield await self.result_of(session, statement)

    async def result_of(self, session: Session, statement: Statement) -> Result:
        result = await Result.of(session, await session.bind(statement))
        if self.order.operation:
            self.sample = await result.sample()
        return result

    def _temporary(self, place: Place) -> Place | None:
        for each in self.plan.inputs:
            is_named = each.alias and (each.alias, each.place.source) == (place.table, place.source)
            if is_named and place.space in (None, each.place.space):
                return each.place
        return None
