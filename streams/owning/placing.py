"""Where in a dataset's order a file goes, and which live load gives way to it."""

from typing import NamedTuple

from forebay.projections.timeline import Timeline
from forebay.schemas import admission
from forebay.schemas.dataset import Dataset
from forebay.schemas.execution import Execution


class Placement(NamedTuple):
    # None for the end of the order.
    number: int | None = None
    replaced: Execution | None = None


async def placement_of(timeline: Timeline, dataset: Dataset, execution: Execution) -> Placement:
    request, versions = execution.request, []
    if source := request.rerun_of and await timeline.find(request.rerun_of):
        admission.check_rerun(source)
        versions = await _versions_of(timeline, source)
    replaced = next((each for each in versions if each.is_live), None)
    if versions and not replaced:
        number = max(each.number for each in versions)
        # Beneath a later overwrite, its old place would show no row.
        return Placement(number if number > dataset.base_load else None)
    if request.replaces and not replaced:
        replaced = admission.check_replacement(dataset, await timeline.find(request.replaces))
    has_place = replaced is not None and replaced.number > dataset.drop_load
    return Placement(replaced.number if replaced and has_place else None, replaced)


async def _versions_of(timeline: Timeline, source: Execution) -> list[Execution]:
    """The loads that are reruns or replacements of one another. At most one is live."""
    versions: dict[str, Execution] = {}
    unseen = [source]
    while unseen:
        runs = [run for run in await timeline.sharing_upload(unseen.pop()) if run.load_number]
        versions |= {run.id: run for run in runs}
        linked = {other for run in runs for other in (run.replaced_by, *run.undone) if other}
        unseen += await timeline.named(linked.difference(versions))
    return list(versions.values())
