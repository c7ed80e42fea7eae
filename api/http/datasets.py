"""Declaring datasets, and reading their definitions."""

from functools import partial

from litestar import Response, get, put
from msgspec import structs

from forebay.api.contract import DatasetView, Paging, Waiting
from forebay.api.http.decoding import body, query
from forebay.api.http.openapi import described
from forebay.api.http.services import HttpRequest, services_of
from forebay.projections.history import History
from forebay.schemas.commands import Define
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import NotFoundError, RefusedError
from forebay.schemas.names import check_dataset_name, new_id
from forebay.schemas.pages import Page
from forebay.schemas.settings import MIB


@put(
    "/v1/datasets/{name:str}",
    request_max_body_size=2 * MIB,
    **described(Waiting, body=DatasetView, errors=(409, 413), accepted=DatasetView),
)
async def put_dataset(request: HttpRequest, name: str) -> Response[DatasetView]:
    """Declare a dataset, or change its definition."""
    services, seconds = services_of(request), query(request, Waiting).wait
    sent = await body(request, DatasetView, "invalid_definition")
    definition = Definition(**{part: getattr(sent, part) for part in Definition.__struct_fields__})
    command = Define(dataset=check_dataset_name(name), id=new_id(), definition=definition)
    await services.log.command(command)
    history = services.history
    answers = await history.wait(command.id, partial(history.answers, command.id), bool, seconds)
    if not answers:
        return Response(DatasetView(**structs.asdict(definition), name=name), status_code=202)
    if error := answers[0]:
        raise RefusedError(error.code, error.message)
    return Response(_view(await known_dataset(history, name)))


@get("/v1/datasets/{name:str}", **described(errors=(404,)))
async def get_dataset(request: HttpRequest, name: str) -> DatasetView:
    """A dataset's definition."""
    return _view(await known_dataset(services_of(request).history, name))


@get("/v1/datasets", **described(Paging))
async def list_datasets(request: HttpRequest) -> Page[DatasetView]:
    """The datasets, by name."""
    paging = query(request, Paging)
    page = await services_of(request).history.datasets(paging.cursor, paging.limit)
    return Page([_view(dataset) for dataset in page.items], page.next)


async def known_dataset(history: History, name: str) -> Dataset:
    if dataset := await history.find_dataset(check_dataset_name(name)):
        return dataset
    raise NotFoundError("dataset_not_found", f"There is no dataset {name}.")


def _view(dataset: Dataset) -> DatasetView:
    if dataset.definition is None:
        raise NotFoundError(
            "dataset_not_found", f"{dataset.name} has no definition: no file has loaded into it."
        )
    return DatasetView(
        **structs.asdict(dataset.definition),
        name=dataset.name,
        table=dataset.table,
        version=dataset.version,
        inferred=dataset.inferred,
        first_format=dataset.first_format,
    )
