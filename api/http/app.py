"""The HTTP application."""

from typing import Any

from litestar import Litestar, get
from litestar.datastructures import State
from litestar.handlers import HTTPRouteHandler

from forebay.api.http import (
    asyncapi,
    console,
    datasets,
    event_stream,
    executions,
    insight,
    jobs,
    monitoring,
    openapi,
    operations,
    overview,
    recipes,
    rejects,
    rows,
    runs,
    schedules,
    sessions,
    tokens,
    tus,
)
from forebay.api.http.problems import answer_error
from forebay.api.http.services import HttpRequest, Services


@get("/openapi.json", **openapi.described(needs="nothing"))
async def openapi_document(request: HttpRequest) -> dict[str, Any]:
    """This document."""
    return openapi.document(request.app)


def create_app(services: Services) -> Litestar:
    modules = (
        executions,
        tus,
        jobs,
        rejects,
        rows,
        datasets,
        insight,
        operations,
        schedules,
        runs,
        event_stream,
        tokens,
        monitoring,
        overview,
        sessions,
        asyncapi,
        console,
    )
    routes = [
        each
        for module in modules
        for each in vars(module).values()
        if isinstance(each, HTTPRouteHandler)
    ]
    return Litestar(
        [*routes, *recipes.ROUTES, *schedules.ROUTES, openapi_document],
        before_send=[tus.add_version],
        state=State({"services": services}),
        exception_handlers={Exception: answer_error},
        openapi_config=None,
        logging_config=None,
    )
