"""Which field each of a file's columns goes to."""

from collections.abc import Callable, Sequence

from forebay.schemas.errors import FileError
from forebay.schemas.names import column_name, fold, snake_case
from forebay.schemas.table_schema import Field
from forebay.streams.reading.context import excerpt

# From strict to lenient, so that "a+" and "a-" find their own fields before they count as equal.
_COMPARISONS: tuple[Callable[[str], str], ...] = (
    lambda header: header,
    lambda header: "".join(fold(header).split()),
    lambda header: snake_case(header).replace("_", ""),
)
_MAX_TITLE = 500
_LISTED = 8


def _names(field: Field) -> tuple[str, ...]:
    return (*(() if field.title is None else (field.title,)), field.name, *field.aliases)


def recogniser(fields: Sequence[Field]) -> Callable[[str], bool]:
    """Tells whether a cell names one of the fields."""
    lenient = _COMPARISONS[-1]
    known = {lenient(name) for field in fields for name in set(_names(field))} - {""}
    return lambda cell: lenient(cell[:_MAX_TITLE]) in known


def match_headers(header: Sequence[str], fields: Sequence[Field]) -> list[int | None]:
    """For each header, the index of its field. Repeated headers take their fields in order."""
    found: list[int | None] = [None] * len(header)
    free = dict(enumerate(fields))
    for compare in _COMPARISONS:
        if None not in found:
            break
        by_key: dict[str, list[int]] = {}
        for index, field in free.items():
            for name in _names(field):
                by_key.setdefault(compare(name), []).append(index)
        for position, name in enumerate(header):
            if found[position] is None:
                candidates = by_key.get(compare(name[:_MAX_TITLE]), [])
                if (index_found := next((i for i in candidates if i in free), None)) is not None:
                    found[position] = index_found
                    del free[index_found]
    return found


def new_field(header: str | None, position: int, fields: Sequence[Field]) -> Field:
    name = column_name(header or "", position, (field.name for field in fields))
    return Field(name=name, title=None if header is None else header[:_MAX_TITLE])


def columns_differ(
    unknown: Sequence[str], missing: Sequence[str], nothing_matched: bool
) -> FileError:
    facts = [f"it has {listed(unknown)}, which the dataset lacks"] if unknown else []
    facts += [f"it lacks {listed(missing)}"] if missing else []
    advice = (
        "If the file has no header, set `header=false`."
        if nothing_matched
        else "Correct the file, give the field an alias, or set the definition's `columns` policy."
    )
    return FileError(
        "columns_differ", f"The file's columns differ: {', and '.join(facts)}. {advice}"
    )


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(map(excerpt, names[:_LISTED])) + more
