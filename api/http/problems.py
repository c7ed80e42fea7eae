"""Every error as a problem document."""

from http import HTTPStatus

import structlog
from litestar import Response
from litestar.exceptions import HTTPException

from forebay.api.contract import ProblemDocument
from forebay.api.http.services import HttpRequest
from forebay.schemas import errors
from forebay.schemas.automation.views import JobView
from forebay.schemas.errors import Failure, ForebayError, UnavailableError, without_data
from forebay.schemas.execution import Execution

MEDIA_TYPE = "application/problem+json"
CHECKSUM_MISMATCH = 460

_STATUSES: dict[type[ForebayError], int] = {
    errors.UsageError: 400,
    errors.AcquisitionError: 400,
    errors.UnauthorizedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.GoneError: 410,
    errors.BusyError: 429,
    errors.RefusedError: 409,
    errors.LimitError: 413,
    errors.NotReadyError: 503,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "5"},
}


class RefusedExecutionError(Exception):
    def __init__(self, failure: Failure, execution: Execution, status: int = 409) -> None:
        self.failure, self.execution, self.status = failure, execution, status


class StatusError(ForebayError):
    """For a status that a protocol lays down."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(code, message)
        self.status = status


def phrase(status: int) -> str:
    return "Checksum Mismatch" if status == CHECKSUM_MISMATCH else HTTPStatus(status).phrase


def problem(
    status: int, failure: Failure, execution: Execution | None = None, job: JobView | None = None
) -> Response[ProblemDocument]:
    document = ProblemDocument(
        phrase(status), status, failure.code, failure.message, execution, job
    )
    return Response(
        document, status_code=status, media_type=MEDIA_TYPE, headers=dict(_HEADERS.get(status, {}))
    )


def answer_error(request: HttpRequest, error: Exception) -> Response[ProblemDocument]:
    if isinstance(error, RefusedExecutionError):
        return problem(error.status, error.failure, error.execution)
    if isinstance(error, StatusError):
        return problem(error.status, error.failure)
    if isinstance(error, ForebayError):
        return problem(_STATUSES.get(type(error), 422), error.failure)
    if isinstance(error, UnavailableError):
        structlog.get_logger().warning("request_unavailable", reason=str(error))
        return problem(
            503, Failure("unavailable", "Kafka or PostgreSQL is away. Try again shortly.")
        )
    if isinstance(error, HTTPException) and error.status_code < 500:
        code = HTTPStatus(error.status_code).name.lower()
        response = problem(error.status_code, Failure(code, error.detail))
        response.headers.update(error.headers or {})
        return response
    structlog.get_logger().error("request_crashed", path=request.url.path, **without_data(error))
    return problem(
        500, Failure("internal_error", "Forebay has a bug: the server's log shows where.")
    )
