"""Which executions a job takes out of a dataset's order, and when it may not."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import Failure, LoadError, RefusedError
from forebay.schemas.execution import Execution, Job, Rows
from forebay.schemas.redefining import losses_between


def in_effect(live: Sequence[Execution]) -> Sequence[Execution]:
    """Of executions in load order, those from the last overwrite or drop on."""
    return live[max((n for n, each in enumerate(live) if each.resets), default=0) :]


class Shift(NamedTuple):
    """The difference between two orders of loads in effect."""

    gone: Sequence[Execution]
    come: Sequence[Execution]
    # Those that stay, and lie after the first of the others.
    later: Sequence[Execution]
    # The gone upserts that may have changed rows of a load that stays.
    overlying: Sequence[Execution]


def shift(before: Sequence[Execution], after: Sequence[Execution], *, on_top: bool) -> Shift:
    """`on_top` says that both lists leave out some first loads that they share."""
    was, will_be = ({each.id for each in order} for order in (before, after))
    gone = [each for each in before if each.id not in will_be]
    come = [each for each in after if each.id not in was]
    stay = [each for each in after if each.id in was]
    first = min((each.number for each in (*gone, *come)), default=math.inf)
    lowest = 0 if on_top else min((each.number for each in stay), default=math.inf)
    later = [each for each in stay if each.number > first]
    overlying = [each for each in upserts(gone) if each.number > lowest or each.taken_over]
    return Shift(gone, come, later, overlying)


def upserts(loads: Iterable[Execution]) -> list[Execution]:
    return [load for load in loads if load.mode == "upsert"]


def check_job(dataset: Dataset, job: Job) -> None:
    if job.if_loads is not None and job.if_loads != dataset.loads:
        raise RefusedError(
            "newer_data",
            f"The latest load number is {dataset.loads}, not {job.if_loads}. Look again first.",
        )
    if job.kind == "adopt" and not job.target and dataset.definition is not None:
        raise RefusedError("dataset_exists", f"{dataset.name} exists. Adopt under another name.")
    if job.kind == "drop" and not (dataset.definition if job.forget else dataset.has_table):
        raise RefusedError("no_table", f"{dataset.name} has no table.")


def check_target(job: Job, target: Execution) -> None:
    if job.kind == "rollback" and not target.is_live and (job.to or target.load_number is None):
        raise RefusedError("not_loaded", f"{target.title} is not live: it is {target.status}.")
    if target.status in ("running", "waiting"):
        raise RefusedError(
            "not_ended", f"{target.title} is {target.status}. Let it end, or terminate it first."
        )
    if job.kind == "delete" and job.scope != "log" and not target.may_hold_data:
        raise RefusedError(
            "not_a_load", "A job has no rows and no bytes. Delete it by scope `log`."
        )


def check_removable(removed: Iterable[Execution]) -> None:
    for each in removed:
        if each.job and each.job.forget:
            raise RefusedError(
                "dataset_deleted",
                f"{each.id} deleted the dataset, which cannot be undone. Rerun its files instead.",
            )


def check_unused(others: Iterable[Execution]) -> None:
    """`others` have the same bytes as one that is to be erased."""
    if users := [e for e in others if e.is_live or e.status in ("running", "waiting")]:
        named = ", ".join(f"{each.title}, which is {each.status}" for each in users[:8])
        raise RefusedError(
            "upload_in_use", f"Its upload is also used by {named}. Delete that one instead."
        )


def check_revivable(load: Execution, then: Definition, now: Definition) -> None:
    """`then` is the definition that its rows were judged by."""
    if load.erasure:
        raise LoadError(
            "bytes_erased",
            f"This needs the rows of {load.title}, whose bytes have been erased. Overwrite the "
            "table or drop it instead.",
        )
    losses = losses_between(then, now)
    if load.mode == "upsert" and then.schema.key != now.schema.key:
        losses.append("change its primary key")
    if losses:
        raise LoadError(
            "definition_changed",
            f"This needs the rows of {load.title}, but the definition has changed since, to "
            f"{', and to '.join(losses[:8])}.",
        )


def check_own_rows(gone: Iterable[Execution]) -> None:
    for load in gone:
        if load.taken_over:
            raise LoadError(
                "outside_changes",
                f"{load.title} updated {load.taken_over:,} rows that another program had inserted. "
                "What they were is no longer known, so undoing it would delete them. "
                "A rollback with `force` does that.",
            )


def outside_changes(dataset: Dataset, mending: Rows) -> Failure:
    """`mending` is what a rebuild would do."""
    counts = {"added": mending.deleted, "changed": mending.updated, "removed": mending.inserted}
    listed = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return Failure(
        "outside_changes",
        f"{dataset.table} differs from its log. Rows that something else has touched: {listed}. "
        "A rebuild with `force` discards those changes.",
    )
