"""Rows as a file in a source. It appears whole, and once."""

from contextlib import aclosing, suppress
from posixpath import join, split

from forebay.schemas.automation.operations import Export
from forebay.schemas.automation.runs import Outcome, Receipt
from forebay.schemas.errors import ForebayError, UsageError
from forebay.streams.running.work import Work


async def export(work: Work, operation: Export) -> Outcome:
    work.rights.require("upload", f"source:{operation.to}")
    _, folder = await work.folder(operation.to)
    parent, name = split(operation.file)
    draft = join(parent, f".{name}.{work.key()}.partial")
    if await folder.is_folder(operation.file):
        raise UsageError("invalid_path", f"{operation.file} is a folder.")
    if work.step.receipt and not await folder.exists(draft):
        return Outcome(note="It had been written before its worker stopped.")
    if not work.step.receipt:
        form = operation.format or ("jsonl" if name.endswith((".jsonl", ".ndjson")) else "csv")
        try:
            async with (
                work.engine.sql_places,
                work.reading(operation) as result,
                aclosing(result.as_file(form)) as pieces,
            ):
                await folder.write(draft, pieces)
        except BaseException:
            with suppress(ForebayError):
                await folder.remove(draft)
            raise
        await work.announce(Receipt())
    await folder.rename(draft, operation.file)
    return Outcome(note=f"It wrote {(await folder.look_at(operation.file)).size:,} bytes.")
