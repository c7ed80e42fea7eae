"""The client's sources, models, specifications, stages, scenarios, schedules and jobs."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from forebay.api.client.records import as_json
from forebay.api.client.transport import JobFailedError, ServerError, Transport, path_of
from forebay.api.contract import Done
from forebay.schemas.automation.recipes import Family
from forebay.schemas.automation.views import JobStatus, JobView, RecipeView, ScheduleView
from forebay.schemas.errors import UsageError
from forebay.schemas.pages import Page

# JSON or YAML, or what that would give.
Document: TypeAlias = bytes | Mapping[str, Any] | Struct
# Each input table's records.
Data: TypeAlias = Mapping[str, Sequence[Mapping[str, Any]]]

_WAIT_SECONDS = 10


def _encoded(document: Document) -> bytes:
    return document if isinstance(document, bytes) else msgspec.json.encode(document)


class Jobs:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def get(self, job_id: str) -> JobView:
        return self._transport.call("GET", path_of("jobs", job_id), JobView, {})

    def list(
        self,
        *,
        stage: str | None = None,
        scenario: str | None = None,
        status: JobStatus | None = None,
        process_id: str | None = None,
        page_size: int = 50,
    ) -> Iterator[JobView]:
        """Newest first."""
        chosen = {"stage": stage, "scenario": scenario, "status": status, "process_id": process_id}
        return self._transport.items(path_of("jobs"), Page[JobView], page_size, **chosen)

    def wait(self, job: JobView, *, check: bool = True) -> JobView:
        """With `check`, it raises JobFailedError unless the job has completed."""
        while job.status == "running":
            job = self.follow(job, _WAIT_SECONDS)
        if check and job.error:
            raise JobFailedError(job)
        return job

    def follow(self, job: JobView, seconds: float) -> JobView:
        """As it is once it has ended, or after so long."""
        return self._transport.follow(path_of("jobs", job.id), JobView, seconds) or job

    def start(self, path: str, query: Mapping[str, Any], **request: Any) -> JobView:
        try:
            return self._transport.call("POST", path, JobView, query, **request)
        except ServerError as error:
            if error.job is None:
                raise
            return error.job


class Recipes:
    def __init__(self, transport: Transport, family: Family) -> None:
        self._transport = transport
        self._call = transport.call
        self._jobs = Jobs(transport)
        self._plural = f"{family}s"

    def list(self) -> Iterator[RecipeView]:
        return self._transport.items(path_of(self._plural), Page[RecipeView], 200)

    def get(self, name: str, version: int | None = None) -> RecipeView:
        return self._call("GET", path_of(self._plural, name), RecipeView, {"version": version})

    def save(
        self, name: str, recipe: Document, *, if_version: int | None = None, dry_run: bool = False
    ) -> RecipeView:
        asked = {"if_version": if_version, "dry_run": dry_run}
        return self._change("PUT", (name,), asked, content=_encoded(recipe))

    def delete(self, name: str) -> None:
        self._transport.carry_out("DELETE", path_of(self._plural, name), Done, {})

    def _change(
        self, method: str, path: Sequence[str], query: Mapping[str, Any], **request: Any
    ) -> RecipeView:
        return self._transport.carry_out(
            method, path_of(self._plural, *path), RecipeView, query, **request
        )


class Stages(Recipes):
    def start(
        self,
        name: str,
        *,
        downstream: bool = False,
        rebuild: bool = False,
        process_id: str | None = None,
        wait: float = 0,
    ) -> JobView:
        path = path_of("stages", name, "rebuild" if rebuild else "run")
        return self._jobs.start(
            path, {"downstream": downstream, "process_id": process_id, "wait": wait}
        )

    def run(
        self,
        name: str,
        *,
        downstream: bool = False,
        rebuild: bool = False,
        process_id: str | None = None,
        check: bool = True,
    ) -> JobView:
        job = self.start(
            name, downstream=downstream, rebuild=rebuild, process_id=process_id, wait=_WAIT_SECONDS
        )
        return self._jobs.wait(job, check=check)


class Scenarios(Recipes):
    def start(
        self,
        name: str,
        parameters: Mapping[str, str] | None = None,
        data: Data | bytes | None = None,
        *,
        operation: str | None = None,
        process_id: str | None = None,
    ) -> JobView:
        """As bytes, `data` is JSON: `[{"name": …, "data": [{…}]}]`."""
        if not isinstance(data, bytes):
            data = as_json(
                [{"name": table, "data": list(rows)} for table, rows in (data or {}).items()]
            )
        content = msgspec.json.encode({"parameters": parameters or {}, "data": msgspec.Raw(data)})
        path = path_of("scenarios", name, *(("operations", operation) if operation else ()), "run")
        return self._jobs.start(path, {"process_id": process_id, "wait": 0}, content=content)

    def run(
        self,
        name: str,
        parameters: Mapping[str, str] | None = None,
        data: Data | bytes | None = None,
        *,
        operation: str | None = None,
        process_id: str | None = None,
        check: bool = True,
    ) -> JobView:
        job = self.start(name, parameters, data, operation=operation, process_id=process_id)
        return self._jobs.wait(job, check=check)

    def add_operation(
        self, name: str, operation: Document, *, before: str | None = None, after: str | None = None
    ) -> RecipeView:
        return self._change(
            "POST",
            (name, "operations"),
            {"before": before, "after": after},
            content=_encoded(operation),
        )

    def change_operation(self, name: str, operation_id: str, operation: Document) -> RecipeView:
        return self._change(
            "PUT", (name, "operations", operation_id), {}, content=_encoded(operation)
        )

    def delete_operation(self, name: str, operation_id: str) -> RecipeView:
        return self._change("DELETE", (name, "operations", operation_id), {})


class Schedules:
    """Each belongs to a `stage` or a `scenario`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._call = transport.call

    def list(self) -> Sequence[ScheduleView]:
        return self._call("GET", path_of("schedules"), Page[ScheduleView], {}).items

    def get(
        self, name: str, *, stage: str | None = None, scenario: str | None = None
    ) -> ScheduleView:
        return self._call("GET", _path(name, stage, scenario), ScheduleView, {})

    def save(
        self,
        name: str,
        schedule: Document,
        *,
        stage: str | None = None,
        scenario: str | None = None,
    ) -> ScheduleView:
        return self._transport.carry_out(
            "PUT", _path(name, stage, scenario), ScheduleView, {}, content=_encoded(schedule)
        )

    def switch(
        self, name: str, *, on: bool, stage: str | None = None, scenario: str | None = None
    ) -> ScheduleView:
        schedule = self.get(name, stage=stage, scenario=scenario).schedule
        return self.save(
            name, msgspec.structs.replace(schedule, enabled=on), stage=stage, scenario=scenario
        )

    def delete(self, name: str, *, stage: str | None = None, scenario: str | None = None) -> None:
        self._transport.carry_out("DELETE", _path(name, stage, scenario), Done, {})

    def preview(
        self,
        *,
        cron: str | None = None,
        every: str | None = None,
        timezone: str = "UTC",
        count: int = 5,
    ) -> Sequence[datetime]:
        asked = {"cron": cron, "every": every, "timezone": timezone, "count": count}
        return self._call(
            "POST", path_of("schedules", "preview"), Page[datetime], {}, json=asked
        ).items


def _path(name: str, stage: str | None, scenario: str | None) -> str:
    if bool(stage) == bool(scenario):
        raise UsageError("invalid_schedule", "Name either its stage or its scenario.")
    return path_of("stages" if stage else "scenarios", stage or scenario or "", "schedules", name)
