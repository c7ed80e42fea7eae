"""A client of the HTTP API."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from forebay.api.contract import Done, ProblemDocument
from forebay.schemas.errors import ForebayError, UsageError
from forebay.schemas.execution import Execution
from forebay.schemas.insight import Analysis, Preview
from forebay.schemas.pages import Page
from forebay.schemas.validations import Reject

T = TypeVar("T")

_TIMEOUT = httpx.Timeout(120, connect=10)


class Client:
    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        try:
            self._http = httpx.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {token}"},
                timeout=_TIMEOUT,
                # Loading the trusted certificates takes longer than a small load does.
                verify=not url.startswith("http://"),
                # A proxy cannot reach this machine's loopback, and should not see its token.
                trust_env=httpx.URL(url).host not in ("127.0.0.1", "localhost", "::1"),
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise UsageError("invalid_setting", f"The URL or the token is wrong: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def post_file(
        self, dataset: str, content: Iterable[bytes], size: int | None, query: Mapping[str, Any]
    ) -> Execution:
        """The execution as it stands after `wait`, even if it has failed."""
        headers = {} if size is None else {"Content-Length": str(size)}
        path = _path("datasets", dataset, "files")
        try:
            return self._call("POST", path, Execution, query, content=content, headers=headers)
        except ServerError as error:
            if error.execution is None:
                raise
            return error.execution

    def execution(self, execution_id: str, wait: float = 0) -> Execution:
        return self._call("GET", _path("executions", execution_id), Execution, {"wait": wait})

    def follow(self, known: Execution, wait: float) -> Execution:
        """Like `execution`, for one that was accepted but that no worker may have taken up yet."""
        try:
            return self.execution(known.id, wait)
        except ServerError as error:
            if error.status not in (404, 503):
                raise
        time.sleep(wait)
        return known

    def history(self, dataset: str | None = None, page_size: int = 50) -> Iterator[Execution]:
        """One dataset's or all, newest first."""
        path = _path("datasets", dataset, "executions") if dataset else _path("executions")
        return self._items(path, Page[Execution], page_size)

    def rejects(self, execution_id: str, page_size: int = 1000) -> Iterator[Reject]:
        return self._items(_path("executions", execution_id, "rejects"), Page[Reject], page_size)

    def preview(self, content: Iterable[bytes], query: Mapping[str, Any]) -> Preview:
        return self._call("POST", _path("preview"), Preview, query, content=iter(content))

    def analysis(
        self, *, dataset: str | None = None, execution: str | None = None, field: str | None = None
    ) -> Analysis:
        """Of a dataset, or of one execution's rows."""
        subject = ("datasets", dataset) if dataset else ("executions", execution or "")
        return self._call(
            "GET", _path(*subject, "analysis"), Analysis, {"field": field}, timeout=None
        )

    def set_archive_password(self, dataset: str, password: str | None) -> None:
        path = _path("datasets", dataset, "archive-password")
        self._call("PUT", path, Done, {}, json={"password": password})

    def _items(self, path: str, kind: type[Page[T]], page_size: int) -> Iterator[T]:
        cursor = None
        while True:
            page = self._call("GET", path, kind, {"limit": min(page_size, 1000), "cursor": cursor})
            yield from page.items
            if (cursor := page.next) is None:
                return

    def _call(
        self, method: str, path: str, kind: type[T], query: Mapping[str, Any], **request: Any
    ) -> T:
        given = {name: value for name, value in query.items() if value is not None}
        try:
            response = self._http.request(method, path, params=given, **request)
        except httpx.TransportError as error:
            raise ForebayError("no_answer", f"{self.url} did not answer: {error}") from None
        try:
            if response.is_success:
                return msgspec.json.decode(response.content, type=kind)
            raise ServerError(msgspec.json.decode(response.content, type=ProblemDocument))
        except msgspec.DecodeError:
            raise ForebayError(
                "not_forebay",
                f"{self.url} answered {response.status_code}, but not as Forebay does.",
            ) from None


class ServerError(ForebayError):
    def __init__(self, problem: ProblemDocument) -> None:
        super().__init__(problem.code, problem.detail)
        self.status = problem.status
        self.execution = problem.execution


def _path(*segments: str) -> str:
    return "/v1/" + "/".join(quote(segment, safe="") for segment in segments)
