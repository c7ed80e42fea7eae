"""Starts the runs that nobody asks for: at a schedule's tick, and when an input has loaded."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime

from forebay.projections.catalog import Catalog
from forebay.schemas.commands import Heed, Tick
from forebay.schemas.dataset import Dataset
from forebay.schemas.names import new_id
from forebay.streams.log.topics import Topics
from forebay.streams.owning.partition_owner import PartitionOwner

_POLL_SECONDS = 0.25


async def watch_triggers(
    catalog: Catalog, topics: Topics, owners: Mapping[int, PartitionOwner]
) -> None:
    """It goes by the state alone, so nothing is lost with a worker."""
    while True:
        for name in await catalog.due(now := datetime.now(UTC)):
            if (owner := owners.get(topics.partition_of(name))) and (
                state := await catalog.find(name)
            ):
                for schedule, each in state.automation.schedules.items():
                    if each.next_at and each.next_at <= now:
                        await owner.decide(
                            Tick(dataset=name, execution=new_id(), name=schedule, now=now)
                        )
                await _heed(catalog, owner, state)
        await asyncio.sleep(_POLL_SECONDS)


async def _heed(catalog: Catalog, owner: PartitionOwner, stage: Dataset) -> None:
    inputs = await catalog.named(stage.automation.awaited or ())
    latest = {name: each.latest for name, each in inputs.items() if each.latest}
    fresh = [load for name, load in latest.items() if load.id != stage.automation.heeded.get(name)]
    # A run that is still loading the input may have more files, or may run this stage itself.
    if fresh and not await catalog.any_running(load.job for load in fresh):
        await owner.decide(Heed(dataset=stage.name, execution=new_id(), latest=latest))
