"""Whether a file gets in: its mode, its thresholds, earlier copies of it, and approval."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from forebay.schemas.commands import Conclude
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Mode, Thresholds
from forebay.schemas.errors import Failure, FileError, RefusedError
from forebay.schemas.execution import Execution, Request, Rows, Upload
from forebay.schemas.settings import Settings

# An overwrite with fewer rows than this share of the table's waits for approval.
SHORTEST_OVERWRITE = 0.8


def mode_of(dataset: Dataset, request: Request) -> Mode:
    return request.mode or (dataset.definition.mode if dataset.definition else "append")


def defaulted_of(dataset: Dataset, mode: Mode | None) -> tuple[str, ...]:
    """The fields that a file may leave to the table's defaults."""
    names = dataset.adoption.defaulted if dataset.adoption else ()
    return tuple(name for name in names if mode != "upsert" or name not in dataset.key)


def check_mode(dataset: Dataset, mode: Mode) -> None:
    definition = dataset.definition
    if definition and mode not in (allowed := definition.allowed_modes or (mode,)):
        raise RefusedError("mode_not_allowed", f"{dataset.name} takes only {', '.join(allowed)}.")
    if mode == "upsert" and not (definition and definition.schema.key):
        raise RefusedError(
            "key_needed", f"An upsert needs a `primaryKey` in the definition of {dataset.name}."
        )


def check_replacement(dataset: Dataset, replaced: Execution | None) -> Execution:
    if replaced is None or replaced.dataset != dataset.name or replaced.status != "loaded":
        later = replaced and replaced.dataset == dataset.name and replaced.replaced_by
        advice = f" It has been replaced by {later}." if later else ""
        raise RefusedError(
            "cannot_replace", f"`replaces` names no live load of {dataset.name}.{advice}"
        )
    return replaced


def check_basis(dataset: Dataset, request: Request) -> None:
    """Rows that a stage adds to one result must not be added to another."""
    now, needed = dataset.automation.basis, request.basis and request.basis.adds_to
    if needed and needed != (now and now.execution):
        raise RefusedError(
            "basis_changed", "The stage has loaded another result since. Run it again."
        )


def check_rerun(source: Execution) -> Upload:
    if source.kind != "load":
        raise RefusedError("cannot_rerun", f"A job ({source.kind}) has nothing to run again.")
    if source.status in ("running", "waiting"):
        raise RefusedError(
            "not_ended", f"The execution is {source.status}. Let it end, or terminate it first."
        )
    if source.erasure:
        raise RefusedError("bytes_erased", "The file's bytes have been erased. Send it again.")
    if source.upload is None or source.upload.content is None:
        raise RefusedError("upload_incomplete", "The upload never completed. Send the file again.")
    return source.upload


def rerun_request(source: Execution, changes: Request) -> Request:
    """The first request, with what `changes` sets. Its sender is the one who reruns."""
    first = source.request
    return replace(
        changes,
        filename=first.filename,
        mode=changes.mode or source.mode,
        read=changes.read.over(first.read),
        thresholds=changes.thresholds.over(first.thresholds),
        expected_rows=first.expected_rows
        if changes.expected_rows is None
        else changes.expected_rows,
        force=changes.force or first.force,
        replaces=None if source.load_number else first.replaces,
        process_id=changes.process_id or first.process_id,
        sender=first.sender,
        label=first.label,
        source=first.source,
        stamp=first.stamp,
        rerun_of=source.id,
        rerun_by=changes.sender,
    )


def may_be_resent(dataset: Dataset, execution: Execution) -> bool:
    """With a key, a resent row is a reject. Without one it would be doubled in silence."""
    return bool(execution.filename) and not dataset.key


def is_in_table(dataset: Dataset, execution: Execution) -> bool:
    return execution.status == "loaded" and execution.number >= dataset.base_load


def original_of(
    dataset: Dataset, execution: Execution, earlier: Iterable[Execution]
) -> Execution | None:
    """The execution that this one only repeats. `earlier` have its content or its key."""
    request, content = execution.request, execution.content
    for other in earlier:
        theirs = other.request
        if theirs.sender != request.sender:
            continue
        same = (other.mode, theirs.read, theirs.infer) == (
            execution.mode,
            request.read,
            request.infer,
        )
        same &= bool(content and other.content and content.sha256 == other.content.sha256)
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


def holds(dataset: Dataset, execution: Execution, found: Conclude) -> tuple[Failure, ...]:
    """Why a person must look at the file first. An approval covers only what its giver saw."""
    rows, reasons = found.rows, tuple(_reasons(dataset, execution, found))
    if (approval := execution.approval) is None:
        return reasons
    comes_last = found.load_number > dataset.loads
    if comes_last and (newer := newer_data(dataset, execution, approval.loads)):
        return (newer, *reasons)
    no_worse = rows.rejected <= approval.rejected and rows.good >= approval.good
    return () if no_worse and all(each.code in approval.holds for each in reasons) else reasons


def _reasons(dataset: Dataset, execution: Execution, found: Conclude) -> Iterator[Failure]:
    rows, resembles = found.rows, found.resembles
    if excess := _excess(rows, found.thresholds.warn_percent):
        yield Failure("rejects_above_warning", f"{excess} (`warn_percent`).")
    replaced = rows.deleted + rows.updated + rows.unchanged
    if execution.mode == "overwrite" and replaced:
        replacing = f"It would replace {replaced:,} rows with {rows.good:,}"
        if rows.rejected:
            yield Failure("overwrite_has_rejects", f"{replacing}, and rejects {rows.rejected:,}.")
        # What a stage has built, it may replace with whatever its inputs now give.
        is_own = execution.request.basis and dataset.automation.basis
        if rows.good < SHORTEST_OVERWRITE * replaced and not is_own:
            yield Failure("overwrite_shrinks", f"{replacing}: over 20% fewer.")
    elif found.replaces and rows.deleted and not rows.good:
        yield Failure("overwrite_shrinks", f"It would replace {rows.deleted:,} rows with none.")
    if resembles:
        yield Failure(
            "corrected_resend",
            f"It has the name of the load {resembles}, and mostly the same rows. To correct that "
            f"load, terminate this one and post the file with `replaces={resembles}`.",
        )
    if execution.request.hold:
        yield Failure("held_on_request", "It was sent to be looked at before it loads.")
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
