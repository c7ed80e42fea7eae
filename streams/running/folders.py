"""A source's files, at an fsspec location."""

import asyncio
import posixpath
import re
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec

from forebay.schemas.automation.sources import check_relative
from forebay.schemas.errors import AcquisitionError, ForebayError, UsageError
from forebay.schemas.names import natural_order
from forebay.schemas.settings import MIB, Settings

T = TypeVar("T")

# What programs call a file that they have not finished, or that is not data.
_UNFINISHED = re.compile(
    r"(^|/)(\.|~\$|_SUCCESS$)|(\.(part|partial|filepart|tmp|temp|crdownload|_copying_)|~)$",
    re.IGNORECASE,
)
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "modify")
# On these an object appears only when it is whole.
_ATOMIC = ("s3", "s3a", "gs", "gcs", "abfs", "az")


class File(NamedTuple):
    # Within the folder.
    path: str
    size: int
    # It changes whenever the file does.
    stamp: str


class Folder:
    def __init__(self, settings: Settings) -> None:
        self._seconds = settings.upload_idle_seconds
        self._files: Any = None
        self._base = self._pattern = self._protocol = ""

    async def open(self, location: str, credentials: dict[str, str]) -> None:
        path = await self._call(self._connect, location, credentials)
        parts = path.rstrip("/").split("/")
        fixed = next(
            (at for at, part in enumerate(parts) if re.search(r"[*?\[]", part)), len(parts)
        )
        self._base, self._pattern = "/".join(parts[:fixed]), "/".join(parts[fixed:]) or "*"

    async def files(self) -> list[File]:
        """In name order."""
        found = await self._call(self._list, patience=10)
        return sorted(
            (f for f in found if not _UNFINISHED.search(f.path)),
            key=lambda f: natural_order(f.path),
        )

    async def look_at(self, path: str) -> File:
        return _file(path, await self._call(self._files.info, self.path_of(path)))

    async def exists(self, path: str) -> bool:
        return bool(await self._call(self._files.exists, self.path_of(path)))

    async def unchanged_for(self, file: File) -> float:
        """As far as one look can tell. Another machine's clock tells nothing."""
        return float("inf") if self._protocol in _ATOMIC else 0

    async def is_open_for_writing(self, file: File) -> bool:
        return False

    async def read(self, file: File) -> AsyncGenerator[bytes]:
        """It raises at the end if the file has changed since it was listed."""
        opened = await self._call(self._open_for_reading, file)
        try:
            while piece := await self._call(opened.read, MIB):
                yield piece
        finally:
            with suppress(ForebayError):
                await self._call(opened.close)
        # An object store spells its stamps otherwise in a list, and guards a read by itself.
        now = await self.look_at(file.path)
        if now.size != file.size or (now != file and self._protocol not in _ATOMIC):
            raise AcquisitionError(
                "file_changed", "The file changed while it was read. A later run takes it."
            )

    async def write(self, path: str, pieces: AsyncIterable[bytes]) -> None:
        whole = self.path_of(path)
        if self._protocol not in _ATOMIC:
            await self._call(lambda: self._files.makedirs(posixpath.dirname(whole), exist_ok=True))
        opened = await self._call(self._files.open, whole, "wb")
        try:
            async for piece in pieces:
                await self._call(opened.write, piece)
        finally:
            await self._call(opened.close)

    async def is_folder(self, path: str) -> bool:
        return bool(await self._call(self._files.isdir, self.path_of(path)))

    async def rename(self, path: str, new: str) -> None:
        await self._call(self._files.mv, self.path_of(path), self.path_of(new), patience=10)

    async def remove(self, path: str) -> None:
        await self._call(self._files.rm_file, self.path_of(path))

    def path_of(self, path: str) -> str:
        return f"{self._base}/{check_relative(path)}"

    def _connect(self, location: str, credentials: dict[str, str]) -> str:
        from fsspec.core import url_to_fs

        self._protocol = location.partition("://")[0]
        options: dict[str, Any] = {key: _typed(key, value) for key, value in credentials.items()}
        if self._protocol in ("sftp", "ssh"):
            options = _for_ssh(options)
        else:
            options["use_listings_cache"] = False
        self._files, path = url_to_fs(location, **options, skip_instance_cache=True)
        return str(path)

    def _list(self) -> list[File]:
        # A glob takes a folder that is missing, or that it may not read, for an empty one.
        with suppress(*[FileNotFoundError] * (self._protocol in _ATOMIC and "/" in self._base)):
            if self._files.info(self._base or "/")["type"] == "file":
                self._base, self._pattern = posixpath.split(self._base)
        found = self._files.glob(f"{self._base}/{self._pattern}", detail=True, on_error="raise")
        for name in [name for name, e in found.items() if e.get("islink") or e["type"] == "link"]:
            with suppress(FileNotFoundError):
                found[name] = self._files.info(name)
        return [
            _file(name.removeprefix(self._base).lstrip("/"), entry)
            for name, entry in found.items()
            if entry["type"] == "file" and not name.endswith("/")
        ]

    def _open_for_reading(self, file: File) -> Any:
        return self._files.open(
            self.path_of(file.path),
            "rb",
            **{"block_size": 8 * MIB} if self._protocol in _ATOMIC else {},
        )

    async def _call(self, function: Callable[..., T], *arguments: Any, patience: int = 1) -> T:
        try:
            return await asyncio.wait_for(
                asyncio.to_thread(function, *arguments), self._seconds * patience
            )
        except ForebayError:
            raise
        except Exception as error:  # each kind of location has errors of its own
            reason = f"{type(error).__name__}: {self._words_of(error)}".rstrip(". :")
            raise AcquisitionError(
                "source_failed", f"The source cannot be used. {reason}."
            ) from None

    def _words_of(self, error: Exception) -> str:
        return str(error)


def _file(path: str, entry: dict[str, Any]) -> File:
    version = next((entry[key] for key in _VERSION_KEYS if entry.get(key)), "")
    return File(path, entry["size"], f"{entry['size']}/{version}")


def _typed(key: str, value: str) -> Any:
    """fsspec takes flags and mappings too."""
    is_json = value in ("true", "false") or (key.endswith("kwargs") and value.startswith("{"))
    return msgspec.json.decode(value) if is_json else value


def _for_ssh(options: dict[str, Any]) -> dict[str, Any]:
    """By itself the library trusts any server, and offers it the worker's own keys."""
    import asyncssh

    host_key, private_key = options.pop("host_key", None), options.pop("private_key", None)
    if not host_key:
        raise UsageError(
            "host_key_needed", "An SFTP source needs `host_key`, as ssh-keyscan prints it."
        )
    lines = re.findall(r"(?:ssh|ecdsa|sk)-\S+ [A-Za-z0-9+/=]{20,}", host_key)
    passphrase = options.pop("passphrase", None)
    return {
        "config": None,
        "agent_path": None,
        **options,
        "known_hosts": (list(map(asyncssh.import_public_key, lines)), [], []),
        "client_keys": [asyncssh.import_private_key(private_key, passphrase)]
        if private_key
        else None,
    }
