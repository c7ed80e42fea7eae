"""The many ways that unpacking libraries fail, as a few errors with stable codes."""

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from forebay.schemas.errors import AcquisitionError, ForebayError

T = TypeVar("T")
Password = TypeVar("Password", str, bytes)

REPACK = "Pack the files again as an ordinary zip or 7z archive."
_SET_PASSWORD = "for the dataset, or for the server in FOREBAY_ARCHIVE_PASSWORD"


class CorruptError(AcquisitionError):
    def __init__(self, kind: str, fault: str = "is damaged or cut off") -> None:
        super().__init__(
            "archive_corrupt", f"The {kind} data {fault}. Check the file and send it again."
        )


def unsupported(kind: str) -> AcquisitionError:
    return AcquisitionError(
        "archive_unsupported",
        f"The {kind} archive uses a method of compression or encryption that Forebay cannot "
        f"read. {REPACK}",
    )


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Blames the data for what goes wrong inside. Never read the incoming stream in here."""
    try:
        yield
    except (ForebayError, MemoryError):
        raise
    except NotImplementedError as error:
        raise unsupported(kind) from error
    except Exception as error:
        # A full disk is this machine's fault; a seek to a nonsensical offset is the file's.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise CorruptError(kind) from error


def unlock(kind: str, passwords: Sequence[Password], attempt: Callable[[Password], T]) -> T:
    """The result of the first attempt to succeed. A wrong password looks just like damage."""
    if not passwords:
        raise AcquisitionError(
            "password_needed", f"The {kind} archive is encrypted. Set its password {_SET_PASSWORD}."
        )
    for password in passwords:
        with suppress(CorruptError), decoding(kind):
            return attempt(password)
    raise AcquisitionError(
        "wrong_password",
        f"The password does not open the {kind} archive. Set the right one {_SET_PASSWORD}. "
        "If it is right, the archive is damaged: send it again.",
    )
