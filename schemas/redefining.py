"""Which changes a definition may undergo. None may lose or reinterpret rows that are loaded."""

from itertools import takewhile

from msgspec.structs import replace

from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import Failure
from forebay.schemas.names import LINE_COLUMN, LOAD_COLUMN, qualify, unqualify
from forebay.schemas.table_schema import Field, Schema

# From each column type, those that hold all of its values with their meaning.
WIDER = {"bigint": ("numeric", "text"), "numeric": ("text",), "date": ("timestamp",)}


def adapted(dataset: Dataset, definition: Definition) -> Definition:
    """A datetime that leaves `zoned` open keeps what its loaded rows have settled."""
    if not (dataset.has_rows and dataset.definition):
        return definition
    local = {
        name for name, kind in dataset.definition.schema.columns if kind in ("timestamp", "date")
    }
    fields = tuple(
        replace(field, zoned=False)
        if field.name in local
        and field.type == "datetime"
        and field.zoned is None
        and not field.timezone
        else field
        for field in definition.schema.fields
    )
    return replace(definition, schema=replace(definition.schema, fields=fields))


def table_of(dataset: Dataset, definition: Definition) -> str:
    schema, name = unqualify(dataset.table)
    return qualify(definition.table_schema or schema, definition.table_name or name)


def objection(dataset: Dataset, new: Definition) -> Failure | None:
    old = dataset.definition
    if old is None:
        return None
    if table_of(dataset, new) != dataset.table:
        return Failure("definition_locked", f"The table is {dataset.table}, and it cannot move.")
    if not (dataset.has_rows or dataset.adoption):
        return None
    losses = losses_between(old, new)
    if dataset.adoption:
        kinds, own = dict(new.schema.columns), dataset.adoption.types
        losses += [
            f"change the adopted column {name}"
            for name, kind in old.schema.columns
            if name in own and kinds.get(name) in WIDER.get(kind, ())
        ]
    if old.schema.key and new.schema.key != old.schema.key:
        losses.append("change its primary key")
    if not losses:
        return None
    return Failure(
        "definition_locked",
        f"{dataset.name} holds loaded rows, so it cannot {', nor '.join(losses[:8])}. "
        "It can gain fields, widen types and change rules.",
    )


def losses_between(old: Definition, new: Definition) -> list[str]:
    """What keeps rows that were loaded under one definition from standing under the other."""
    kinds = dict(new.schema.columns)

    def holds(name: str, kind: str) -> bool:
        # As text, the keys 1.5 and 1.50 would no longer be the same row.
        rigid = kind == "numeric" and name in old.schema.key
        return kinds.get(name) in (kind, *(() if rigid else WIDER.get(kind, ())))

    return [
        f"drop {name}" if name not in kinds else f"change {name} from {kind} to {kinds[name]}"
        for name, kind in old.schema.columns
        if not holds(name, kind)
    ]


def kept_columns(dataset: Dataset, new: Definition) -> dict[str, str]:
    """The columns that stay where they are. A table with no rows follows the new order."""
    old = dataset.definition.schema.columns if dataset.definition else []
    if dataset.has_rows or dataset.adoption:
        return dict(old)
    pairs = zip(old, new.schema.columns, strict=False)
    return dict(a for a, _ in takewhile(lambda pair: pair[0][0] == pair[1][0], pairs))


def column_order(dataset: Dataset, new: Definition) -> tuple[str, ...]:
    """Once the table is made for the definition, or fitted to it."""
    names, origin = [field.name for field in new.schema.fields], (LOAD_COLUMN, LINE_COLUMN)
    if not dataset.has_table:
        return (*names, *origin)
    kept = {*kept_columns(dataset, new), *origin}
    return (*(n for n in dataset.column_order if n in kept), *(n for n in names if n not in kept))


def with_fields(known: Definition | None, fields: tuple[Field, ...]) -> Definition:
    if known is None:
        return Definition(schema=Schema(fields=fields))
    return replace(known, schema=replace(known.schema, fields=fields))
