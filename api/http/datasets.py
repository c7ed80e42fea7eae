"""Declaring datasets, and reading their definitions."""

from litestar import Response, get, put
from msgspec import structs

from forebay.api.contract import (
    ChangeQuery,
    DatasetView,
    DefinitionVersion,
    Done,
    Paging,
    Password,
    Waiting,
)
from forebay.api.http.decoding import body, numeric_cursor, query
from forebay.api.http.openapi import described
from forebay.api.http.services import HttpRequest, services_of
from forebay.projections.history import History
from forebay.schemas.access import OVERSEERS, lacks
from forebay.schemas.commands import Define, SetArchivePassword
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import NotFoundError
from forebay.schemas.events import DatasetDefined
from forebay.schemas.names import check_dataset_name, new_id
from forebay.schemas.pages import Page
from forebay.schemas.settings import MIB
from forebay.streams.log.secrets import keep_secret


@put(
    "/v1/datasets/{name:str}",
    request_max_body_size=2 * MIB,
    **described(
        Waiting,
        ChangeQuery,
        body=DatasetView,
        errors=(409, 413),
        accepted=DatasetView,
        needs=("administer",),
    ),
)
async def put_dataset(request: HttpRequest, name: str) -> Response[DatasetView]:
    """Declare a dataset, or change its definition."""
    services, seconds = services_of(request), query(request, Waiting).wait
    sent = await body(request, DatasetView, "invalid_definition", _wrap_table_schema)
    definition = sent.definition
    command = Define(
        dataset=check_dataset_name(name),
        id=new_id(),
        definition=definition,
        if_version=query(request, ChangeQuery).if_version,
    )
    if not request.user.administers_all:
        await _check_reach(request, name, definition)
    if not await services.carry_out(command, seconds):
        return Response(DatasetView(**structs.asdict(definition), name=name), status_code=202)
    return Response(_view(request, await known_dataset(services.history, name)))


@put(
    "/v1/datasets/{name:str}/archive-password",
    request_max_body_size=MIB,
    **described(Waiting, body=Password, errors=(413,), accepted=Done, needs=("administer",)),
)
async def put_archive_password(request: HttpRequest, name: str) -> Response[Done]:
    """Set or remove the password of the dataset's archives. It can never be read back."""
    services, seconds = services_of(request), query(request, Waiting).wait
    password = (await body(request, Password, "invalid_password")).password
    check_dataset_name(name)
    secret = (
        await keep_secret(services.log, services.settings, name, password) if password else None
    )
    done = await services.carry_out(
        SetArchivePassword(dataset=name, id=new_id(), secret=secret), seconds
    )
    return Response(Done(done), status_code=200 if done else 202)


async def _check_reach(request: HttpRequest, name: str, new: Definition) -> None:
    """A table's name or a foreign key could tell of what lies outside the caller's datasets."""
    dataset = await services_of(request).history.find_dataset(name)
    old = dataset.definition if dataset else None
    place = (old.table_schema, old.table_name) if old else (None, None)
    if (new.table_schema, new.table_name) not in (place, (None, None)):
        raise lacks(["administer"], "every dataset (`*`), as it names a table")
    for key in set(new.schema.keys).difference(old.schema.keys if old else ()):
        if key.kind == "foreign" and not request.user.has(["read"], key.dataset):
            raise lacks(["read"], "the dataset that a foreign key names")


def _wrap_table_schema(sent: object) -> object:
    """A Table Schema by itself is a definition too."""
    return {"schema": sent} if isinstance(sent, dict) and "fields" in sent else sent


@get("/v1/datasets/{name:str}", **described(needs=("upload", *OVERSEERS)))
async def get_dataset(request: HttpRequest, name: str) -> DatasetView:
    """A dataset's definition."""
    return _view(request, await known_dataset(services_of(request).history, name))


@get("/v1/datasets/{name:str}/versions", **described(Paging, needs=OVERSEERS))
async def list_versions(request: HttpRequest, name: str) -> Page[DefinitionVersion]:
    """A dataset's definitions, newest first."""
    history, paging = services_of(request).history, query(request, Paging)
    await known_dataset(history, name)
    page = await history.definitions(name, numeric_cursor(paging.cursor), paging.limit)
    versions = [
        DefinitionVersion(
            version=e.version, at=fact.time, execution=e.execution, definition=e.definition
        )
        for fact in page.items
        if isinstance(e := fact.event, DatasetDefined)
    ]
    return Page(versions, page.next)


@get("/v1/datasets", **described(Paging, needs="token"))
async def list_datasets(request: HttpRequest) -> Page[DatasetView]:
    """The datasets, by name."""
    paging = query(request, Paging)
    page = await services_of(request).history.datasets(
        request.user.patterns(["upload", *OVERSEERS]), paging.cursor, paging.limit
    )
    return Page([_view(request, dataset) for dataset in page.items], page.next)


async def known_dataset(history: History, name: str) -> Dataset:
    if dataset := await history.find_dataset(check_dataset_name(name)):
        return dataset
    raise NotFoundError("dataset_not_found", f"There is no dataset {name}.")


def definition_of(dataset: Dataset) -> Definition:
    if dataset.definition is None:
        raise NotFoundError(
            "dataset_not_found", f"{dataset.name} has no definition: no file has loaded into it."
        )
    return dataset.definition


def _view(request: HttpRequest, dataset: Dataset) -> DatasetView:
    return DatasetView(
        **structs.asdict(definition_of(dataset)),
        name=dataset.name,
        table=dataset.table,
        version=dataset.version,
        inferred=dataset.inferred,
        loads=dataset.loads,
        rows=dataset.rows if request.user.has(OVERSEERS, dataset.name) else None,
        has_table=dataset.has_table,
        last_loaded_at=dataset.last_loaded_at,
        due_at=dataset.due_at,
        late=dataset.late,
        first_format=dataset.first_format,
    )
