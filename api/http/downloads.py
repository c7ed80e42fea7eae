"""Answers that are files."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from urllib.parse import quote

from litestar.response import Stream


async def started(pieces: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
    """The first piece is fetched now, while an error can still be answered as one."""
    first = await anext(pieces, b"")

    async def content() -> AsyncGenerator[bytes]:
        async with aclosing(pieces):
            yield first
            async for piece in pieces:
                yield piece

    return content()


async def download(pieces: AsyncGenerator[bytes], filename: str, media_type: str) -> Stream:
    plain = filename.encode("ascii", "replace").decode()
    disposition = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(filename)}"
    headers = {"Content-Disposition": disposition, "X-Content-Type-Options": "nosniff"}
    return Stream(await started(pieces), media_type=media_type, headers=headers)
