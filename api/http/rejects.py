"""An execution's rejects: as lists, summed up, and as files."""

from litestar import get
from litestar.response import Stream

from forebay.api.contract import MemberQuery, Paging
from forebay.api.http import reject_files
from forebay.api.http.decoding import numeric_cursor, query
from forebay.api.http.downloads import download
from forebay.api.http.execution_log import execution_log
from forebay.api.http.openapi import FILE_TYPE, described
from forebay.api.http.services import HttpRequest, services_of
from forebay.schemas.access import OVERSEERS
from forebay.schemas.pages import Page
from forebay.schemas.validations import Cause, Reject, RejectFilter


@get(
    "/v1/executions/{id:str}/rejects",
    **described(Paging, RejectFilter, needs=("upload", *OVERSEERS)),
)
async def list_rejects(request: HttpRequest, id: str) -> Page[Reject]:
    """An execution's bad and ugly rows, in file order. They appear while it runs."""
    history, paging = services_of(request).history, query(request, Paging)
    chosen, after = query(request, RejectFilter), numeric_cursor(paging.cursor)
    return await history.rejects(await history.execution(id), after, paging.limit, chosen)


@get("/v1/executions/{id:str}/causes", **described(needs=("upload", *OVERSEERS)))
async def list_causes(request: HttpRequest, id: str) -> Page[Cause]:
    """An execution's rejects, summed up by field and code. The commonest come first."""
    history = services_of(request).history
    return Page(await history.causes(await history.execution(id)), None)


@get(
    "/v1/executions/{id:str}/error-file",
    **described(files=["text/plain"], needs=("upload", *OVERSEERS)),
)
async def get_error_file(request: HttpRequest, id: str) -> Stream:
    """Each reject's message and original record, as CSV that is safe in a spreadsheet."""
    history = services_of(request).history
    execution = await history.execution(id)
    pieces = reject_files.error_file(history, execution)
    return await download(pieces, f"Error log for {execution.dataset}.txt", "text/plain")


@get(
    "/v1/executions/{id:str}/rejected-rows",
    **described(MemberQuery, errors=(409,), files=[FILE_TYPE], needs=("upload", *OVERSEERS)),
)
async def get_rejected_rows(request: HttpRequest, id: str) -> Stream:
    """The rejected rows under their header, as the file had them: to correct and post again."""
    history = services_of(request).history
    execution = await history.execution(id)
    extension, pieces = await reject_files.rejected_rows(
        history, execution, query(request, MemberQuery).member
    )
    return await download(pieces, f"Rejected rows of {execution.dataset}.{extension}", FILE_TYPE)


@get("/v1/executions/{id:str}/log", **described(files=["text/plain"], needs=("execute",)))
async def get_log(request: HttpRequest, id: str) -> Stream:
    """What happened to an execution, in time order."""
    history = services_of(request).history
    execution = await history.execution(id)
    return await download(
        execution_log(history, execution), f"Log of {execution.id}.txt", "text/plain"
    )
