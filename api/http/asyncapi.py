"""The events' contract, from their msgspec types: an AsyncAPI document and JSON Schemas."""

import inspect
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import get

from forebay.api.http.openapi import described
from forebay.api.http.services import HttpRequest, services_of
from forebay.schemas.errors import NotFoundError
from forebay.schemas.events import EVENT_TYPES, Event
from forebay.schemas.facts import FORMAT, Envelope

_CONTENT_TYPE = "application/cloudevents+json"


@get("/asyncapi.json", **described(needs="nothing"))
async def asyncapi_document(request: HttpRequest) -> dict[str, Any]:
    """The events topic, as AsyncAPI 3."""
    messages: dict[str, Any] = {}
    schemas: dict[str, Any] = {}
    for name, kind in EVENT_TYPES.items():
        payload, components = _schema(kind, "#/components/schemas/{name}")
        messages[name] = {"name": name, "summary": inspect.getdoc(kind), "payload": payload}
        schemas |= components
    channel = {
        "address": services_of(request).log.topics.events,
        "description": "The key is the dataset's name. Each dataset's events are in order.",
        "messages": {name: {"$ref": f"#/components/messages/{name}"} for name in messages},
    }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Forebay's events", "version": version("forebay")},
        "defaultContentType": _CONTENT_TYPE,
        "channels": {"events": channel},
        "operations": {"publish": {"action": "send", "channel": {"$ref": "#/channels/events"}}},
        "components": {"messages": messages, "schemas": schemas},
    }


@get("/schemas/{event:str}", **described(needs="nothing", errors=(404,)))
async def event_schema(event: str) -> dict[str, Any]:
    """The JSON Schema of one type of event, such as forebay.load.completed."""
    if (kind := EVENT_TYPES.get(event.removesuffix(".json"))) is None:
        raise NotFoundError("event_type_not_found", "There is no such type. See /asyncapi.json.")
    schema, components = _schema(kind, "#/$defs/{name}")
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "$defs": components,
    }


def _schema(kind: type[Event], references: str) -> tuple[dict[str, Any], dict[str, Any]]:
    (_, data), components = msgspec.json.schema_components(
        [Envelope, kind], ref_template=references
    )
    envelope = components.pop(Envelope.__name__)
    envelope["title"] = kind.type
    envelope["properties"] |= {
        "type": {"const": kind.type},
        "formatversion": {"const": FORMAT},
        "data": data,
    }
    envelope["required"] = [name for name in envelope["properties"] if name != "commandoffset"]
    return envelope, {name: _open(schema) for name, schema in components.items()}


def _open(schema: dict[str, Any]) -> dict[str, Any]:
    """A later release may add fields to any object."""
    return {key: value for key, value in schema.items() if key != "additionalProperties"}
