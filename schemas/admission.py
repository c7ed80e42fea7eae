"""Whether a file gets in: its mode, its thresholds, earlier copies of it, and approval."""

from collections.abc import Iterable, Iterator

from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Mode, Thresholds
from forebay.schemas.errors import Failure, FileError, RefusedError
from forebay.schemas.execution import Execution, Request, Rows
from forebay.schemas.settings import Settings

# An overwrite with fewer rows than this share of the table's waits for approval.
SHORTEST_OVERWRITE = 0.8


def mode_of(dataset: Dataset, request: Request) -> Mode:
    return request.mode or (dataset.definition.mode if dataset.definition else "append")


def check_mode(dataset: Dataset, mode: Mode) -> None:
    definition = dataset.definition
    if definition and mode not in (allowed := definition.allowed_modes or (mode,)):
        raise RefusedError("mode_not_allowed", f"{dataset.name} takes only {', '.join(allowed)}.")
    if mode == "upsert" and not (definition and definition.schema.key):
        raise RefusedError(
            "key_needed", f"An upsert needs a `primaryKey` in the definition of {dataset.name}."
        )


def check_replacement(dataset: Dataset, mode: Mode, replaced: Execution | None) -> None:
    if replaced is None or replaced.dataset != dataset.name or not is_in_table(dataset, replaced):
        raise RefusedError("cannot_replace", f"`replaces` names no load that {dataset.name} holds.")
    if mode != "append" or (dataset.definition and dataset.definition.schema.key):
        raise RefusedError(
            "cannot_replace",
            "`replaces` is for an append to a dataset with no primary key. Otherwise send the "
            "corrected file as an upsert or an overwrite.",
        )


def is_in_table(dataset: Dataset, execution: Execution) -> bool:
    return execution.status == "loaded" and (execution.load_number or 0) >= dataset.base_load


def original_of(
    dataset: Dataset, execution: Execution, earlier: Iterable[Execution]
) -> Execution | None:
    """The execution that this one only repeats. `earlier` have its content or its key."""
    request, content = execution.request, execution.upload.content
    for other in earlier:
        theirs = other.request
        if theirs.sender != request.sender:
            continue
        same = (other.mode, theirs.read, theirs.infer) == (
            execution.mode,
            request.read,
            request.infer,
        )
        same &= bool(
            content and other.upload.content and content.sha256 == other.upload.content.sha256
        )
        if request.idempotency_key and theirs.idempotency_key == request.idempotency_key:
            if not same or theirs.dry_run != request.dry_run:
                raise FileError(
                    "idempotency_key_reused", "That Idempotency-Key came with another file."
                )
            return other
        still_counts = execution.mode == "append" or other.load_number == dataset.loads
        asked_anyway = request.force or request.dry_run or request.replaces
        same &= request.expected_rows in (None, other.rows.read)
        if same and still_counts and is_in_table(dataset, other) and not asked_anyway:
            return other
    return None


def thresholds_of(settings: Settings, dataset: Dataset, request: Request) -> Thresholds:
    server = Thresholds(
        warn_percent=settings.warn_percent,
        fail_percent=settings.fail_percent,
        max_rejects=settings.max_rejects,
    )
    own = dataset.definition.thresholds if dataset.definition else Thresholds()
    return request.thresholds.over(own.over(server))


def check_reject_count(rejected: int, thresholds: Thresholds) -> None:
    if thresholds.max_rejects is not None and rejected > thresholds.max_rejects:
        raise FileError(
            "too_many_rejects",
            f"More than {thresholds.max_rejects:,} rows were rejected (`max_rejects`), so "
            "validation stopped and nothing was loaded.",
        )


def check_counts(rows: Rows, thresholds: Thresholds, expected: dict[str, int | None]) -> None:
    """For a file that was read to its end. `expected` has each source of a row count."""
    for source, count in expected.items():
        if count is not None and count != rows.read:
            raise FileError(
                "row_count_mismatch",
                f"The file's row count is {rows.read:,}, but {source} says {count:,}.",
            )
    if excess := _excess(rows, thresholds.fail_percent):
        raise FileError("too_many_rejects", f"{excess} (`fail_percent`), so nothing was loaded.")


def _excess(rows: Rows, percent: float | None) -> str | None:
    if percent is None or rows.rejected * 100 <= round(percent * rows.read, 6):
        return None
    share = f"{rows.rejected:,} of {rows.read:,} rows ({rows.rejected / rows.read:.1%})"
    return f"{share} were rejected, which is more than {percent:g}%"


def holds(
    dataset: Dataset,
    execution: Execution,
    rows: Rows,
    thresholds: Thresholds,
    resembles: str | None,
) -> tuple[Failure, ...]:
    """Why a person must look at the file first. An approval covers only what its giver saw."""
    reasons = tuple(_reasons(dataset, execution, rows, thresholds, resembles))
    if (approval := execution.approval) is None:
        return reasons
    if newer := newer_data(dataset, execution, approval.loads):
        return (newer, *reasons)
    no_worse = rows.rejected <= approval.rejected and rows.good >= approval.good
    return () if no_worse and all(each.code in approval.holds for each in reasons) else reasons


def _reasons(
    dataset: Dataset,
    execution: Execution,
    rows: Rows,
    thresholds: Thresholds,
    resembles: str | None,
) -> Iterator[Failure]:
    if excess := _excess(rows, thresholds.warn_percent):
        yield Failure("rejects_above_warning", f"{excess} (`warn_percent`).")
    replaced = rows.deleted + rows.updated + rows.unchanged
    if execution.mode == "overwrite" and replaced:
        replacing = f"It would replace {replaced:,} rows with {rows.good:,}"
        if rows.rejected:
            yield Failure("overwrite_has_rejects", f"{replacing}, and rejects {rows.rejected:,}.")
        if rows.good < SHORTEST_OVERWRITE * replaced:
            yield Failure("overwrite_shrinks", f"{replacing}: over 20% fewer.")
    if execution.request.replaces and rows.deleted and not rows.good:
        yield Failure("overwrite_shrinks", f"It would replace {rows.deleted:,} rows with none.")
    if resembles:
        yield Failure(
            "corrected_resend",
            f"It has the name of the load {resembles}, and mostly the same rows. To correct that "
            f"load, terminate this one and post the file with `replaces={resembles}`.",
        )
    if dataset.definition and dataset.definition.require_approval:
        yield Failure("approval_required", f"Every load into {dataset.name} needs approval.")


def newer_data(dataset: Dataset, execution: Execution, loads_seen: int) -> Failure | None:
    if execution.mode not in ("overwrite", "upsert") or dataset.loads <= loads_seen:
        return None
    return Failure(
        "newer_data",
        f"Newer files have loaded since (up to load {dataset.loads}), and this {execution.mode} "
        "would replace their data. Approve it with `force` to go ahead.",
    )
