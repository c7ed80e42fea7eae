"""The checks on one field's typed values."""

from collections.abc import Iterator

import pyarrow as pa

from forebay.schemas.table_schema import Constraints, Field, values_of
from forebay.streams.validation import operands
from forebay.streams.validation.family import Fault
from forebay.streams.validation.operands import Operand

# For each bound: the comparison that must hold, and what a value that fails it is.
_BOUNDS = {
    "minimum": (">=", "is below the minimum of"),
    "maximum": ("<=", "is above the maximum of"),
    "exclusive_minimum": (">", "is not above"),
    "exclusive_maximum": ("<", "is not below"),
}
_LENGTHS = {"min_length": (">=", "is shorter than"), "max_length": ("<=", "is longer than")}
_FORMATS = {
    "email": (r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+", "an email address"),
    "uri": (r"[A-Za-z][A-Za-z0-9+.-]*:\S+", "a URI"),
    "uuid": (r"[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}", "a UUID"),
    "binary": (r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?", "base64"),
}
_LISTED = 10


def has_checks(field: Field) -> bool:
    kept_elsewhere = Constraints(
        required=field.constraints.required, unique=field.constraints.unique
    )
    return (
        field.constraints != kept_elsewhere
        or field.categories is not None
        or field.format in _FORMATS
        or field.type == "year"
    )


def constraint_faults(field: Field, column: Operand) -> Iterator[Fault]:
    """Raises ValueError if a constraint's own value is wrong."""

    def unless(holds: Operand, code: str, predicate: str) -> Fault:
        return Fault(holds.known & ~holds.data, code, predicate)

    constraints = field.constraints
    if constraints.minimum is not None and constraints.maximum is not None:
        bounds = (constraints.minimum, constraints.maximum)
        if operands.compare(">", *(operands.constant(b, column.kind, field) for b in bounds)).data:
            raise ValueError("its minimum is above its maximum")
    for name, (symbol, predicate) in _BOUNDS.items():
        if (bound := getattr(constraints, name)) is not None:
            holds = operands.compare(symbol, column, operands.constant(bound, column.kind, field))
            yield unless(holds, name, f"{predicate} {bound}")
    for name, (symbol, predicate) in _LENGTHS.items():
        if (bound := getattr(constraints, name)) is not None:
            holds = operands.compare(
                symbol, operands.length(column), operands.constant(bound, "number")
            )
            yield unless(holds, name, f"{predicate} {bound}")
    if (pattern := constraints.pattern) is not None:
        yield unless(operands.matches(column, pattern), "pattern", f"does not match {pattern}")
    if field.format in _FORMATS:
        pattern, noun = _FORMATS[field.format]
        yield unless(operands.matches(column, pattern), "format", f"is not {noun}")
    categories = None if field.categories is None else values_of(field.categories)
    for choices in (constraints.enum, categories):
        if choices is not None:
            as_text = isinstance(column.data, pa.Array)
            allowed = [
                operands.constant(str(c) if as_text else c, column.kind, field) for c in choices
            ]
            listed = ", ".join(map(str, choices[:_LISTED])) + ", …" * (len(choices) > _LISTED)
            yield unless(operands.is_among(column, allowed), "enum", f"is not one of {listed}")
    if field.type == "year":
        yield Fault((column.data < 0) | (column.data > 9999), "not_a_year", "is not a year")
