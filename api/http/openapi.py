"""The OpenAPI document, from the routes and the msgspec types that they decode and encode."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import version
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from litestar import Litestar, Response
from litestar.handlers import HTTPRouteHandler
from litestar.routes import HTTPRoute

from forebay.api.contract import ProblemDocument, parameter_schema
from forebay.api.http.access import Needs, authorize
from forebay.api.http.problems import MEDIA_TYPE, phrase
from forebay.schemas.automation.recipes import Family

F = TypeVar("F", bound=Callable[..., Any])

# In place of a body's type: any bytes.
FILE = bytes
FILE_TYPE = "application/octet-stream"
# The same, for a part of a resumable upload.
PART = bytearray
PART_TYPE = "application/offset+octet-stream"

_JSON = "application/json"
_FILE_CONTENT = {
    FILE_TYPE: {"schema": {"type": "string", "format": "binary"}},
    "multipart/form-data": {
        "schema": {
            "type": "object",
            "properties": {"file": {"type": "string", "format": "binary"}},
            "required": ["file"],
            "additionalProperties": False,
        }
    },
}
_RAW_CONTENT: dict[type, dict[str, Any]] = {
    FILE: _FILE_CONTENT,
    PART: {PART_TYPE: _FILE_CONTENT[FILE_TYPE]},
}


def described(
    *query: type[msgspec.Struct],
    needs: Needs,
    about: Family | Literal["dataset"] = "dataset",
    body: Any = None,
    body_required: bool = True,
    errors: Iterable[int] = (),
    accepted: type | None = None,
    files: Iterable[str] = (),
    headers: Iterable[str] = (),
    statuses: Iterable[int] = (),
) -> dict[str, Any]:
    """A route's options: what it takes and answers. `statuses` are for answers with no body.

    `about` says what the name in its path is of.
    """
    public = needs == "nothing"
    opt = {
        "query": query,
        "about": about,
        "body": body,
        "body_required": body_required,
        "errors": sorted({*errors, 503, *(() if public else (400, 401, 403, 404))}),
        "statuses": list(statuses),
        "accepted": accepted,
        "needs": needs,
        "files": list(files),
        "headers": list(headers),
    }
    return {"opt": opt, "guards": [] if public else [authorize]}


def named(name: str, summary: str) -> Callable[[F], F]:
    """For a route that is made once for each family of recipes."""

    def rename(function: F) -> F:
        function.__name__, function.__doc__ = name, summary
        return function

    return rename


@cache
def document(app: Litestar) -> dict[str, Any]:
    schemas = _Schemas()
    paths: dict[str, dict[str, Any]] = {}
    for route in app.routes:
        for handler in route.route_handlers if isinstance(route, HTTPRoute) else ():
            for method in handler.http_methods if "query" in handler.opt else ():
                operation = _operation(handler, route.path_parameters, schemas)
                paths.setdefault(route.path_format, {})[method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "Forebay", "version": version("forebay")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas.fill_in(),
        },
    }


class _Schemas:
    """Made all in one go at the end, as most types share their parts."""

    def __init__(self) -> None:
        self._wanted: dict[Any, dict[str, Any]] = {}

    def of(self, kind: Any) -> dict[str, Any]:
        return self._wanted.setdefault(kind, {})

    def fill_in(self) -> dict[str, Any]:
        """Returns the components."""
        schemas, components = msgspec.json.schema_components(
            self._wanted, ref_template="#/components/schemas/{name}"
        )
        for empty, schema in zip(self._wanted.values(), schemas, strict=True):
            empty |= schema
        return components

    def answer(self, status: int, kind: Any, media_type: str) -> dict[str, Any]:
        content = {media_type: {"schema": self.of(kind)}}
        return {"description": phrase(status), "content": content}


def _operation(
    handler: HTTPRouteHandler, in_path: Iterable[str], schemas: _Schemas
) -> dict[str, Any]:
    opt, result = handler.opt, get_type_hints(handler.fn)["return"]
    if get_origin(result) is Response:
        (result,) = get_args(result)
    responses: dict[int, dict[str, Any]] = {
        200: {"description": "The file", "content": {media_type: {} for media_type in opt["files"]}}
        if opt["files"]
        else schemas.answer(200, result, handler.media_type or _JSON)
    }
    if opt["statuses"]:
        responses = {status: {"description": phrase(status)} for status in opt["statuses"]}
    if opt["accepted"]:
        responses[202] = schemas.answer(202, opt["accepted"], handler.media_type or _JSON)
    responses |= {code: schemas.answer(code, ProblemDocument, MEDIA_TYPE) for code in opt["errors"]}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in in_path
    ]
    parameters += [
        {"name": name, "in": "header", "schema": {"type": "string"}} for name in opt["headers"]
    ]
    for kind in opt["query"]:
        for field in msgspec.structs.fields(kind):
            schema = parameter_schema(field.type)
            parameters.append(
                {"name": field.name, "in": "query", "required": field.required, "schema": schema}
            )
    operation: dict[str, Any] = {
        "operationId": handler.handler_name,
        "summary": inspect.getdoc(handler.fn),
        "parameters": parameters,
        "responses": {str(status): response for status, response in responses.items()},
    }
    if body := opt["body"]:
        content = _RAW_CONTENT.get(body) or {_JSON: {"schema": schemas.of(body)}}
        operation["requestBody"] = {"required": opt["body_required"], "content": content}
    operation["x-needs"] = opt["needs"]
    if opt["needs"] == "nothing":
        operation["security"] = []
    return operation
