"""Brings the tables of datasets in arrears up to the ledger, in steps that each commit.

Foreign keys are taken off first and put on last, so the order of the datasets does not matter.
"""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from forebay.projections import adopting, arrears, tables
from forebay.projections.database import Connection, refusals
from forebay.projections.references import References
from forebay.projections.staging import Stage
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import LoadError
from forebay.schemas.names import LOAD_COLUMN
from forebay.schemas.redefining import losses_between, with_fields
from forebay.streams.refolding.refold import Refold
from forebay.streams.refolding.stored_loads import Means, StoredLoads

# It is given the dataset as the ledger has it, and returns any warnings.
Step = Callable[[Connection, Means, Dataset], Awaitable[list[str]]]


async def loosen(connection: Connection, means: Means, dataset: Dataset) -> list[str]:
    was, loads = await arrears.held(connection, dataset.name)
    if was.definition and was.definition.schema.foreign_keys and await _stands(connection, was):
        loose = replace(was.definition, schema=replace(was.definition.schema, foreign_keys=()))
        await tables.fit_table(connection, was, loose, means.settings)
        await arrears.hold(connection, replace(was, definition=loose), loads)
    return []


async def fill(connection: Connection, means: Means, dataset: Dataset) -> list[str]:
    was, held = await arrears.held(connection, dataset.name)
    stands = await _stands(connection, was)
    # The dataset may have been deleted, and another made with its name.
    is_kept = dataset.has_table and (was.table, was.adoption) == (dataset.table, dataset.adoption)
    if stands and not is_kept:
        await tables.drop_table(connection, was.table)
        stands = False
    if not (dataset.has_table and dataset.definition):
        await arrears.hold(connection, dataset, [])
        return []

    loose, is_stray = _loosened(dataset.definition, was.definition if stands else None), False
    if stands and was.definition:
        if losses_between(was.definition, loose) or was.key != dataset.key:
            await _empty(connection, was.table)
            was, held = replace(was, has_rows=False), []
    elif is_stray := await tables.exists(connection, dataset.table):
        was = await _take_back(connection, dataset, loose)
    else:
        was, held = await tables.create_table(connection, dataset, loose, means.settings), []
    await tables.fit_table(connection, was, loose, means.settings)

    fitted = replace(dataset, definition=loose)
    async with StoredLoads(means, Stage(connection), fitted) as loads:
        after = await loads.timeline.in_effect()
        if is_stray:
            await Refold(loads, fitted, force=True).rebuild()
        else:
            before = sorted(await loads.timeline.named(held), key=lambda load: load.number)
            await Refold(loads, fitted).move(before, after)
    await arrears.hold(connection, fitted, [load.id for load in after])
    return []


async def tighten(connection: Connection, means: Means, dataset: Dataset) -> list[str]:
    was, warnings = (await arrears.held(connection, dataset.name))[0], []
    if dataset.has_table and dataset.definition:
        await tables.fit_table(connection, was, dataset.definition, means.settings)
        if dataset.adoption:
            with refusals():
                await adopting.advance_sequences(connection, dataset.table)
                warnings = await adopting.restore_constraints(connection, dataset.adoption)
    await arrears.close(connection, dataset.name)
    return warnings


STEPS: tuple[Step, ...] = (loosen, fill, tighten)


async def _stands(connection: Connection, dataset: Dataset) -> bool:
    return dataset.has_table and await tables.exists(connection, dataset.table)


def _loosened(new: Definition, old: Definition | None) -> Definition:
    """With no unique key that the table lacks, as older loads need not have kept it."""
    bare = tables.with_key_alone(new)
    kept = [k for k in new.schema.keys if k.kind == "unique" and old and k in old.schema.keys]
    return replace(bare, schema=replace(bare.schema, unique_keys=tuple(k.fields for k in kept)))


async def _empty(connection: Connection, table: str) -> None:
    with refusals():
        await (await References.to(connection, table)).refuse_removal("true")
        await connection.execute(f"DELETE FROM {table}")


async def _take_back(connection: Connection, dataset: Dataset, loose: Definition) -> Dataset:
    """A table that the log names and this ledger never knew. Its rows could be any."""
    present = await tables.column_types(connection, dataset.table)
    fields = tuple(field for field in loose.schema.fields if field.name in present)
    if (
        not fields
        or not set(dataset.key) <= set(present)
        or not (LOAD_COLUMN in present or dataset.adoption)
    ):
        raise LoadError("table_exists", f"{dataset.table} exists, and is not this dataset's.")
    if LOAD_COLUMN not in present:
        with refusals():
            await adopting.number_rows(connection, dataset.table, 1)
    return replace(dataset, has_rows=True, definition=with_fields(loose, fields))
