"""The schedules of stages and scenarios."""

from datetime import UTC, datetime
from itertools import islice
from typing import Any

from litestar import Response, delete, get, post, put
from litestar.handlers import HTTPRouteHandler

from forebay.api.automation_contract import PreviewRequest
from forebay.api.contract import Done, Waiting
from forebay.api.http.decoding import body, query
from forebay.api.http.openapi import described, named
from forebay.api.http.runs import check_order
from forebay.api.http.services import HttpRequest, services_of
from forebay.schemas.access import OVERSEERS
from forebay.schemas.automation.recipes import Family, name_of, subject_of
from forebay.schemas.automation.runs import Order
from forebay.schemas.automation.schedules import Schedule, Scheduled
from forebay.schemas.automation.views import ScheduleView
from forebay.schemas.commands import SaveSchedule
from forebay.schemas.errors import NotFoundError, UsageError
from forebay.schemas.names import check_dataset_name, new_id
from forebay.schemas.pages import Page
from forebay.schemas.settings import MIB

_SHOWN = 5


@get("/v1/schedules", **described(needs="token"))
async def list_schedules(request: HttpRequest) -> Page[ScheduleView]:
    """All schedules, with their next times."""
    states = await services_of(request).catalog.scheduled()
    views = [
        _view(subject, name, scheduled)
        for subject, state in states.items()
        if request.user.has(OVERSEERS, subject)
        for name, scheduled in sorted(state.automation.schedules.items())
    ]
    return Page(views, None)


@post(
    "/v1/schedules/preview",
    status_code=200,
    request_max_body_size=MIB,
    **described(needs="token", body=PreviewRequest, errors=(413,)),
)
async def preview_schedule(request: HttpRequest) -> Page[datetime]:
    """The next times of an interval or a cron expression."""
    asked = await body(request, PreviewRequest, "invalid_schedule")
    start = asked.start or datetime.now(UTC)
    return Page(list(islice(asked.ticks(asked.after(start, start), start), asked.count)), None)


def _routes_of(family: Family) -> list[HTTPRouteHandler]:
    path = f"/v1/{family}s/{{name:str}}/schedules/{{schedule:str}}"
    changing: dict[str, Any] = {"needs": ("administer",), "about": family, "errors": (409, 413)}

    @get(path, **described(needs=OVERSEERS, about=family))
    @named(f"get_{family}_schedule", f"One of a {family}'s schedules.")
    async def get_one(request: HttpRequest, name: str, schedule: str) -> ScheduleView:
        return await _known(request, subject_of(family, name), schedule)

    @put(
        path,
        request_max_body_size=MIB,
        **described(Waiting, body=Schedule, accepted=Done, **changing),
    )
    @named(f"put_{family}_schedule", f"Make, change, or switch on or off a schedule of a {family}.")
    async def put_one(request: HttpRequest, name: str, schedule: str) -> Response[ScheduleView]:
        subject = subject_of(family, name)
        new = await body(request, Schedule, "invalid_schedule", _bare)
        if new.parameters if family == "stage" else (new.rebuild or new.downstream):
            raise UsageError(
                "invalid_schedule",
                "`parameters` are for a scenario, and `rebuild` and `downstream` for a stage.",
            )
        if new.enabled:  # one that no longer fits must still be easy to switch off
            await check_order(
                request, subject, Order(parameters=new.parameters, downstream=new.downstream)
            )
        if not await _save(request, subject, check_dataset_name(schedule, "schedule"), new):
            waiting: Response[Any] = Response(Done(False), status_code=202)
            return waiting
        return Response(await _known(request, subject, schedule))

    @delete(path, status_code=200, **described(Waiting, accepted=Done, **changing))
    @named(f"delete_{family}_schedule", f"Delete a schedule of a {family}.")
    async def delete_one(request: HttpRequest, name: str, schedule: str) -> Response[Done]:
        await _known(request, subject := subject_of(family, name), schedule)
        done = await _save(request, subject, schedule, None)
        return Response(Done(done), status_code=200 if done else 202)

    return [get_one, put_one, delete_one]


def _bare(sent: Any) -> Any:
    return sent.get("schedule", sent) if isinstance(sent, dict) else sent


async def _save(request: HttpRequest, subject: str, name: str, schedule: Schedule | None) -> bool:
    command = SaveSchedule(
        dataset=subject,
        id=new_id(),
        by=request.user.name,
        at=datetime.now(UTC),
        name=name,
        schedule=schedule,
    )
    return await services_of(request).carry_out(command, query(request, Waiting).wait)


async def _known(request: HttpRequest, subject: str, name: str) -> ScheduleView:
    state = await services_of(request).catalog.find(subject)
    if state is None or name not in state.automation.schedules:
        raise NotFoundError("schedule_not_found", f"{name_of(subject)} has no such schedule.")
    return _view(subject, name, state.automation.schedules[name])


def _view(subject: str, name: str, scheduled: Scheduled) -> ScheduleView:
    is_stage = subject == name_of(subject)
    return ScheduleView(
        name=name,
        stage=subject if is_stage else None,
        scenario=None if is_stage else name_of(subject),
        author=scheduled.author,
        schedule=scheduled.schedule,
        next_times=list(
            islice(scheduled.schedule.ticks(scheduled.next_at, scheduled.since), _SHOWN)
        ),
        running=scheduled.running,
    )


ROUTES = [*_routes_of("stage"), *_routes_of("scenario")]
