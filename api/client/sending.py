"""Sending one file: in one request if it is small, and otherwise by tus, resuming as need be."""

import base64
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from forebay.api.client.sources import Source, compressed
from forebay.api.client.transport import ServerError, Transport, path_of
from forebay.schemas.errors import ForebayError
from forebay.schemas.execution import Execution
from forebay.schemas.settings import MIB

_SMALL_BYTES = 4 * MIB
# So much is held until the server has it, as a pipe or a compressor cannot go back.
_BLOCK_BYTES = 64 * MIB
_TUS = {"Tus-Resumable": "1.0.0"}


@dataclass
class Progress:
    # Of the source, if it is known.
    size: int | None = None
    # Bytes taken from the source, what they came to, and how many of those are sent.
    read: int = 0
    packed: int = 0
    sent: int = 0
    compressing: bool = False
    is_sent: bool = False
    # As it stood when it was last asked for.
    execution: Execution | None = None
    execution_id: str | None = None


class Sending:
    def __init__(
        self,
        transport: Transport,
        source: Source,
        compress: bool,
        report: Callable[[Progress], object],
    ) -> None:
        self._transport = transport
        self._report = report
        self.progress = Progress(size=source.size)
        self._pieces = self._counted(source.pieces)
        if compress:
            self.progress.compressing, self._pieces = compressed(self._pieces)
        # The pieces from the offset `_base` on, which the server may still lack.
        self._held: list[bytes] = []
        self._base = 0
        self._is_spent = False
        self._fault: Exception | None = None

    def send(self, dataset: str, options: Mapping[str, Any], key: str | None) -> None:
        """Afterwards `progress` has the execution's id."""
        while self.progress.packed <= _SMALL_BYTES and self._take() is not None:
            pass
        # With a key, a repeat of the request gets the answer of the first.
        headers = {"Idempotency-Key": (key or secrets.token_hex(16)).encode()}
        if self._is_spent:
            self._transport.patiently(lambda: self._post(dataset, options, headers))
        else:
            self._upload({"dataset": dataset, **options}, headers if key else {})
        self.progress.sent, self.progress.is_sent = self.progress.packed, True

    def _post(self, dataset: str, options: Mapping[str, Any], headers: Mapping[str, bytes]) -> None:
        path, content = path_of("datasets", dataset, "files"), b"".join(self._held)
        try:
            execution = self._transport.call(
                "POST", path, Execution, {**options, "wait": 1}, content=content, headers=headers
            )
        except ServerError as error:
            if error.execution is None:
                raise
            execution = error.execution
        self.progress.execution, self.progress.execution_id = execution, execution.id

    def _upload(self, options: Mapping[str, Any], headers: Mapping[str, Any]) -> None:
        given = {
            name: str(v).lower() if isinstance(v, bool) else str(v)
            for name, v in options.items()
            if v is not None
        }
        metadata = ",".join(
            f"{name} {base64.b64encode(text.encode()).decode()}" for name, text in given.items()
        )
        # Deferred even for a file: one that grows must not load with its first part.
        creation = {**headers, "Upload-Defer-Length": "1", "Upload-Metadata": metadata}
        created = self._transport.patiently(lambda: self._ask("POST", path_of("uploads"), creation))
        self.progress.execution_id = created["forebay-execution"]
        path = path_of("uploads", created["forebay-execution"])
        try:
            while not self._is_spent:
                self._send_block(path)
            self._send_block(path, {"Upload-Length": str(self.progress.packed)})
        except BaseException:
            with suppress(ForebayError):
                self._ask("DELETE", path, {}, timeout=5)
            raise

    def _send_block(self, path: str, more: Mapping[str, str] | None = None) -> None:
        in_doubt = False

        def attempt() -> None:
            nonlocal in_doubt
            offset = int(self._ask("HEAD", path, {})["upload-offset"]) if in_doubt else self._base
            in_doubt = True
            headers = {
                "Upload-Offset": str(offset),
                "Content-Type": "application/offset+octet-stream",
            }
            answer = self._ask(
                "PATCH", path, {**headers, **(more or {})}, content=self._block(offset)
            )
            self._held, self._base = [], int(answer["upload-offset"])

        self._transport.patiently(attempt)
        if self._fault:
            raise self._fault

    def _block(self, offset: int) -> Iterator[bytes]:
        """What is held from the offset on, then new pieces until the block is full."""
        position = self._base
        for piece in list(self._held):
            if unsent := piece[max(offset - position, 0) :]:
                yield unsent
            position += len(piece)
        while position - self._base < _BLOCK_BYTES and self._fault is None:
            self.progress.sent = position
            self._report(self.progress)
            try:
                taken = self._take()
            except Exception as fault:  # or the HTTP library would take it for the network's
                self._fault = fault
                return
            if taken is None:
                return
            position += len(taken)
            yield taken

    def _take(self) -> bytes | None:
        piece = next(filter(None, self._pieces), None)
        if piece is None:
            self._is_spent = True
            return None
        self._held.append(piece)
        self.progress.packed += len(piece)
        return piece

    def _counted(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self.progress.read += len(piece)
            if self.progress.size is not None and self.progress.read > self.progress.size:
                break
            yield piece
        if self.progress.size not in (None, self.progress.read):
            raise ForebayError("file_changed", "The file changed while it was being sent.")

    def _ask(
        self, method: str, path: str, headers: Mapping[str, Any], **request: Any
    ) -> Mapping[str, str]:
        with self._transport.answer(
            method, path, {}, headers={**_TUS, **headers}, **request
        ) as response:
            response.read()
            return response.headers
