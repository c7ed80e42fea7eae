"""Brings a table from the fold of one order of loads to that of another, in one transaction.

Where loads cannot have touched each other's rows, it deletes and writes in place. Otherwise it
folds the new order into a temporary table, and writes the difference.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from forebay.projections import tables
from forebay.projections.database import refusals
from forebay.projections.footprints import Footprints, written_by
from forebay.projections.merging import unaccounted
from forebay.projections.mirroring import Mirror
from forebay.projections.references import References
from forebay.projections.refused_rows import ROW_ERRORS, RowsRefusedError
from forebay.projections.writing import Write
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import LoadError, RefusedError
from forebay.schemas.execution import Execution, Rows
from forebay.schemas.names import LOAD_COLUMN
from forebay.schemas.undoing import (
    Shift,
    check_own_rows,
    in_effect,
    outside_changes,
    shift,
    upserts,
)
from forebay.streams.refolding.stored_loads import StoredLoads

_UPSERTS_IN_PLACE = 10


class Refold:
    def __init__(
        self,
        loads: StoredLoads,
        dataset: Dataset,
        definition: Definition | None = None,
        *,
        force: bool = False,
    ) -> None:
        """`definition` is for a new file that changes it. `force` discards outside changes."""
        assert dataset.definition is not None
        self._loads = loads
        self._force = force
        self._is_replay = False
        self._connection = loads.stage.connection
        self._dataset = dataset
        self._definition = definition or dataset.definition
        self._footprints = Footprints(self._connection, dataset)
        self._references = References(self._connection, dataset.table, ())
        self._shift = Shift((), (), (), ())
        self._mirror: Mirror | None = None
        self._new: Execution | None = None
        # What is still to be folded after the new file.
        self._rest: Sequence[Execution] = ()
        self._written = Rows()

    async def take_out(self, removed: Sequence[Execution]) -> Rows:
        """Returns how the table has changed."""
        await self._begin(*await self._orders(removed, []))
        return await self.finish()

    async def put_back(self, load: Execution) -> Rows:
        """At its old place, which must be free."""
        await self._begin(*await self._orders([], [load]))
        return await self.finish()

    async def move(self, before: Sequence[Execution], after: Sequence[Execution]) -> Rows:
        """Between two whole orders, for a table that has no rules between rows but its key."""
        self._is_replay = self._force = True
        await self._begin(before, after, None)
        return await self.finish()

    async def make_room(self, new: Execution, replaced: Execution | None) -> Write:
        """For a file with a place among the loads. Call `finish` once it is written."""
        self._new = new
        await self._begin(*await self._orders([replaced] if replaced else [], [new]))
        target = self._mirror.draft if self._mirror else self._dataset
        definition = target.definition if self._mirror else self._definition
        assert definition is not None
        mode, undoable_as = new.mode_in_fold, None if self._mirror else new.id
        return Write(self._loads.stage, self._loads.settings, target, definition, mode, undoable_as)

    @property
    def is_drafted(self) -> bool:
        """Whether the new file goes to the temporary table, for which it must be staged."""
        return self._mirror is not None

    async def displaced(self) -> int:
        """How many of the table's rows give way to the new file."""
        if self._mirror is None:
            return self._written.deleted + self._written.updated
        query = (
            f"SELECT count(*) FROM {self._dataset.table} AS t WHERE {written_by(self._shift.gone)}"
        )
        return int(await self._connection.fetchval(query))

    async def finish(self, max_refused: int = 0) -> Rows:
        if (mirror := self._mirror) is None:
            return self._written
        gone, come, later, _ = self._shift
        with _explained():
            await tables.fit_table(
                self._connection, self._dataset, self._definition, self._loads.settings
            )
            if not (gone or come):  # a later overwrite hides the new file
                return Rows()
            if self._new:
                await mirror.touch_staged()
            await self._fold(mirror, self._rest)
            # A later upsert may have taken over a row, and kept some of a gone load's values.
            unknown = bool(upserts(later)) and any(load.erasure for load in gone)
            for load in _filled(gone) if upserts(later) and not unknown else ():
                await self._loads.write(load, mirror.draft, stage=True, only_stage=True)
                await mirror.touch_staged()
            scope = "true" if unknown else await mirror.narrow([*gone, *come])
            new = self._new.number if self._new else 0
            return await mirror.apply(self._references, scope, new, max_refused)

    async def rebuild(self, *, only_compare: bool = False) -> Rows:
        """Fold all loads in effect, and mend every row that differs. Raises unless none does."""
        order = await self._loads.timeline.in_effect()
        with _explained():
            await self._prepare(order)
            mirror = Mirror(self._loads.stage, self._dataset, self._definition)
            await mirror.open()
            await self._fold(mirror, order)
            if (differences := await mirror.differences()) == Rows():
                return differences
            if only_compare or not self._force:
                raise OutsideChangesError(self._dataset, differences)
            await self._footprints.forget_images()
            rows = await mirror.apply(self._references)
            if await mirror.differences() != Rows():
                raise unaccounted(self._dataset.table)
            return rows

    async def _orders(
        self, removed: Sequence[Execution], new: Sequence[Execution]
    ) -> tuple[Sequence[Execution], Sequence[Execution], int | None]:
        """The loads in effect before and after. If both have all that lie below a number, they
        are left out, and that is returned too: undoing the latest load must not list them all."""
        timeline = self._loads.timeline
        first = min(each.number for each in (*removed, *new))
        ids = {each.id for each in removed}
        before = await timeline.live(first)
        after = sorted([*new, *(e for e in before if e.id not in ids)], key=lambda e: e.number)
        if not any(each.resets for each in (*before, *after)):
            return before, after, first
        both_reset = all(any(each.resets for each in order) for order in (before, after))
        earlier = [] if both_reset else await timeline.in_effect(below=first)
        return in_effect([*earlier, *before]), in_effect([*earlier, *after]), None

    async def _begin(
        self,
        before: Sequence[Execution],
        after: Sequence[Execution],
        left_out_below: int | None,
    ) -> None:
        timeline, new = self._loads.timeline, self._new
        below = left_out_below or 0
        on_top = await timeline.any_between(self._dataset.base_load, below)
        gone, come, _, _ = self._shift = shift(before, after, on_top=on_top)
        if not (gone or come or new):
            return
        stored = [load for load in come if load is not new]
        hidden = new is not None and not any(load is new for load in come)
        with _explained():
            await self._prepare(stored)
            if not hidden and await self._suits_in_place():
                await self._change_in_place(stored)
                return
            if not self._force:
                check_own_rows(gone)
            if hidden and new:
                order = [] if new.resets else await timeline.in_effect(below=new.number)
            else:
                order = [*(await timeline.in_effect(below) if on_top else ()), *after]
                await self._footprints.forget_images()
            # Without a key, no load's rows depend on another's.
            order = [load for load in (order if self._dataset.key else stored) if load is not new]
            for load in order:
                await self._loads.check(load, self._definition)
            self._mirror = Mirror(self._loads.stage, self._dataset, self._definition)
            await self._mirror.open()
            self._rest = [load for load in order if new and load.number > new.number]
            await self._fold(self._mirror, order[: len(order) - len(self._rest)])

    async def _prepare(self, needed: Sequence[Execution]) -> None:
        for load in needed:
            await self._loads.check(load, self._definition)
        await tables.check_types(self._connection, self._dataset)
        await self._connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
        self._references = await References.to(self._connection, self._dataset.table)

    async def _suits_in_place(self) -> bool:
        gone, come, later, overlying = self._shift
        names = [field.name for field in self._definition.schema.fields]
        if _filled(gone) and come and await self._references.key_among(names):
            return False  # rows that are referred to must stay where they are
        # On the way through old upserts, rows may break a constraint that holds in the end. A
        # replay's table has none, but many upserts would fill it with old versions of rows.
        stored_upserts = sum(load is not self._new for load in upserts(come))
        revives_upserts = stored_upserts > _UPSERTS_IN_PLACE * self._is_replay
        if upserts(later) or (later and upserts(come)) or revives_upserts or len(overlying) > 1:
            return False
        return not overlying or await self._footprints.has_images(overlying[0])

    async def _change_in_place(self, stored: Sequence[Execution]) -> None:
        gone, _, _, overlying = self._shift
        whole = [load for load in _filled(gone) if load not in overlying]
        self._written = await self._footprints.delete(whole, self._references)
        if overlying:
            self._written += await self._footprints.restore_images(self._references)
        await self._footprints.forget_images()
        for load in _filled(stored):
            rows = await self._write(load, self._dataset, stage=False)
            self._written += Rows(inserted=rows.inserted, updated=rows.updated)

    async def _fold(self, mirror: Mirror, order: Sequence[Execution]) -> None:
        arriving = {load.id for load in self._shift.come} if self._dataset.key else set()
        for load in _filled(order):
            await mirror.tend(await self._write(load, mirror.draft, stage=load.id in arriving))
            if load.id in arriving:
                await mirror.touch_staged()

    async def _write(self, load: Execution, target: Dataset, *, stage: bool) -> Rows:
        displacing = None
        if load.mode != "upsert":
            with suppress(RowsRefusedError):
                async with self._loads.stage.savepoint():
                    return await self._loads.write(load, target, stage=stage)
            # Again, staged, so that the rows to blame can be found.
            displacing = self._stood_beside(load) if self._dataset.key else None
        try:
            return await self._loads.write(load, target, stage=True, displacing=displacing)
        except RowsRefusedError as error:
            raise _blame(load, error) from None

    def _stood_beside(self, load: Execution) -> str:
        """A condition for the earlier rows that were in effect together with this load.

        PostgreSQL let it have the key of one of those only if that row had been deleted by hand.
        """
        come = () if self._is_replay else self._shift.come
        earlier = f"t.{LOAD_COLUMN} < {load.number}"
        if any(each.id == load.id for each in come):
            # Two that come back may have had an overwrite between them.
            return f"{earlier} AND {written_by(come if self._force else ())}"
        return f"{earlier} AND NOT {written_by(come)}"


class OutsideChangesError(RefusedError):
    def __init__(self, dataset: Dataset, mending: Rows) -> None:
        failure = outside_changes(dataset, mending)
        super().__init__(failure.code, failure.message)
        self.rows = mending


def _filled(loads: Sequence[Execution]) -> list[Execution]:
    return [load for load in loads if load.rows.good]


def _blame(load: Execution, error: RowsRefusedError) -> LoadError:
    if not error.refusals:
        return LoadError("constraint_violated", f"PostgreSQL refuses rows of {load.title}.")
    lines, field, code, predicate = min(error.refusals, key=lambda refusal: min(refusal.lines))
    place = f"line {min(lines):,} of {load.title}"
    if code == "repeated_key":
        return LoadError(
            "key_conflict",
            f"Nothing was changed: {place} would repeat the key{f' ({field})' * bool(field)} of a "
            "row from another load. Roll one of the two back first.",
        )
    why = "is refused by PostgreSQL" if code == "refused" else predicate
    subject = f"{field} on {place}" if field else place
    return LoadError("constraint_violated", f"Nothing was changed: {subject} {why}.")


@contextmanager
def _explained() -> Iterator[None]:
    """PostgreSQL's own words quote rows, and these errors go into events."""
    try:
        with refusals():
            yield
    except LoadError as error:
        if error.code != "postgres_refused" or not isinstance(cause := error.__cause__, ROW_ERRORS):
            raise
        rule, column = (getattr(cause, f"{part}_name", None) for part in ("constraint", "column"))
        what = rule or (f"NOT NULL on {column}" if column else "a trigger or a limit")
        raise LoadError(
            "constraint_violated", f"Nothing was changed: the rows would break {what}."
        ) from None
