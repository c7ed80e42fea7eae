"""Closing connections that only take up room. By itself uvicorn waits for ever for a request."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from forebay.schemas.settings import Settings


def guarded_protocol(settings: Settings) -> type[asyncio.Protocol]:
    class Guarded(HttpToolsProtocol):
        """It is idle until a request's headers are whole, and while it reads no answer."""

        _limit: asyncio.TimerHandle | None = None

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._close_in(settings.connection_idle_seconds)
            if len(self.connections) > settings.max_connections:
                transport.abort()

        def on_headers_complete(self) -> None:
            self._close_in(None)
            super().on_headers_complete()

        def on_response_complete(self) -> None:
            if not self.pipeline and not self.flow.write_paused:
                self._close_in(settings.connection_idle_seconds)
            super().on_response_complete()

        def pause_writing(self) -> None:
            self._close_in(settings.upload_idle_seconds)
            super().pause_writing()

        def resume_writing(self) -> None:
            is_idle = self.cycle is None or self.cycle.response_complete
            self._close_in(settings.connection_idle_seconds if is_idle else None)
            super().resume_writing()

        def connection_lost(self, exc: Exception | None) -> None:
            self._close_in(None)
            super().connection_lost(exc)

        def _close_in(self, seconds: float | None) -> None:
            if self._limit:
                self._limit.cancel()
            self._limit = self.loop.call_later(seconds, self.transport.abort) if seconds else None

    return Guarded
