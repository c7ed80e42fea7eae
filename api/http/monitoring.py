"""Health checks, metrics, and what needs a person."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import chain

from litestar import get
from msgspec.structs import replace
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from forebay.api.http.access import authenticate, bearer_of, matches
from forebay.api.http.job_views import job_views
from forebay.api.http.metrics import Metrics
from forebay.api.http.openapi import described
from forebay.api.http.services import HttpRequest, Services, services_of
from forebay.projections import monitoring
from forebay.schemas.access import OVERSEERS
from forebay.schemas.automation.graph import stale_among
from forebay.schemas.errors import NotReadyError, UnavailableError
from forebay.schemas.execution import Execution
from forebay.schemas.filters import HistoryFilter
from forebay.schemas.status import Health, Late, Overview
from forebay.streams.log.reader import LogReader

_FAILURES_COUNT_FOR = timedelta(days=7)
_LISTED = 200


@get("/healthz", **described(needs="nothing"))
async def health() -> dict[str, str]:
    """Whether this process answers."""
    return {"status": "ok"}


@get("/readyz", **described(needs="nothing"))
async def readiness(request: HttpRequest) -> dict[str, str]:
    """Whether a file posted now would load: Kafka, PostgreSQL and the workers are all there."""
    services = services_of(request)
    if unowned := (await monitoring.health(services.database)).unowned_partitions:
        raise NotReadyError(
            "no_worker", f"{unowned} partitions have no worker. Run `forebay worker`."
        )
    await services.log.check()
    return {"status": "ready"}


@get(
    "/metrics",
    media_type=CONTENT_TYPE_PLAIN_0_0_4.partition("; charset")[0],
    **described(needs="nothing", errors=(401,), files=["text/plain"]),
)
async def metrics(request: HttpRequest) -> str:
    """Prometheus metrics. Only on loopback do the totals need no token."""
    services, secret = services_of(request), bearer_of(request)
    if matches(secret, services.settings.metrics_token):
        patterns, sees_totals = ["*"], True
    elif secret is None and services.settings.is_local:
        patterns, sees_totals = [], True
    else:
        patterns = authenticate(request).patterns(["read"])
        sees_totals = "*" in patterns
    collected = Metrics(await monitoring.freshness(services.database, patterns))
    if sees_totals:
        collected.whole = await monitoring.totals(services.database), await _health(services)
    return generate_latest(collected).decode()


@get("/v1/status", **described(needs="token"))
async def get_status(request: HttpRequest) -> Overview:
    """All that needs a person, as far as the token sees."""
    services, caller = services_of(request), request.user
    patterns = caller.patterns(["upload", *OVERSEERS])

    async def executions(chosen: HistoryFilter, unresolved: bool) -> list[Execution]:
        page = await services.history.executions(
            caller, None, chosen, None, _LISTED, unresolved=unresolved
        )
        return page.items

    since = (datetime.now(UTC) - _FAILURES_COUNT_FOR).isoformat()
    failed = await executions(HistoryFilter(status="failed", kind="load", since=since), True)
    stages = await services.catalog.stages_and_inputs()
    runnable = [*stages, *await services.catalog.recipes("scenario")]
    runs = await services.history.latest_runs(
        [each for each in runnable if caller.has(OVERSEERS, each)]
    )
    return Overview(
        failed_jobs=await job_views(
            services.history, caller, [r for r in runs if r.status == "failed"]
        ),
        stale=sorted(name for name in stale_among(stages) if caller.has(OVERSEERS, name)),
        waiting=await executions(HistoryFilter(status="waiting"), False),
        # A stage's result is told of by its job.
        failed=[each for each in failed if not (each.request.dry_run or each.request.basis)],
        late=[
            Late(each.name, each.due_at, each.last_loaded_at)
            for each in await monitoring.freshness(services.database, patterns)
            if each.late and each.due_at
        ],
        behind_log=await monitoring.behind_log(services.database, caller.patterns(OVERSEERS)),
        health=await _health(services) if "*" in caller.patterns(["read"]) else None,
    )


async def _health(services: Services) -> Health:
    topics, known = services.log.topics, await monitoring.health(services.database)
    with suppress(UnavailableError):
        positions = await monitoring.positions(services.database)
        places = {name: topics.places(getattr(topics, name)) for name in positions}
        async with LogReader(topics) as reader:
            ends = await reader.end_offsets(chain.from_iterable(places.values()))
        lag = {
            name: max(sum(ends[place] for place in places[name]) - position, 0)
            for name, position in positions.items()
        }
        return replace(known, lag=lag)
    return known
