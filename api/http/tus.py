"""Resumable uploads, by tus 1.0. An upload's id is its execution's."""

import base64
import re
from collections.abc import AsyncIterator
from email.utils import format_datetime
from functools import partial
from typing import Any

import structlog
from litestar import Response, delete, head, patch, post, route
from litestar.types import Message, Scope

from forebay.api.http.admitting import IDEMPOTENCY_KEY, LOAD_OPTIONS, admit, while_wanted
from forebay.api.http.decoding import known_only
from forebay.api.http.file_body import checked, received
from forebay.api.http.limits import too_many
from forebay.api.http.openapi import PART, PART_TYPE, described
from forebay.api.http.problems import CHECKSUM_MISMATCH, StatusError
from forebay.api.http.services import HttpRequest, Services, services_of
from forebay.schemas.access import lacks
from forebay.schemas.commands import Answered, ResumeUpload, Terminate
from forebay.schemas.errors import (
    GoneError,
    LimitError,
    NotFoundError,
    NotReadyError,
    RefusedError,
    UsageError,
)
from forebay.schemas.execution import Execution, Resumable
from forebay.schemas.names import new_id
from forebay.schemas.resuming import OVERTAKEN, open_upload
from forebay.streams.log.uploading import check_size

PATH, VERSION = "/v1/uploads", "1.0.0"
_EXTENSIONS = "creation,creation-defer-length,checksum,termination,expiration"
_ALGORITHMS = ("sha1", "sha256", "sha512", "md5")
# What browsers' clients add by themselves.
_IGNORED = ("filetype", "type", "name", "relativePath")
_MAX_METADATA = 8192
# Long enough for a dead worker's datasets to move to another.
_OWNER_SECONDS = 20


def _options(
    *headers: str, status: int, errors: tuple[int, ...], body: type | None = None
) -> dict[str, Any]:
    named = ("Tus-Resumable", *headers)
    return described(
        needs=("upload",), headers=named, statuses=[status], errors=(410, 412, *errors), body=body
    )


@route(PATH, http_method="OPTIONS", status_code=204, **described(needs="nothing", statuses=[204]))
async def describe_uploads(request: HttpRequest) -> Response[None]:
    """What this server has of tus."""
    offered = {
        "Tus-Extension": _EXTENSIONS,
        "Tus-Checksum-Algorithm": ",".join(_ALGORITHMS),
        "Tus-Max-Size": str(services_of(request).settings.max_upload_bytes),
    }
    return Response(None, status_code=204, headers=offered)


@post(
    PATH,
    **described(
        needs="token",
        headers=[
            "Tus-Resumable",
            "Upload-Length",
            "Upload-Defer-Length",
            "Upload-Metadata",
            IDEMPOTENCY_KEY,
        ],
        statuses=[201],
        errors=(409, 412, 413, 429),
    ),
)
async def create_upload(request: HttpRequest) -> Response[bytes]:
    """Begin a resumable upload. `dataset` and any option of a load go in Upload-Metadata."""
    services, metadata = services_of(request), request.headers.get("upload-metadata", "")
    _check_version(request)
    length = _number(request, "Upload-Length")
    if request.headers.get("upload-defer-length") != ("1" if length is None else None):
        raise UsageError("invalid_upload", "Send either Upload-Length or `Upload-Defer-Length: 1`.")
    check_size(length or 0, services.settings)
    given = _decoded(metadata)
    if not (name := given.pop("dataset", None)):
        raise UsageError("invalid_upload", "Upload-Metadata must have `dataset`.")
    if not request.user.has(["upload"], name):
        raise lacks(["upload"], "that dataset")
    _, wanted = await admit(request, name, known_only(given.items(), LOAD_OPTIONS))
    if await services.history.open_uploads(wanted.sender) >= (
        most := services.settings.max_uploads_per_sender
    ):
        raise too_many("uploads", most)

    created = (await services.resumables.create(name, wanted, length, metadata)).execution
    look = partial(services.history.find_execution, created)
    if (execution := await services.history.wait(created, look, bool, _OWNER_SECONDS)) is None:
        raise _no_worker()
    structlog.get_logger().info(
        "upload_created", dataset=name, execution=created, sender=wanted.sender
    )
    headers = {**_progress(execution), "Location": f"{PATH}/{created}"}
    return Response(b"", status_code=201, headers=headers, media_type="text/plain")


@head(f"{PATH}/{{id:str}}", **_options(status=200, errors=()))
async def find_offset(request: HttpRequest, id: str) -> Response[None]:
    """Where to go on. Any request that is still sending can add nothing more."""
    services, execution = services_of(request), await _upload(request, id)
    if open_upload(execution):
        await _carry_out(
            services, ResumeUpload(dataset=execution.dataset, execution=id, id=new_id())
        )
        execution = await _upload(request, id)
    resumable = _resumable(execution)
    size = (
        {"Upload-Defer-Length": "1"}
        if resumable.length is None
        else {"Upload-Length": str(resumable.length)}
    )
    more = {**size, "Upload-Metadata": resumable.metadata, "Cache-Control": "no-store"}
    return Response(None, status_code=200, headers=_progress(execution) | more)


async def _append(request: HttpRequest, id: str) -> Response[None]:
    services, execution = services_of(request), await _upload(request, id)
    if request.headers.get("content-type") != PART_TYPE:
        raise StatusError(415, "invalid_upload", f"The Content-Type must be {PART_TYPE}.")
    start, offset = _resumable(execution), _number(request, "Upload-Offset")
    if offset is None:
        raise UsageError("invalid_upload", "Upload-Offset is missing.")
    if offset != start.received:
        raise RefusedError(OVERTAKEN.code, OVERTAKEN.message)
    length = _length(request, start)
    limit = services.settings.max_upload_bytes if length is None else length
    _check_room(start.received + (request.content_length or 0), limit)

    def check(now: Execution) -> None:
        if _resumable(now).generation != start.generation:
            raise RefusedError(OVERTAKEN.code, OVERTAKEN.message)

    pieces = _within(while_wanted(services, id, received(request), check), start.received, limit)
    if checksum := request.headers.get("upload-checksum"):
        algorithm, _, expected = checksum.partition(" ")
        if algorithm not in _ALGORITHMS:
            raise UsageError("invalid_upload", f"A checksum is one of {', '.join(_ALGORITHMS)}.")
        mismatch = StatusError(
            CHECKSUM_MISMATCH, "checksum_mismatch", "The part was damaged. Send it again."
        )
        pieces = checked(pieces, algorithm, expected, mismatch)
    if start.received == start.length:  # a repeat of the last request, with nothing in it
        return Response(None, status_code=204, headers=_progress(execution))
    with services.uploads.taken_by(request.user.name):
        last = await services.resumables.append(
            execution, start, length, pieces, whole_or_nothing=bool(checksum)
        )
    await _carry_out(services, last)
    return Response(None, status_code=204, headers=_progress(execution, last.after))


async def _cancel(request: HttpRequest, id: str) -> Response[None]:
    execution = await _upload(request, id)
    if not open_upload(execution):
        raise RefusedError(
            "upload_complete", "The upload is complete. Terminate its execution, or roll it back."
        )
    command = Terminate(dataset=execution.dataset, execution=id, id=new_id(), by=request.user.name)
    await _carry_out(services_of(request), command)
    return Response(None, status_code=204)


_PART_HEADERS = ("Upload-Offset", "Upload-Length", "Upload-Checksum")
_PART_ERRORS = (409, 413, 415, 429, CHECKSUM_MISMATCH)


@patch(
    f"{PATH}/{{id:str}}",
    request_max_body_size=None,
    **_options(*_PART_HEADERS, status=204, errors=_PART_ERRORS, body=PART),
)
async def append_to_upload(request: HttpRequest, id: str) -> Response[None]:
    """Add bytes. With the last of them the file loads: follow /v1/executions/{id}."""
    return await _append(request, id)


@delete(f"{PATH}/{{id:str}}", status_code=200, **_options(status=204, errors=(409,)))
async def cancel_upload(request: HttpRequest, id: str) -> Response[None]:
    """Give an unfinished upload up."""
    return await _cancel(request, id)


@post(
    f"{PATH}/{{id:str}}",
    request_max_body_size=None,
    **_options(
        "X-HTTP-Method-Override", *_PART_HEADERS, status=204, errors=_PART_ERRORS, body=PART
    ),
)
async def override_method(request: HttpRequest, id: str) -> Response[None]:
    """For clients that cannot send PATCH or DELETE."""
    methods = {"PATCH": _append, "DELETE": _cancel}
    if (method := methods.get(request.headers.get("x-http-method-override", ""))) is None:
        raise UsageError("invalid_upload", "X-HTTP-Method-Override must be PATCH or DELETE.")
    return await method(request, id)


async def _upload(request: HttpRequest, id: str) -> Execution:
    _check_version(request)
    execution = await services_of(request).history.execution(id)
    _resumable(execution)
    return execution


def _resumable(execution: Execution) -> Resumable:
    upload = execution.upload
    if upload is None or upload.resumable is None or upload.id != execution.id:
        raise NotFoundError("upload_not_found", "There is no resumable upload with that id.")
    if execution.error and not upload.content:
        raise GoneError(execution.error.code, execution.error.message)
    return upload.resumable


def _progress(execution: Execution, now: Resumable | None = None) -> dict[str, str]:
    now = now or _resumable(execution)
    headers = {"Upload-Offset": str(now.received), "Forebay-Execution": execution.id}
    if now.received != now.length:
        headers["Upload-Expires"] = format_datetime(now.expires_at, usegmt=True)
    return headers


async def _carry_out(services: Services, command: Answered) -> None:
    if not await services.carry_out(command, _OWNER_SECONDS):
        raise _no_worker()


def _no_worker() -> NotReadyError:
    return NotReadyError("no_worker", "No worker has answered. Try again shortly.")


def _check_version(request: HttpRequest) -> None:
    if request.headers.get("tus-resumable") != VERSION:
        raise StatusError(412, "tus_version", f"Send `Tus-Resumable: {VERSION}`.")


def _number(request: HttpRequest, header: str) -> int | None:
    text = request.headers.get(header)
    if text is not None and not re.fullmatch(r"[0-9]{1,18}", text):
        raise UsageError("invalid_upload", f"{header} must be a number of bytes.")
    return None if text is None else int(text)


def _length(request: HttpRequest, start: Resumable) -> int | None:
    if (length := _number(request, "Upload-Length")) is None:
        return start.length
    if start.length not in (None, length) or length < start.received:
        raise UsageError("invalid_upload", "Upload-Length cannot change, or be less than has come.")
    check_size(length, services_of(request).settings)
    return length


def _check_room(size: int, limit: int) -> None:
    if size > limit:
        raise LimitError("upload_too_large", f"The upload cannot have more than {limit:,} bytes.")


async def _within(pieces: AsyncIterator[bytes], size: int, limit: int) -> AsyncIterator[bytes]:
    async for piece in pieces:
        _check_room(size := size + len(piece), limit)
        yield piece


def _decoded(metadata: str) -> dict[str, str]:
    if len(metadata) > _MAX_METADATA:
        raise UsageError("invalid_upload", f"Upload-Metadata has at most {_MAX_METADATA} bytes.")
    pairs = (pair.strip().partition(" ") for pair in metadata.split(",") if pair.strip())
    try:
        given = {key: base64.b64decode(value, validate=True).decode() for key, _, value in pairs}
    except ValueError:
        raise UsageError(
            "invalid_upload", "Each value in Upload-Metadata must be UTF-8 in Base64."
        ) from None
    if "name" in given:
        given.setdefault("filename", given["name"])
    return {key: value for key, value in given.items() if key not in _IGNORED}


async def add_version(message: Message, scope: Scope) -> None:
    """tus wants it on every answer, errors too."""
    if message["type"] == "http.response.start" and scope["path"].startswith(PATH):
        version = VERSION.encode()
        message["headers"] = [
            *message["headers"],
            (b"tus-resumable", version),
            (b"tus-version", version),
        ]
