"""Editing a scenario one operation at a time. Each edit is a new version."""

from collections.abc import Callable
from typing import Any

import msgspec
from litestar import Response, delete, post, put
from msgspec.structs import replace

from forebay.api.automation_contract import InsertQuery
from forebay.api.contract import ChangeQuery, Waiting
from forebay.api.http.decoding import body, query
from forebay.api.http.openapi import described
from forebay.api.http.recipes import MAX_BYTES, save
from forebay.api.http.services import HttpRequest, services_of
from forebay.schemas.automation.operations import AnyOperation
from forebay.schemas.automation.planning import saved
from forebay.schemas.automation.recipes import Scenario
from forebay.schemas.automation.views import RecipeView
from forebay.schemas.errors import NotFoundError, RefusedError, UsageError

Operations = list[AnyOperation]
_TRIES = 20


def _route(*kinds: Any, sent: Any = AnyOperation) -> dict[str, Any]:
    options = described(
        Waiting,
        ChangeQuery,
        *kinds,
        needs=("administer",),
        about="scenario",
        body=sent,
        errors=(409, 413),
        accepted=RecipeView,
    )
    return {"status_code": 200, **options}


@post("/v1/scenarios/{name:str}/operations", request_max_body_size=MAX_BYTES, **_route(InsertQuery))
async def add_operation(request: HttpRequest, name: str) -> Response[RecipeView]:
    """Append an operation, or insert it before or after another."""
    place, new = query(request, InsertQuery), await _operation_in(request)

    def insert(operations: Operations) -> None:
        beside = place.before or place.after
        operations.insert(
            _index(operations, beside) + bool(place.after) if beside else len(operations), new
        )

    return await _edit(request, name, insert)


@put(
    "/v1/scenarios/{name:str}/operations/{operation:str}",
    request_max_body_size=MAX_BYTES,
    **_route(),
)
async def change_operation(request: HttpRequest, name: str, operation: str) -> Response[RecipeView]:
    """Put another operation in one's place."""
    new = await _operation_in(request)

    def change(operations: Operations) -> None:
        operations[_index(operations, operation)] = replace(new, id=new.id or operation)

    return await _edit(request, name, change)


@delete("/v1/scenarios/{name:str}/operations/{operation:str}", **_route(sent=None))
async def delete_operation(request: HttpRequest, name: str, operation: str) -> Response[RecipeView]:
    """Take an operation out."""
    return await _edit(
        request, name, lambda operations: operations.pop(_index(operations, operation))
    )


async def _operation_in(request: HttpRequest) -> AnyOperation:
    operation: AnyOperation = await body(request, AnyOperation, "invalid_operation")  # type: ignore[arg-type]
    return operation


def _index(operations: Operations, wanted: str) -> int:
    for at, each in enumerate(operations):
        if each.id == wanted:
            return at
    raise NotFoundError("operation_not_found", "The scenario has no operation with that id.")


async def _edit(
    request: HttpRequest, name: str, change: Callable[[Operations], object]
) -> Response[RecipeView]:
    """If another edit gets in between, this one is made to the scenario as it then is."""
    pinned, tries = query(request, ChangeQuery).if_version, 0
    while True:
        scenario, state = await saved(services_of(request).catalog, Scenario, name)
        change(operations := list(scenario.operations))
        try:
            document = msgspec.to_builtins(scenario) | {
                "operations": msgspec.to_builtins(operations)
            }
            edited = msgspec.convert(document, Scenario)
        except msgspec.ValidationError as error:
            raise UsageError(
                "invalid_operation", f"The scenario would not be valid: {error}."
            ) from None
        try:
            return await save(
                request, name, edited, state.automation.version if pinned is None else pinned
            )
        except RefusedError as error:
            if (
                error.code != "version_differs"
                or pinned is not None
                or (tries := tries + 1) == _TRIES
            ):
                raise
