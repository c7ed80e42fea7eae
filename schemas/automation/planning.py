"""Turns an order into steps. What can be known to be wrong is refused before anything runs."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from forebay.schemas.access import Rights
from forebay.schemas.automation import operations as ops
from forebay.schemas.automation.graph import Graph, downstream_of
from forebay.schemas.automation.parameters import Parameters, has_reference
from forebay.schemas.automation.recipes import (
    Family,
    InputTable,
    Model,
    NamedSource,
    Recipe,
    Scenario,
    Specification,
    name_of,
    subject_of,
)
from forebay.schemas.automation.runs import MAX_DEPTH, Order, Plan, PlannedInput, Step
from forebay.schemas.automation.sources import check_relative
from forebay.schemas.automation.sql_text import identifier, one_query, statements
from forebay.schemas.automation.uses import uses_of
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import NotFoundError, RefusedError, UsageError
from forebay.schemas.execution import Execution
from forebay.schemas.names import cut

R = TypeVar("R", bound=Recipe)
P = TypeVar("P", bound=ops.Part)

# With those of the scenarios that it runs.
MAX_STEPS = 1000


class Catalog(Protocol):
    async def find(self, subject: str) -> Dataset | None: ...
    async def graph(self) -> Graph: ...
    async def loads_of(self, job: str) -> list[Execution]: ...


class Authors(Protocol):
    async def rights_of(self, name: str) -> Rights: ...


class Occasion(NamedTuple):
    job: str
    process_id: str
    sender: str
    at: datetime

    @property
    def parameters(self) -> dict[str, str]:
        return {
            "forebay.job": self.job,
            "forebay.process_id": self.process_id,
            "forebay.date": f"{self.at:%Y-%m-%d}",
        }


def missing(family: Family, name: str) -> NotFoundError:
    return NotFoundError(f"{family}_not_found", f"There is no {family} {name}.")


async def saved(catalog: Catalog, kind: type[R], name: str) -> tuple[R, Dataset]:
    state = await catalog.find(subject_of(kind.family, name))
    if state is None or not isinstance(recipe := state.automation.recipe, kind):
        raise missing(kind.family, name)
    return recipe, state


class Planner:
    def __init__(self, catalog: Catalog, authors: Authors, occasion: Occasion) -> None:
        self._catalog = catalog
        self._authors = authors
        self._occasion = occasion
        self._steps = 0

    async def plan(self, subject: str, order: Order) -> Plan:
        if order.undo:
            return await self._undo(order.undo)
        if subject == name_of(subject):
            return await self._chain(subject, order)
        return await self._scenario(name_of(subject), order, ())

    async def _undo(self, job: str) -> Plan:
        loads = [each for each in await self._catalog.loads_of(job) if each.is_live]
        if replacing := next((each for each in loads if each.undone), None):
            raise RefusedError(
                "cannot_undo",
                f"Its load {replacing.id} replaced an earlier one, which would not come back. "
                "Roll the loads back one by one.",
            )
        if len(loads) > MAX_STEPS:
            raise RefusedError(
                "cannot_undo", f"It made over {MAX_STEPS:,} loads. Use `rollback --to`."
            )
        undoing = [ops.RollBack(execution=each.id) for each in reversed(loads)]
        return Plan(
            steps=_in_a_row([Step(operation=o, author=self._occasion.sender) for o in undoing])
        )

    async def _chain(self, start: str, order: Order) -> Plan:
        state = await self._catalog.find(start)
        if state is None or not (state.definition or state.automation.recipe):
            raise missing("stage", start)
        graph = await self._catalog.graph() if order.downstream else {}
        places = {name: at for at, name in enumerate(downstream_of(start, graph))}
        steps = (
            Step(
                operation=ops.RunStage(id=str(at + 1), stage=name, rebuild=order.rebuild),
                author=self._occasion.sender,
                after=tuple(places[each] for each in graph.get(name, ()) if each in places),
            )
            for name, at in places.items()
        )
        return Plan(steps=tuple(steps))

    async def _scenario(self, name: str, order: Order, callers: tuple[str, ...]) -> Plan:
        path = " → ".join((*callers, name))
        if name in callers:
            raise RefusedError("cycle", f"A scenario cannot run itself: {path}.")
        if len(callers) >= MAX_DEPTH:
            raise RefusedError("too_deep", f"Scenarios nest {MAX_DEPTH} deep at most: {path}.")
        scenario, state = await saved(self._catalog, Scenario, name)
        defaults = {key: value for key, value in scenario.parameters.items() if value is not None}
        parameters = Parameters(defaults | order.parameters | self._occasion.parameters)
        chosen = [each for each in scenario.operations if order.operation in (None, each.id)]
        if order.operation and not chosen:
            raise NotFoundError(
                "operation_not_found", f"{name} has no operation {order.operation}."
            )
        self._steps += len(chosen)
        if self._steps > MAX_STEPS:
            raise RefusedError(
                "too_long", f"With all that it runs, it has over {MAX_STEPS:,} operations."
            )

        author = state.automation.author or ""
        inputs = {
            each.name: await self._input(each, parameters, author) for each in scenario.inputs
        }
        if unknown := [each for each in order.passed if each not in inputs]:
            raise UsageError("unknown_input", f"{name} has no input table {unknown[0]}.")
        making = ops.MakeInputs(description=", ".join(inputs)[:1000] or None)
        steps = [Step(operation=making, author=author)] * bool(inputs)
        for operation in chosen:
            try:
                step = await self._step(_filled(operation, parameters), author, parameters, inputs)
                await self._look_ahead(step, (*callers, name))
            except (UsageError, NotFoundError) as error:
                place = f"In operation {operation.id} of {name}"
                raise UsageError(error.code, f"{place}: {error.message}") from None
            steps.append(step)
        # A misspelt name would leave a default in force.
        unused = set(order.parameters).difference(parameters.used, scenario.parameters)
        if unused and not order.operation:
            raise UsageError("unknown_parameter", f"{name} has no parameter {min(unused)}.")
        return Plan(
            steps=_in_a_row(steps),
            version=state.automation.version,
            parameters=parameters.values,
            inputs=tuple(inputs.values()),
        )

    async def _input(self, given: InputTable, parameters: Parameters, author: str) -> PlannedInput:
        table = _filled(given, parameters)
        await self._check_uses(table, author)
        usual = table.table or table.name
        identifier(usual)
        real = cut(usual, f"_{self._occasion.job}") if table.temporary else usual
        return PlannedInput(
            name=table.name,
            model=(await saved(self._catalog, Model, table.model))[0],
            place=ops.Place(source=table.source, space=table.space, table=real),
            alias=usual if table.temporary else None,
        )

    async def _step(
        self,
        operation: ops.AnyOperation,
        author: str,
        parameters: Parameters,
        inputs: dict[str, PlannedInput],
    ) -> Step:
        await self._check_uses(operation, author)
        step = Step(operation=operation, author=author)
        if isinstance(operation, ops.RunSpecification):
            specification, state = await saved(
                self._catalog, Specification, operation.specification
            )
            spelled_out = _spelled_out(operation, _filled(specification, parameters))
            step = await self._step(spelled_out, state.automation.author or "", parameters, inputs)
            return replace(step, specification=operation.specification)
        if isinstance(operation, ops.CopyTable) and operation.target.dataset:
            operation = _as_load(operation)
        if isinstance(operation, ops.CreateTable):
            step = replace(step, model=(await saved(self._catalog, Model, operation.model))[0])
        if isinstance(operation, ops.Export):
            check_relative(operation.file)
        if isinstance(operation, ops.RunSql):
            statements(operation.sql, parameters)
        if isinstance(operation, ops.OnRows):
            for sql in filter(None, (operation.sql, *getattr(operation, "rules", ()))):
                one_query(sql, parameters)
            operation = _at_input(operation, inputs)
        if isinstance(operation, ops.RunScenario):
            operation = replace(operation, data=tuple(_at_input(d, inputs) for d in operation.data))
        return replace(step, operation=operation)

    async def _look_ahead(self, step: Step, callers: tuple[str, ...]) -> None:
        if isinstance(operation := step.operation, ops.RunScenario):
            await self._scenario(operation.scenario, order_of(operation), callers)

    async def _check_uses(self, part: ops.Part, author: str) -> None:
        rights = await self._authors.rights_of(author)
        for use in uses_of(part):
            rights.require(use.role, subject_of(use.family, use.name))
            if use.family == "source":
                source, _ = await saved(self._catalog, NamedSource, use.name)
                use.check_source(source)


def order_of(operation: ops.RunScenario) -> Order:
    return Order(parameters=operation.parameters, passed=tuple(d.name for d in operation.data))


def _in_a_row(steps: Sequence[Step]) -> tuple[Step, ...]:
    return tuple(replace(step, after=(at - 1,) if at else ()) for at, step in enumerate(steps))


def _filled(part: P, parameters: Parameters) -> P:
    given: dict[str, Any] = msgspec.to_builtins(part)
    filled = {
        key: value if key in (*ops.SQL_FIELDS, "description") else parameters.fill_all(value)
        for key, value in given.items()
    }
    # These would pass their patterns, and then mean nothing.
    for holder in (filled, filled.get("target", {})):
        for key in holder.keys() & _CHOICES:
            if has_reference(str(holder[key])):
                raise UsageError("invalid_parameter", f"`{key}` cannot be {holder[key]}.")
    try:
        return msgspec.convert(filled, type(part))
    except msgspec.ValidationError as error:
        reason, _, place = str(error).partition(" - at `$.")
        fault = f"`{place} cannot take the value that it is given" if "regex" in reason else error
        raise UsageError("invalid_parameter", f"With the parameters filled in, {fault}.") from None


_CHOICES = {
    *("mode", "format", "min_rows", "max_rows"),
    *("force", "rebuild", "downstream", "if_missing", "if_exists"),
}


def _spelled_out(call: ops.RunSpecification, specification: Specification) -> ops.AnyOperation:
    shared: dict[str, Any] = {
        **_common(call, ops.Operation),
        "sql": specification.sql,
        "source": specification.source,
        "space": specification.space,
    }
    target = specification.target
    return ops.CopyTable(**shared, target=target) if target else ops.RunSql(**shared)


def _as_load(copy: ops.CopyTable) -> ops.Load:
    target = copy.target
    return ops.Load(**_common(copy, ops.OnRows), dataset=target.dataset or "", mode=target.mode)


def _common(part: ops.Part, base: type[ops.Part]) -> dict[str, Any]:
    return {name: getattr(part, name) for name in base.__struct_fields__}


def _at_input(rows: P, inputs: dict[str, PlannedInput]) -> P:
    """With an input table's place instead of its name."""
    if (name := getattr(rows, "input", None)) is None:
        return rows
    if name not in inputs:
        raise UsageError("unknown_input", f"There is no input table {name}.")
    place, alias = inputs[name].place, inputs[name].alias
    return replace(
        rows, input=None, source=place.source, space=place.space, table=alias or place.table
    )
