"""Requests to the API, its errors, and trying again."""

import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from forebay.api.contract import ProblemDocument
from forebay.schemas.automation.views import JobView
from forebay.schemas.errors import ForebayError, UsageError
from forebay.schemas.execution import Execution
from forebay.schemas.pages import Page
from forebay.schemas.settings import is_loopback

T = TypeVar("T")

_TIMEOUT = httpx.Timeout(120, connect=10)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5
_APPEARING_PAUSE = 0.25
_PASSING = (429, 502, 503, 504)


class ServerError(ForebayError):
    """The server has refused a request."""

    def __init__(self, problem: ProblemDocument, location: str | None = None) -> None:
        super().__init__(problem.code, problem.detail)
        self.status = problem.status
        self.location = location
        self.execution = problem.execution
        self.job = problem.job


class NotLoadedError(ForebayError):
    """An execution has failed, was terminated, or waits for approval."""

    def __init__(self, execution: Execution) -> None:
        reason = execution.error
        waits = " ".join(["It waits for approval.", *(hold.message for hold in execution.holds)])
        super().__init__(
            *((reason.code, reason.message) if reason else ("waiting_for_approval", waits))
        )
        self.execution = execution


class JobFailedError(ForebayError):
    """A stage's or a scenario's job has completed with an error."""

    def __init__(self, job: JobView) -> None:
        assert job.error is not None
        super().__init__(job.error.code, job.error.message)
        self.job = job


class NoAnswerError(ForebayError):
    pass


class Transport:
    def __init__(self, url: str, token: str, ca_file: str | None, retry_seconds: float) -> None:
        self.url = url.rstrip("/")
        self._retry_seconds = retry_seconds
        self._has_answered = False
        try:
            self.is_local = is_loopback(httpx.URL(url).host)
            self._http = httpx.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {token}"},
                timeout=_TIMEOUT,
                # Loading the trusted certificates takes longer than a small load does.
                verify=not url.lower().startswith("http://")
                and ssl.create_default_context(cafile=ca_file),
                # A proxy cannot reach this machine's loopback, and should not see its token.
                trust_env=not self.is_local,
            )
        except (httpx.InvalidURL, UnicodeError, OSError) as error:
            raise UsageError(
                "invalid_setting", f"The URL, token or CA file is wrong: {error}"
            ) from None

    def close(self) -> None:
        self._http.close()

    def call(
        self, method: str, path: str, kind: type[T], query: Mapping[str, Any], **request: Any
    ) -> T:
        def once() -> T:
            with self.answer(method, path, query, **request) as response:
                return msgspec.json.decode(response.read(), type=kind)

        return self.patiently(once) if method == "GET" else once()

    def carry_out(
        self, method: str, path: str, kind: type[T], query: Mapping[str, Any], **request: Any
    ) -> T:
        """For a change that must have taken effect when this returns."""
        with self.answer(method, path, query, **request) as response:
            if response.status_code == 202:
                raise ForebayError(
                    "no_worker", "The request is logged, but no worker has carried it out yet."
                )
            return msgspec.json.decode(response.read(), type=kind)

    def follow(self, path: str, kind: type[T], seconds: float) -> T | None:
        """An execution or a job. None while it is accepted, but no worker has taken it up."""
        try:
            return self.call("GET", path, kind, {"wait": seconds})
        except ServerError as error:
            if error.status != 404:
                raise
        time.sleep(_APPEARING_PAUSE)
        return None

    def items(self, path: str, kind: type[Page[T]], page_size: int, /, **query: Any) -> Iterator[T]:
        cursor = None
        while True:
            page = self.call(
                "GET", path, kind, {**query, "limit": min(page_size, 1000), "cursor": cursor}
            )
            yield from page.items
            if (cursor := page.next) is None:
                return

    def patiently(self, attempt: Callable[[], T]) -> T:
        """For what is safe to repeat. If nothing has ever answered, the URL is likely wrong."""
        pause, deadline = _FIRST_PAUSE, None
        while True:
            try:
                return attempt()
            except (NoAnswerError, ServerError) as error:
                passing = (
                    _is_passing(error) if isinstance(error, ServerError) else self._has_answered
                )
                deadline = deadline or time.monotonic() + self._retry_seconds
                if not passing or time.monotonic() + pause > deadline:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    @contextmanager
    def answer(
        self, method: str, path: str, query: Mapping[str, Any], **request: Any
    ) -> Iterator[httpx.Response]:
        given = {name: value for name, value in query.items() if value is not None}
        try:
            with self._http.stream(method, path, params=given, **request) as response:
                self._has_answered = True
                if not response.is_success:
                    raise ServerError(_problem(response), response.headers.get("location"))
                yield response
        except httpx.TransportError as error:
            self._has_answered |= isinstance(
                error, httpx.ReadError | httpx.WriteError | httpx.RemoteProtocolError
            )
            reason = str(error).rstrip(".") or type(error).__name__
            raise NoAnswerError("no_answer", f"{self.url} did not answer: {reason}.") from None
        except msgspec.DecodeError:
            raise ForebayError(
                "not_forebay", f"{self.url} does not answer as Forebay does."
            ) from None


def _is_passing(error: ServerError) -> bool:
    return error.status in _PASSING or error.code in ("offset_mismatch", "upload_timed_out")


def _problem(response: httpx.Response) -> ProblemDocument:
    status = response.status_code
    # HEAD has no body, and a proxy in front has words of its own.
    if response.request.method == "HEAD" or (
        status in _PASSING and "json" not in response.headers.get("content-type", "")
    ):
        return ProblemDocument(
            response.reason_phrase, status, "refused", f"The server answered {status}."
        )
    return msgspec.json.decode(response.read(), type=ProblemDocument)


def path_of(*segments: str) -> str:
    return "/v1/" + "/".join(quote(segment, safe="") for segment in segments)
