"""The file in a request's body, raw or multipart, as a stream."""

import asyncio
from collections.abc import AsyncIterator
from typing import NamedTuple

from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header

from forebay.api.contract import AboutFile
from forebay.api.http.decoding import convert
from forebay.api.http.services import HttpRequest, services_of
from forebay.schemas.errors import AcquisitionError
from forebay.streams.log.uploading import BROKEN_OFF, timed_out


class FileBody(NamedTuple):
    filename: str | None
    pieces: AsyncIterator[bytes]


async def open_file(request: HttpRequest) -> FileBody:
    media_type, parameters = parse_options_header(request.headers.get("content-type", ""))
    if media_type != "multipart/form-data" or not parameters.get("boundary"):
        return FileBody(None, _received(request))
    events = _multipart_events(_received(request), parameters["boundary"])
    settings = services_of(request).settings
    try:
        part = await asyncio.wait_for(anext(events, None), settings.upload_idle_seconds)
    except TimeoutError:
        raise timed_out(settings) from None
    if not isinstance(part, MultipartSegment) or (part.filename is None and part.name != "file"):
        raise _not_one_file()
    return FileBody(convert({"filename": part.filename}, AboutFile).filename, _only_part(events))


async def _received(request: HttpRequest) -> AsyncIterator[bytes]:
    while (message := await request.receive())["type"] == "http.request":
        yield message["body"]
        if not message.get("more_body"):
            return
    raise AcquisitionError(BROKEN_OFF.code, BROKEN_OFF.message)


async def _multipart_events(body: AsyncIterator[bytes], boundary: str) -> AsyncIterator[object]:
    try:
        with PushMultipartParser(boundary) as parser:
            async for piece in body:
                for event in parser.parse(piece) if piece else ():
                    yield event
    except MultipartError as error:
        raise AcquisitionError(
            "invalid_multipart", f"The multipart body is broken: {error}"
        ) from None


async def _only_part(events: AsyncIterator[object]) -> AsyncIterator[bytes]:
    async for event in events:
        if isinstance(event, MultipartSegment):
            raise _not_one_file()
        if isinstance(event, bytes | bytearray):
            yield bytes(event)


def _not_one_file() -> AcquisitionError:
    return AcquisitionError(
        "not_one_file", "A multipart body must be one file and no more. Options go in the query."
    )
