"""A source's files under the landing directory."""

import fcntl
import os
import posixpath
import signal
import time
from pathlib import Path
from typing import Any

from forebay.schemas.errors import AcquisitionError, UsageError
from forebay.schemas.settings import Settings
from forebay.streams.running.folders import File, Folder


class Landing(Folder):
    """Whoever can write here must not be able to link to a file elsewhere."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if not settings.landing_dir:
            raise UsageError(
                "missing_setting", "A landing source needs FOREBAY_LANDING_DIR on each worker."
            )
        self._root = Path(settings.landing_dir).resolve()

    async def unchanged_for(self, file: File) -> float:
        # Not its mtime, which a program that copies files sets back.
        return time.time() - (await self._call(os.stat, self.path_of(file.path))).st_ctime

    async def is_open_for_writing(self, file: File) -> bool:
        return await self._call(self._has_writer, file)

    def path_of(self, path: str) -> str:
        whole = super().path_of(path)
        if not self._is_inside(whole):
            raise UsageError("invalid_path", f"{path} leads out of the landing directory.")
        return whole

    def _connect(self, location: str, credentials: dict[str, str]) -> str:
        from fsspec.implementations.local import LocalFileSystem

        self._files = LocalFileSystem()
        return f"{self._root}/{posixpath.normpath(location)}".removesuffix("/.")

    def _list(self) -> list[File]:
        self._root.stat()
        if not Path(self._base).exists():  # nothing has landed yet
            return []
        return [file for file in super()._list() if self._is_inside(f"{self._base}/{file.path}")]

    def _open_for_reading(self, file: File) -> Any:
        path = Path(self.path_of(file.path))
        opened = os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)
        # It may have become a link since it was looked at.
        real = path.resolve()
        if not (
            self._is_inside(real) and os.path.samestat(os.fstat(opened.fileno()), real.lstat())
        ):
            opened.close()
            raise AcquisitionError(
                "file_changed", "The file was replaced just now. A later run takes it."
            )
        return opened

    def _has_writer(self, file: File) -> bool:
        """Linux grants a lease only if there is none, and only to the file's owner or root."""
        if not hasattr(fcntl, "F_SETLEASE"):
            return False
        with self._open_for_reading(file) as opened:
            try:
                # If a writer came in this instant, the usual signal would end the process.
                fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except OSError as error:
                return isinstance(error, BlockingIOError)
        return False

    def _is_inside(self, path: str | Path) -> bool:
        return Path(path).resolve().is_relative_to(self._root)

    def _words_of(self, error: Exception) -> str:
        return str(error).replace(str(self._root), "FOREBAY_LANDING_DIR")
