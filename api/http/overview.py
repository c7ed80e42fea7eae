"""How all datasets stand, and what has loaded over time."""

from datetime import timedelta

from litestar import get

from forebay.api.contract import ActivityQuery, DatasetSummary, LastResult, SummaryQuery
from forebay.api.http.decoding import query
from forebay.api.http.openapi import described
from forebay.api.http.services import HttpRequest, services_of
from forebay.schemas.access import OVERSEERS
from forebay.schemas.pages import Page
from forebay.schemas.status import Activity


@get("/v1/summaries", **described(SummaryQuery, needs="token"))
async def list_summaries(request: HttpRequest) -> Page[DatasetSummary]:
    """Each dataset's row count, freshness and last result."""
    history, caller, asked = (
        services_of(request).history,
        request.user,
        query(request, SummaryQuery),
    )
    patterns = caller.patterns(["upload", *OVERSEERS])
    page = await history.datasets(patterns, asked.cursor, asked.limit, containing=asked.search)
    latest = {
        each.dataset: each
        for each in await history.latest_loads(caller, [d.name for d in page.items])
    }
    summaries = [
        DatasetSummary(
            name=each.name,
            rows=each.rows if caller.has(OVERSEERS, each.name) else None,
            last_loaded_at=each.last_loaded_at,
            due_at=each.due_at,
            late=each.late,
            last_result=LastResult(last.id, last.status, last.filename, last.rows.rejected)
            if (last := latest.get(each.name))
            else None,
        )
        for each in page.items
    ]
    return Page(summaries, page.next)


@get("/v1/activity", **described(ActivityQuery, needs="token"))
async def get_activity(request: HttpRequest) -> Page[Activity]:
    """The rows that were loaded and rejected, in steps of time. Empty steps are left out."""
    asked = query(request, ActivityQuery)
    step = timedelta(hours=asked.step_hours)
    return Page(
        await services_of(request).history.activity(request.user, asked.dataset, asked.start, step),
        None,
    )
