"""What users are told of a final fault."""

import structlog

from forebay.schemas.errors import Failure, ForebayError, without_data


def failure_of(error: Exception, **names: object) -> Failure:
    """Anything but Forebay's own errors is a bug, and is logged as one."""
    if isinstance(error, ForebayError):
        return error.failure
    structlog.get_logger().error("work_crashed", **names, **without_data(error))
    return Failure("internal_error", "Forebay has a bug: the worker's log shows where.")
