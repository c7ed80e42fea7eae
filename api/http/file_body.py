"""The file in a request's body, raw or multipart, as a stream."""

import asyncio
import base64
import hashlib
import re
from collections.abc import AsyncIterator
from typing import NamedTuple

from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header

from forebay.api.contract import AboutFile
from forebay.api.http.decoding import convert
from forebay.api.http.services import HttpRequest, services_of
from forebay.schemas.errors import AcquisitionError, UsageError
from forebay.streams.log.uploading import BROKEN_OFF, timed_out


class FileBody(NamedTuple):
    filename: str | None
    pieces: AsyncIterator[bytes]


async def open_file(request: HttpRequest) -> FileBody:
    media_type, parameters = parse_options_header(request.headers.get("content-type", ""))
    if media_type != "multipart/form-data" or not parameters.get("boundary"):
        return FileBody(None, _as_digested(request))
    events = _multipart_events(_as_digested(request), parameters["boundary"])
    settings = services_of(request).settings
    try:
        part = await asyncio.wait_for(anext(events, None), settings.upload_idle_seconds)
    except TimeoutError:
        raise timed_out(settings) from None
    if not isinstance(part, MultipartSegment) or (part.filename is None and part.name != "file"):
        raise _not_one_file()
    return FileBody(convert({"filename": part.filename}, AboutFile).filename, _only_part(events))


async def received(request: HttpRequest) -> AsyncIterator[bytes]:
    while (message := await request.receive())["type"] == "http.request":
        yield message["body"]
        if not message.get("more_body"):
            return
    raise AcquisitionError(BROKEN_OFF.code, BROKEN_OFF.message)


def _as_digested(request: HttpRequest) -> AsyncIterator[bytes]:
    """The body, held to any Content-Digest (RFC 9530)."""
    body = received(request)
    if (header := request.headers.get("content-digest")) is None:
        return body
    digests = re.findall(r"(?:^|,)\s*sha-(256|512)=:([A-Za-z0-9+/=]*):", header)
    if not digests:
        raise UsageError(
            "invalid_digest", "Content-Digest must be like sha-256=:BASE64:, or sha-512."
        )
    error = AcquisitionError(
        "digest_mismatch", "The body does not match its Content-Digest. Send it again."
    )
    for bits, expected in dict(digests).items():
        body = checked(body, f"sha{bits}", expected, error)
    return body


async def checked(
    pieces: AsyncIterator[bytes], algorithm: str, in_base64: str, mismatch: Exception
) -> AsyncIterator[bytes]:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    async for piece in pieces:
        digest.update(piece)
        yield piece
    if base64.b64encode(digest.digest()).decode().rstrip("=") != in_base64.rstrip("="):
        raise mismatch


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
