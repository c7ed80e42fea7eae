"""Schedules, and when they tick."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct

from forebay.schemas.automation.cron import cron_of
from forebay.schemas.automation.operations import Part, Text
from forebay.schemas.automation.parameters import Values
from forebay.schemas.spans import SPAN, span_of
from forebay.schemas.table_schema import check_zone


class Timing(Part, frozen=True, kw_only=True):
    every: Annotated[str, Meta(pattern=SPAN, description="An interval, such as 15m.")] | None = None
    cron: Annotated[Text, Meta(description="Five fields, or Quartz's six or seven.")] | None = None
    timezone: Annotated[Text, Meta(description="An IANA time zone, for cron.")] = "UTC"

    def __post_init__(self) -> None:
        if bool(self.every) == bool(self.cron):
            raise ValueError("a schedule has either `every` or `cron`")
        check_zone(self.timezone)
        if self.cron:
            cron_of(self.cron)

    def after(self, moment: datetime, since: datetime) -> datetime | None:
        """The first tick past the moment. An interval is counted `since` it was set."""
        if self.cron:
            return cron_of(self.cron).after(moment, ZoneInfo(self.timezone))
        span, start = span_of(self.every or ""), since.astimezone(UTC).replace(microsecond=0)
        return start + ((moment - start) // span + 1) * span

    def ticks(self, first: datetime | None, since: datetime) -> Iterator[datetime]:
        """From the first on, as the clocks of its zone show them."""
        while first:
            yield first.astimezone(ZoneInfo(self.timezone))
            first = self.after(first, since)


class Schedule(Timing, frozen=True, kw_only=True):
    enabled: bool = True
    # What to do about the ticks that fell due while no worker ran.
    missed: Literal["run_once", "skip"] = "run_once"
    # For a stage.
    downstream: bool = False
    rebuild: bool = False
    # For a scenario.
    parameters: Values = {}


class Scheduled(Struct, frozen=True, kw_only=True):
    schedule: Schedule
    author: str
    since: datetime
    # None while it is switched off, or once it has no time left.
    next_at: datetime | None
    # The job of its last tick, until that ends.
    running: str | None = None
