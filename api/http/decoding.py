"""Queries and bodies as msgspec types. What is not understood is refused by name."""

import asyncio
import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import Struct

from forebay.api.http.passes import CSRF_PARAMETER
from forebay.api.http.services import HttpRequest, services_of
from forebay.api.plain_yaml import PlainYaml, explained
from forebay.schemas.errors import UsageError
from forebay.streams.log.uploading import timed_out

S = TypeVar("S", bound=Struct)

_FAR_MICROSECONDS = 10**17


def query(request: HttpRequest, kind: type[S]) -> S:
    """The part of the query that `kind` has fields for. The route lists all of its kinds."""
    return part_of(parameters(request), kind)


def parameters(request: HttpRequest) -> dict[str, str]:
    pairs = (pair for pair in request.query_params.multi_items() if pair[0] != CSRF_PARAMETER)
    return known_only(pairs, request.route_handler.opt["query"])


def known_only(pairs: Iterable[tuple[str, str]], kinds: Iterable[type[Struct]]) -> dict[str, str]:
    known = [name for each in kinds for name in each.__struct_fields__]
    given: dict[str, str] = {}
    for name, value in pairs:
        if name not in known:
            guesses = "".join(
                f" Did you mean {g}?" for g in difflib.get_close_matches(name, known, 1)
            )
            raise UsageError("unknown_parameter", f"There is no parameter {name!r}.{guesses}")
        if given.setdefault(name, value) != value:
            raise UsageError("invalid_parameter", f"The parameter {name} is given twice.")
    return given


def part_of(given: Mapping[str, str], kind: type[S]) -> S:
    return convert({name: given[name] for name in kind.__struct_fields__ if name in given}, kind)


def convert(given: Mapping[str, Any], kind: type[S]) -> S:
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError("invalid_parameter", f"A parameter is wrong: {error}.") from None


def numeric_cursor(cursor: str | None) -> int | None:
    if cursor is None:
        return None
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise UsageError(
            "invalid_parameter", "The cursor is not the `next` of a page of this list."
        )
    return int(cursor)


def execution_cursor(cursor: str | None) -> tuple[datetime, str] | None:
    microseconds, _, execution_id = (cursor or "").partition(".")
    if cursor is None:
        return None
    since = min(numeric_cursor(microseconds) or 0, _FAR_MICROSECONDS)
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=since), execution_id


async def body(
    request: HttpRequest,
    kind: type[S],
    code: str,
    reshape: Callable[[Any], Any] = lambda sent: sent,
    *,
    exact: bool = False,
) -> S:
    """JSON, or YAML if it does not start as JSON does. `exact` is JSON alone, with no floats."""
    settings = services_of(request).settings
    try:
        content = await asyncio.wait_for(request.body(), settings.upload_idle_seconds)
    except TimeoutError:
        raise timed_out(settings) from None
    try:
        if exact:
            sent = msgspec.json.Decoder(float_hook=Decimal).decode(content.strip() or b"null")
        elif re.match(rb'\s*\{\s*["}]', content):
            sent = msgspec.json.decode(content)
        else:
            sent = yaml.load(content, PlainYaml)
        return msgspec.convert(reshape(sent), kind)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise UsageError(code, f"The body is not valid: {explained(error)}.") from None
