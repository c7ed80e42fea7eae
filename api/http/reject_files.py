"""An execution's rejects as files: with their messages, or to correct and post again."""

import codecs
import csv
import io
import re
from collections.abc import AsyncGenerator, Iterable

from forebay.projections.history import History
from forebay.schemas.errors import RefusedError
from forebay.schemas.execution import Execution
from forebay.schemas.options import ReadOptions
from forebay.schemas.validations import Reject, RejectFilter

# Where a spreadsheet may start a cell, whichever delimiter it expects, and see a formula in it.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*(?:[=@]|[-+](?![\d.,]+(?:[;\t\r\n]|$))))""")
_ENDINGS = {"crlf": "\r\n", "cr": "\r"}
_EXTENSIONS = {"json": "json", "jsonl": "jsonl", "fixed": "txt"}


async def error_file(history: History, execution: Execution) -> AsyncGenerator[bytes]:
    closing = await history.closing_result(execution)
    rows = execution.rows
    message = (
        execution.error.message
        if execution.error
        else f"{rows.rejected:,} of {rows.read:,} rows were rejected."
    )
    yield _as_csv([[message], [f"Execution {execution.id}"], closing.fields if closing else ()])
    async for rejects in history.all_rejects(execution):
        yield _as_csv([_message(reject), reject.record] for reject in rejects)


def _message(reject: Reject) -> str:
    place = f"Line {reject.line}" + (f" ({reject.member})" if reject.member else "")
    problems = (f"{e.field}: {e.message}" if e.field else e.message for e in reject.errors)
    return f"{place}: {' | '.join(problems)}"


def _as_csv(rows: Iterable[Iterable[str]]) -> bytes:
    written = io.StringIO()
    defused = ([_FORMULA.sub("'", cell) for cell in row] for row in rows)
    csv.writer(written, quoting=csv.QUOTE_ALL).writerows(defused)
    return written.getvalue().encode()


async def rejected_rows(
    history: History, execution: Execution, member: str | None
) -> tuple[str, AsyncGenerator[bytes]]:
    """The file's extension and its content."""
    closing = await history.closing_result(execution)
    headings = closing.headings if closing else ()
    if execution.status == "running":
        raise RefusedError(
            "still_running", "The rejected rows can be had once validation has ended."
        )
    if any(h.text is None for h in headings) or await history.has_truncated_rejects(execution):
        raise RefusedError(
            "record_truncated",
            "A rejected row or its header is too long to be kept whole. Take it from the file.",
        )
    chosen = [heading for heading in headings if member in (None, heading.member)]
    if len({(heading.text, heading.read.format, heading.read.delimiter) for heading in chosen}) > 1:
        listed = ", ".join(heading.member or "" for heading in chosen[:20])
        raise RefusedError(
            "members_differ",
            f"The members are written differently. Choose one with `member`: {listed}",
        )
    text, read = (chosen[0].text or "", chosen[0].read) if chosen else ("", ReadOptions())

    async def content() -> AsyncGenerator[bytes]:
        encoding, ending = read.encoding or "utf-8", _ENDINGS.get(read.row_delimiter or "", "\n")
        encode = codecs.getincrementalencoder(encoding)("backslashreplace").encode
        is_array, separator = read.format == "json", ""
        mark = "\ufeff" * encoding.startswith(("utf-16", "utf-32"))
        yield encode(mark + ("[" if is_array else text and text + ending))
        async for rejects in history.all_rejects(execution, RejectFilter(member=member)):
            if is_array:
                yield encode(separator + ",".join(f"\n{reject.record}" for reject in rejects))
                separator = ","
            else:
                yield encode("".join(reject.record + ending for reject in rejects))
        yield encode("\n]\n" * is_array)

    return _EXTENSIONS.get(read.format or "", "csv"), content()
