"""What a definition asks of typed values: constraints, rules across columns, and filters."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from forebay.schemas.columns import Mask
from forebay.schemas.definition import Definition, Rule
from forebay.schemas.errors import RefusedError
from forebay.schemas.options import ReadOptions
from forebay.schemas.table_schema import Field
from forebay.streams.validation.constraints import constraint_faults, has_checks
from forebay.streams.validation.expressions import Expression
from forebay.streams.validation.family import Cues, Fault, Hints
from forebay.streams.validation.operands import Operand, from_column
from forebay.streams.validation.survey import FAMILIES


class Checked(NamedTuple):
    # Each with the name of its field, if it has one.
    faults: list[tuple[str | None, Fault]]
    filtered: Mask


class RowChecks:
    def __init__(self, definition: Definition | None) -> None:
        self._rules: list[tuple[Expression, str]] = []
        self._filters: list[tuple[Expression, bool]] = []
        for given in definition.rules if definition else ():
            rule = Rule(check=given) if isinstance(given, str) else given
            why = (
                f"breaks a rule: {rule.message}"
                if rule.message
                else f"breaks the rule {rule.check}"
            )
            with _blaming(f"the rule {rule.check!r}"):
                self._rules.append((Expression(rule.check), why))
        for each in definition.filters if definition else ():
            text = each.keep or each.exclude or ""
            with _blaming(f"the filter {text!r}"):
                self._filters.append((Expression(text), each.keep is not None))

    def check(
        self,
        fields: Sequence[Field],
        columns: Sequence[pa.Array],
        unread: Mask,
        untouched: Collection[str] = (),
    ) -> Checked:
        """Two kinds of value only look null: in `unread` rows, and in `untouched` fields."""
        by_name = {
            field.name: (field, column) for field, column in zip(fields, columns, strict=True)
        }

        @cache
        def operand(name: str) -> Operand:
            return from_column(*by_name[name])

        faults: list[tuple[str | None, Fault]] = []
        for field in filter(has_checks, fields):
            with _blaming(f"the field {field.name!r}"):
                faults += ((field.name, f) for f in constraint_faults(field, operand(field.name)))
        everywhere = np.ones(len(unread), bool)
        for expression, why in self._rules:
            with _blaming(f"the rule {expression.text!r}"):
                result = expression.run(operand)
            broken = Fault(everywhere & result.known & ~result.data, "rule", why)
            faults.append((next(iter(expression.fields), None), broken))

        filtered = ~everywhere
        for expression, keeps in self._filters:
            with _blaming(f"the filter {expression.text!r}"):
                result = expression.run(operand)
            passes = (result.known & result.data) == keeps
            # Never filter on a value that only looks null.
            if any(name in untouched for name in expression.fields):
                passes |= ~result.known
            doubtful = unread & ~np.logical_and.reduce(
                [everywhere, *(operand(n).known for n in expression.fields)]
            )
            filtered |= ~passes & ~doubtful
        return Checked(faults, filtered)


def check_definition(definition: Definition) -> None:
    """Raises what would fail every file, by judging one that has no rows."""
    fields, nothing = definition.schema.fields, pa.nulls(0, pa.string())
    columns = []
    for field in fields:
        with _blaming(f"the field {field.name!r}"):
            family = FAMILIES[field.type]
            reading = family(nothing, Cues(ReadOptions(), pattern=field.pattern))
            columns.append(
                reading.convert(field, family.settle(reading.tally, Hints()).style, False).values
            )
    RowChecks(definition).check(fields, columns, np.zeros(0, bool))
    with _blaming("the trailer"):
        if definition.trailer is not None and re.compile(definition.trailer).groups != 1:
            raise ValueError("it needs one group, for the number of rows")


@contextmanager
def _blaming(part: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, re.error) as error:
        raise RefusedError("invalid_definition", f"In {part}, {error}.") from None
