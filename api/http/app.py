"""The HTTP application."""

from typing import Any

from litestar import Litestar, get
from litestar.datastructures import State

from forebay.api.http import datasets, executions, insight, jobs, monitoring, openapi, rejects, rows
from forebay.api.http.problems import answer_error
from forebay.api.http.services import HttpRequest, Services


@get("/openapi.json", **openapi.described(public=True))
async def openapi_document(request: HttpRequest) -> dict[str, Any]:
    """This document."""
    return openapi.document(request.app)


def create_app(services: Services) -> Litestar:
    return Litestar(
        [
            executions.post_file,
            executions.list_executions,
            executions.list_all_executions,
            executions.get_execution,
            executions.approve_execution,
            executions.terminate_execution,
            executions.rerun_execution,
            jobs.roll_back_execution,
            jobs.delete_execution,
            jobs.roll_back_dataset,
            jobs.rebuild_dataset,
            jobs.verify_dataset,
            jobs.drop_table,
            jobs.adopt_table,
            rejects.list_rejects,
            rejects.list_causes,
            rejects.get_error_file,
            rejects.get_rejected_rows,
            rejects.get_log,
            rows.list_rows,
            rows.export_dataset,
            datasets.put_dataset,
            datasets.put_archive_password,
            datasets.get_dataset,
            datasets.list_datasets,
            insight.preview_file,
            insight.analyse_dataset,
            insight.analyse_load,
            monitoring.health,
            monitoring.readiness,
            monitoring.metrics,
            openapi_document,
        ],
        state=State({"services": services}),
        exception_handlers={Exception: answer_error},
        openapi_config=None,
        logging_config=None,
    )
