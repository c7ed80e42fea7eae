"""A typed client of the HTTP API."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, Self, Unpack

import msgspec

from forebay.api.client.automation import Jobs, Recipes, Scenarios, Schedules, Stages
from forebay.api.client.listening import listen
from forebay.api.client.options import HistoryOptions, JobOptions, LoadOptions, RunOptions
from forebay.api.client.sending import Progress, Sending
from forebay.api.client.sources import Loadable, source_of
from forebay.api.client.transport import (
    NotLoadedError,
    ServerError,
    Transport,
    path_of,
)
from forebay.api.contract import DatasetView, Done, NewToken, Ticket, TokenRequest
from forebay.schemas.access import Grant, Token
from forebay.schemas.automation.recipes import Family
from forebay.schemas.errors import ForebayError, UsageError
from forebay.schemas.execution import Execution, Scope
from forebay.schemas.insight import Analysis, Preview
from forebay.schemas.names import check_dataset_name, dataset_name_of
from forebay.schemas.pages import Page
from forebay.schemas.status import Overview
from forebay.schemas.validations import Cause, Reject

RETRY_SECONDS = 120
_WAIT_SECONDS, _PROGRESS_SECONDS = 10, 0.25


class Client:
    """A method that starts work returns once that has ended.

    With `check`, it raises NotLoadedError unless the work has taken effect.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        ca_file: str | None = None,
        retry_seconds: float = RETRY_SECONDS,
    ) -> None:
        self._transport = Transport(url, token, ca_file, retry_seconds)
        self._call = self._transport.call
        self._items = self._transport.items
        self.url = self._transport.url
        self.sources = Recipes(self._transport, "source")
        self.models = Recipes(self._transport, "model")
        self.specifications = Recipes(self._transport, "specification")
        self.stages = Stages(self._transport, "stage")
        self.scenarios = Scenarios(self._transport, "scenario")
        self.schedules = Schedules(self._transport)
        self.jobs = Jobs(self._transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def load(
        self,
        source: Loadable,
        dataset: str | None = None,
        *,
        check: bool = True,
        compress: bool | None = None,
        idempotency_key: str | None = None,
        on_progress: Callable[[Progress], object] | None = None,
        **options: Unpack[LoadOptions],
    ) -> Execution:
        """Load a path, bytes, an open file, records, or anything that gives an Arrow stream.

        By default it compresses unless the server is on this machine.
        """
        opened = source_of(source)
        given = {name: value for name, value in options.items() if value is not None}
        asked: dict[str, Any] = {"filename": opened.filename, **given, **opened.options}
        if not (dataset or asked["filename"]):
            raise UsageError("dataset_needed", "Name the dataset, as this source has no name.")
        name = check_dataset_name(dataset or dataset_name_of(asked["filename"]))
        compress = not self._transport.is_local if compress is None else compress
        sending = Sending(self._transport, opened, compress, on_progress or (lambda _: None))
        progress = sending.progress
        try:
            sending.send(name, asked, idempotency_key)
            if on_progress:
                on_progress(progress)
            while progress.execution is None or progress.execution.status == "running":
                seconds = _PROGRESS_SECONDS if on_progress else _WAIT_SECONDS
                progress.execution = (
                    self._follow(progress.execution_id or "", seconds) or progress.execution
                )
                if on_progress:
                    on_progress(progress)
        except KeyboardInterrupt:
            if progress.is_sent and progress.execution_id:
                with suppress(ForebayError):
                    self.terminate(progress.execution_id)
            raise
        execution = progress.execution
        if execution.duplicate_of and execution.request.idempotency_key:
            original = self.execution(execution.duplicate_of)
            if original.request.idempotency_key == execution.request.idempotency_key:
                execution = original
        return self._ended(execution, check)

    def rerun(
        self, execution_id: str, *, check: bool = True, **options: Unpack[RunOptions]
    ) -> Execution:
        return self._start(path_of("executions", execution_id, "rerun"), options, check)

    def approve(self, execution_id: str, *, force: bool = False, check: bool = True) -> Execution:
        return self._start(path_of("executions", execution_id, "approve"), {"force": force}, check)

    def terminate(self, execution_id: str) -> Execution:
        return self._call("POST", path_of("executions", execution_id, "terminate"), Execution, {})

    # Each of these returns its job.

    def rollback(
        self, execution_id: str, *, check: bool = True, **options: Unpack[JobOptions]
    ) -> Execution:
        return self._job("POST", path_of("executions", execution_id, "rollback"), options, check)

    def rollback_to(
        self, execution_id: str, *, check: bool = True, **options: Unpack[JobOptions]
    ) -> Execution:
        path = path_of("datasets", self.execution(execution_id).dataset, "rollback")
        return self._job("POST", path, {**options, "to": execution_id}, check)

    def delete(
        self, execution_id: str, scope: Scope, *, check: bool = True, **options: Unpack[JobOptions]
    ) -> Execution:
        return self._job(
            "DELETE", path_of("executions", execution_id), {**options, "scope": scope}, check
        )

    def rebuild(
        self, dataset: str, *, check: bool = True, **options: Unpack[JobOptions]
    ) -> Execution:
        return self._job("POST", path_of("datasets", dataset, "rebuild"), options, check)

    def verify(self, dataset: str, *, check: bool = True) -> Execution:
        return self._job("POST", path_of("datasets", dataset, "verify"), {}, check)

    def drop_table(
        self, dataset: str, *, check: bool = True, **options: Unpack[JobOptions]
    ) -> Execution:
        return self._job(
            "DELETE", path_of("datasets", dataset, "table"), {**options, "confirm": dataset}, check
        )

    def delete_dataset(
        self, dataset: str, *, check: bool = True, **options: Unpack[JobOptions]
    ) -> Execution:
        return self._job(
            "DELETE", path_of("datasets", dataset), {**options, "confirm": dataset}, check
        )

    def adopt(
        self,
        dataset: str,
        *,
        schema: str | None = None,
        table: str | None = None,
        check: bool = True,
    ) -> Execution:
        named = {"table_schema": schema, "table_name": table}
        return self._job("POST", path_of("datasets", dataset, "adopt"), named, check)

    # Datasets

    def define(self, dataset: str, definition: bytes | Mapping[str, Any]) -> DatasetView:
        """A definition or a Table Schema: as a mapping, or in JSON or YAML."""
        content = definition if isinstance(definition, bytes) else msgspec.json.encode(definition)
        return self._call("PUT", path_of("datasets", dataset), DatasetView, {}, content=content)

    def dataset(self, name: str) -> DatasetView:
        return self._call("GET", path_of("datasets", name), DatasetView, {})

    def datasets(self) -> Iterator[DatasetView]:
        return self._items(path_of("datasets"), Page[DatasetView], 100)

    def rows(self, dataset: str, page_size: int = 1000) -> Iterator[dict[str, Any]]:
        """In the order they were sent. A number with a fraction is a Decimal."""
        decode = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal).decode
        return map(
            decode, self._items(path_of("datasets", dataset, "rows"), Page[msgspec.Raw], page_size)
        )

    def preview(self, content: Iterable[bytes], query: Mapping[str, Any]) -> Preview:
        return self._call("POST", path_of("preview"), Preview, query, content=iter(content))

    def analysis(
        self, *, dataset: str | None = None, execution: str | None = None, field: str | None = None
    ) -> Analysis:
        """Of a dataset, or of one execution's rows."""
        subject = ("datasets", dataset) if dataset else ("executions", execution or "")
        return self._call(
            "GET", path_of(*subject, "analysis"), Analysis, {"field": field}, timeout=None
        )

    def set_archive_password(self, dataset: str, password: str | None) -> None:
        path = path_of("datasets", dataset, "archive-password")
        self._call("PUT", path, Done, {}, json={"password": password})

    def download(self, *path: str, **query: Any) -> Iterator[bytes]:
        """An answer that is a file, such as `download("datasets", name, "export")`."""
        with self._transport.answer("GET", path_of(*path), query, timeout=None) as response:
            yield from response.iter_bytes()

    # Definitions as code

    def recipes(self, family: Family) -> Recipes:
        return Recipes(self._transport, family)

    def apply(self, path: str | Path) -> list[str]:
        """The YAML documents of a folder or a file. Returns the titles of those that differed."""
        from forebay.api.client.applying import changes_for, read_entries

        changes = changes_for(self, read_entries(Path(path)))
        for change in changes:
            change.apply()
        return [change.entry.title for change in changes]

    # What has happened

    def execution(self, execution_id: str, wait: float = 0) -> Execution:
        return self._call("GET", path_of("executions", execution_id), Execution, {"wait": wait})

    def history(
        self, dataset: str | None = None, page_size: int = 50, **chosen: Unpack[HistoryOptions]
    ) -> Iterator[Execution]:
        """One dataset's or all, newest first."""
        path = path_of("datasets", dataset, "executions") if dataset else path_of("executions")
        return self._items(path, Page[Execution], page_size, **chosen)

    def rejects(
        self, execution_id: str, page_size: int = 1000, **chosen: str | None
    ) -> Iterator[Reject]:
        path = path_of("executions", execution_id, "rejects")
        return self._items(path, Page[Reject], page_size, **chosen)

    def causes(self, execution_id: str) -> list[Cause]:
        return self._call(
            "GET", path_of("executions", execution_id, "causes"), Page[Cause], {}
        ).items

    def status(self) -> Overview:
        return self._call("GET", path_of("status"), Overview, {})

    def events(
        self, *, dataset: str = "*", type: str = "*", after: str | None = None, follow: bool = True
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """Pairs of an id to resume `after`, and a CloudEvent. It reconnects with no gap."""
        return listen(self._transport, {"dataset": dataset, "type": type, "follow": follow}, after)

    # Tokens

    def create_token(
        self, name: str, grants: Sequence[Grant], expires_in: str | None = None
    ) -> NewToken:
        asked = TokenRequest(name=name, grants=tuple(grants), expires_in=expires_in)
        return self._call(
            "POST", path_of("tokens"), NewToken, {}, content=msgspec.json.encode(asked)
        )

    def console_link(self) -> str:
        """It signs a browser in as this token, once, within two minutes."""
        return self.url + self._call("POST", path_of("session", "tickets"), Ticket, {}).path

    def tokens(self) -> list[Token]:
        return self._call("GET", path_of("tokens"), Page[Token], {}).items

    def revoke_token(self, token_id: str) -> Token:
        return self._call("DELETE", path_of("tokens", token_id), Token, {})

    def _start(self, path: str, query: Mapping[str, Any], check: bool) -> Execution:
        try:
            execution = self._call("POST", path, Execution, query)
        except ServerError as error:
            if not (error.execution and error.location):
                raise
            execution = error.execution
        return self._ended(execution, check)

    def _job(self, method: str, path: str, query: Mapping[str, Any], check: bool) -> Execution:
        """Two routes answer with the execution that the job is about, so go by `Location`."""
        try:
            with self._transport.answer(method, path, query) as response:
                response.read()
                location = response.headers["location"]
        except ServerError as error:
            if error.location is None:
                raise
            location = error.location
        while (job := self._follow(location.rpartition("/")[2], _WAIT_SECONDS)) is None:
            pass
        return self._ended(job, check)

    def _ended(self, execution: Execution, check: bool) -> Execution:
        while execution.status == "running":
            execution = self._follow(execution.id, _WAIT_SECONDS) or execution
        if check and (execution.error or execution.status == "waiting"):
            raise NotLoadedError(execution)
        return execution

    def _follow(self, execution_id: str, seconds: float) -> Execution | None:
        return self._transport.follow(path_of("executions", execution_id), Execution, seconds)
