"""Reading the server-sent events, across lost connections."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import httpx
import msgspec

from forebay.api.client.transport import NoAnswerError, Transport, path_of


def listen(
    transport: Transport, query: Mapping[str, Any], after: str | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    def connect(stack: ExitStack) -> httpx.Response:
        return stack.enter_context(
            transport.answer("GET", path_of("events"), {**query, "after": after})
        )

    while True:
        response = None
        try:
            with ExitStack() as stack:
                response = transport.patiently(partial(connect, stack))
                for fields in _messages(response.iter_bytes()):
                    after = fields[b"id"].decode()
                    if b"data" in fields:
                        yield after, msgspec.json.decode(fields[b"data"])
                    if b"event" in fields:  # only the end has a name
                        return
        except NoAnswerError:
            if response is None:
                raise


def _messages(pieces: Iterator[bytes]) -> Iterator[dict[bytes, bytes]]:
    rest = b""
    for piece in pieces:
        *whole, rest = (rest + piece).split(b"\n\n")
        for message in whole:
            yield dict(line.partition(b": ")[::2] for line in message.split(b"\n"))
