"""A client of the HTTP API."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
import msgspec
from msgspec import structs

from forebay.api.contract import DatasetView, Done, ProblemDocument
from forebay.schemas.errors import ForebayError, UsageError
from forebay.schemas.execution import Execution, Scope
from forebay.schemas.insight import Analysis, Preview
from forebay.schemas.pages import Page
from forebay.schemas.validations import Cause, Reject

T = TypeVar("T")

_TIMEOUT = httpx.Timeout(120, connect=10)
_FOLLOW_SECONDS = 2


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
        self,
        dataset: str,
        content: Iterable[bytes],
        size: int | None,
        query: Mapping[str, Any],
        idempotency_key: str | None = None,
    ) -> Execution:
        """The execution as it stands after `wait`, even if it has failed or waits for approval."""
        given = {"Content-Length": size, "Idempotency-Key": idempotency_key}
        headers = {name: str(value).encode() for name, value in given.items() if value is not None}
        return self._start(
            _path("datasets", dataset, "files"), query, content=content, headers=headers
        )

    def approve(self, execution_id: str, *, force: bool = False) -> Execution:
        return self._start(_path("executions", execution_id, "approve"), {"force": force})

    def terminate(self, execution_id: str) -> Execution:
        return self._call("POST", _path("executions", execution_id, "terminate"), Execution, {})

    def rerun(self, execution_id: str, **query: Any) -> Execution:
        return self._start(_path("executions", execution_id, "rerun"), query)

    def rollback(self, execution_id: str, **query: Any) -> Execution:
        """Like the other jobs, it returns the job once that has ended, even if it was refused."""
        return self._job("POST", _path("executions", execution_id, "rollback"), query)

    def rollback_to(self, execution_id: str, **query: Any) -> Execution:
        path = _path("datasets", self.execution(execution_id).dataset, "rollback")
        return self._job("POST", path, {**query, "to": execution_id})

    def delete(self, execution_id: str, scope: Scope, **query: Any) -> Execution:
        return self._job("DELETE", _path("executions", execution_id), {**query, "scope": scope})

    def rebuild(self, dataset: str, **query: Any) -> Execution:
        return self._job("POST", _path("datasets", dataset, "rebuild"), query)

    def verify(self, dataset: str) -> Execution:
        return self._job("POST", _path("datasets", dataset, "verify"), {})

    def drop_table(self, dataset: str, **query: Any) -> Execution:
        return self._job(
            "DELETE", _path("datasets", dataset, "table"), {**query, "confirm": dataset}
        )

    def adopt(self, dataset: str, **query: Any) -> Execution:
        return self._job("POST", _path("datasets", dataset, "adopt"), query)

    def wait(self, execution: Execution) -> Execution:
        while execution.status == "running":
            execution = self.follow(execution, _FOLLOW_SECONDS)
        return execution

    def _job(self, method: str, path: str, query: Mapping[str, Any]) -> Execution:
        try:
            with self._answer(method, path, query) as response:
                location = response.headers["location"]
                shown = msgspec.json.decode(response.read(), type=Execution)
        except ServerError as error:
            if not (error.location and error.execution):
                raise
            location, shown = error.location, error.execution
        # Two routes answer with the execution that the job is about.
        return self.wait(structs.replace(shown, id=location.rpartition("/")[2], status="running"))

    def _start(self, path: str, query: Mapping[str, Any], **request: Any) -> Execution:
        try:
            return self._call("POST", path, Execution, query, **request)
        except ServerError as error:
            if error.execution and (error.status == 422 or error.code == "waiting_for_approval"):
                return error.execution
            raise

    def define(self, dataset: str, definition: bytes) -> DatasetView:
        return self._call("PUT", _path("datasets", dataset), DatasetView, {}, content=definition)

    def dataset(self, name: str) -> DatasetView:
        return self._call("GET", _path("datasets", name), DatasetView, {})

    def datasets(self) -> Iterator[DatasetView]:
        return self._items(_path("datasets"), Page[DatasetView], 100)

    def rows(self, dataset: str, page_size: int = 1000) -> Iterator[dict[str, msgspec.Raw]]:
        """Each value as JSON text, so that no number loses a digit."""
        return self._items(
            _path("datasets", dataset, "rows"), Page[dict[str, msgspec.Raw]], page_size
        )

    def causes(self, execution_id: str) -> list[Cause]:
        return self._call("GET", _path("executions", execution_id, "causes"), Page[Cause], {}).items

    def download(self, *path: str, **query: Any) -> Iterator[bytes]:
        with self._answer("GET", _path(*path), query, timeout=None) as response:
            yield from response.iter_bytes()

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

    def history(
        self, dataset: str | None = None, page_size: int = 50, **chosen: Any
    ) -> Iterator[Execution]:
        """One dataset's or all, newest first."""
        path = _path("datasets", dataset, "executions") if dataset else _path("executions")
        return self._items(path, Page[Execution], page_size, **chosen)

    def rejects(self, execution_id: str, page_size: int = 1000, **chosen: Any) -> Iterator[Reject]:
        path = _path("executions", execution_id, "rejects")
        return self._items(path, Page[Reject], page_size, **chosen)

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

    def _items(
        self, path: str, kind: type[Page[T]], page_size: int, /, **query: Any
    ) -> Iterator[T]:
        cursor = None
        while True:
            page = self._call(
                "GET", path, kind, {**query, "limit": min(page_size, 1000), "cursor": cursor}
            )
            yield from page.items
            if (cursor := page.next) is None:
                return

    def _call(
        self, method: str, path: str, kind: type[T], query: Mapping[str, Any], **request: Any
    ) -> T:
        with self._answer(method, path, query, **request) as response:
            return msgspec.json.decode(response.read(), type=kind)

    @contextmanager
    def _answer(
        self, method: str, path: str, query: Mapping[str, Any], **request: Any
    ) -> Iterator[httpx.Response]:
        given = {name: value for name, value in query.items() if value is not None}
        try:
            with self._http.stream(method, path, params=given, **request) as response:
                if not response.is_success:
                    problem = msgspec.json.decode(response.read(), type=ProblemDocument)
                    raise ServerError(problem, response.headers.get("location"))
                yield response
        except httpx.TransportError as error:
            advice = (
                " A file loads whole or not at all; `forebay history` shows which."
                * path.endswith("/files")
            )
            raise ForebayError(
                "no_answer", f"{self.url} did not answer: {str(error).rstrip('.')}.{advice}"
            ) from None
        except msgspec.DecodeError:
            raise ForebayError(
                "not_forebay", f"{self.url} does not answer as Forebay does."
            ) from None


class ServerError(ForebayError):
    def __init__(self, problem: ProblemDocument, location: str | None = None) -> None:
        super().__init__(problem.code, problem.detail)
        self.status = problem.status
        self.location = location
        self.execution = problem.execution


def _path(*segments: str) -> str:
    return "/v1/" + "/".join(quote(segment, safe="") for segment in segments)
