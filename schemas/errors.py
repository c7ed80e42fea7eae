"""Errors with stable codes. Each message gives the facts and the next step."""

import traceback

from msgspec import Struct

# An event's message in place of one that may quote the file. The validations topic has that.
SEE_HISTORY = "The execution's history has the details, which may quote the file."
ERASED = "The details were erased with the data."


class Failure(Struct, frozen=True):
    """An error as it is stored and sent."""

    code: str
    message: str


class ForebayError(Exception):
    """A final fault: trying again changes nothing."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message

    @property
    def failure(self) -> Failure:
        return Failure(self.code, self.message)


class UsageError(ForebayError):
    """The request or the settings are wrong."""


class UnauthorizedError(ForebayError):
    pass


class ForbiddenError(ForebayError):
    """The token is valid, but lacks a role."""


class BusyError(ForebayError):
    """The sender, or the server, has as much open as a setting allows."""


class GoneError(ForebayError):
    pass


class NotReadyError(ForebayError):
    pass


class NotFoundError(ForebayError):
    pass


class RefusedError(ForebayError):
    """The request is well formed, but the dataset's state forbids it."""


class LimitError(ForebayError):
    """The request is larger than a setting allows."""


class AcquisitionError(ForebayError):
    """The file's bytes cannot be had: a cut-off archive, a wrong password."""


class FileError(ForebayError):
    """The file cannot be read as a table of this dataset. The message may quote its data."""


class NotDataError(FileError):
    """The file holds no table at all. In an archive, such a member is passed over."""


class LoadError(ForebayError):
    """PostgreSQL will not take the change."""


class UnavailableError(Exception):
    """A passing fault: Kafka or PostgreSQL cannot serve just now."""


def without_data(error: Exception) -> dict[str, str]:
    """A bug, for the log. The exception's own message may quote a file."""
    return {"error": type(error).__name__, "at": "".join(traceback.format_tb(error.__traceback__))}
