"""Owns the datasets of one partition, and relays their events from the outbox to the log."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from forebay.projections.ledger import OUTGOING_AT_ONCE, Claim, Ledger, Outgoing
from forebay.schemas.commands import Command
from forebay.schemas.errors import UnavailableError
from forebay.schemas.execution import Execution
from forebay.schemas.settings import MIB
from forebay.streams.log.records import Record, decode_command, decoded
from forebay.streams.owning.chunks import LiveChunks
from forebay.streams.owning.dataset_owner import DatasetOwner
from forebay.streams.running.work import Engine
from forebay.streams.tasks import Tasks

_BEAT_SECONDS = 4


class PartitionOwner:
    def __init__(
        self, engine: Engine, number: int, claim: Claim, live: LiveChunks, tasks: Tasks
    ) -> None:
        self._engine = engine
        self._resources = engine.resources
        self._claim = claim
        self._live = live
        self._tasks = tasks
        self._datasets: dict[str, DatasetOwner] = {}
        # Only commands that were there before this owner can have been answered by another.
        self._inherited_below = 0
        self.next_command = claim.commands_offset
        self.ledger = Ledger(engine.resources.database, number, claim, self._answered_below)

    def start(self, running: Iterable[Execution], commands_end: int) -> None:
        self._inherited_below = commands_end
        self._tasks.spawn(self._relay())
        self._tasks.spawn(self._keep_house())
        died = self._claim.former_owner not in (None, self._resources.process_id)
        for execution in sorted(running, key=lambda e: e.uploaded_at or e.started_at):
            was_running = died and (execution.attempt > 0 or execution.job is not None)
            self._dataset(execution.dataset).follow(execution, after_crash=was_running)

    def receive(self, record: Record) -> None:
        if record.offset < self.next_command:
            return
        if record.offset > self.next_command:
            raise UnavailableError(f"The commands of partition {record.partition} came with a gap.")
        for command in decoded([record], decode_command):
            self._dataset(command.dataset).ask(record.offset, command)
        self.next_command = record.offset + 1

    async def decide(self, command: Command) -> None:
        """A command of the worker's own, which may start a run."""
        if execution := (await self.ledger.decide(command)).execution:
            self._dataset(command.dataset).follow(execution)

    def _dataset(self, name: str) -> DatasetOwner:
        if name not in self._datasets:
            self._datasets[name] = DatasetOwner(
                self._engine,
                self.ledger,
                self._live,
                self._tasks,
                may_be_answered=lambda offset: offset < self._inherited_below,
            )
        return self._datasets[name]

    def _answered_below(self) -> int:
        waiting = (owner.first_unanswered for owner in self._datasets.values())
        return min((offset for offset in waiting if offset is not None), default=self.next_command)

    async def _relay(self) -> None:
        """In order, and at least once: a crash between sending and recording sends them again."""
        log = self._resources.log
        while True:
            self.ledger.has_outgoing.clear()
            if outgoing := await self.ledger.outgoing():
                for batch in _whole_decisions(outgoing):
                    events = [(each.dataset, each.event) for each in batch]
                    await self.ledger.relayed(
                        batch, await log.events(self.ledger.partition, events)
                    )
            if len(outgoing) < OUTGOING_AT_ONCE:
                await self.ledger.has_outgoing.wait()

    async def _keep_house(self) -> None:
        while True:
            await self.ledger.beat()
            self._live.discard_unclaimed()
            self._datasets = {name: each for name, each in self._datasets.items() if not each.idle}
            await asyncio.sleep(_BEAT_SECONDS)


def _whole_decisions(outgoing: Sequence[Outgoing]) -> Iterator[list[Outgoing]]:
    """Batches that never part one transaction's events, or a replay could find half of them."""
    batch: list[Outgoing] = []
    for _, group in groupby(outgoing, lambda each: each.decision):
        decision = list(group)
        if batch and sum(len(each.event) for each in (*batch, *decision)) > MIB:
            yield batch
            batch = []
        batch += decision
    yield batch
