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
    request, replaced = execution.request, None
    if source := request.rerun_of and await timeline.find(request.rerun_of):
        admission.check_rerun(source)
        # Whichever run of the upload was named, none may end up beside another.
        runs = [each for each in await timeline.sharing_upload(source) if each.load_number]
        replaced = next((each for each in runs if each.is_live), None)
        if runs and not replaced:
            number = max(each.number for each in runs)
            replaced = next(iter(await timeline.live(number, number + 1)), None)
            if replaced is None:  # beneath a later overwrite, its old place would show no row
                return Placement(number if number > dataset.base_load else None)
    if request.replaces and not replaced:
        replaced = admission.check_replacement(dataset, await timeline.find(request.replaces))
    has_place = replaced is not None and replaced.number > dataset.drop_load
    return Placement(replaced.number if replaced and has_place else None, replaced)
