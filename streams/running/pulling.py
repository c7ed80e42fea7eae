"""A data store's run: which of its source's files it takes, and loading them in name order."""

import asyncio
import hashlib
from collections import defaultdict
from contextlib import aclosing
from fnmatch import fnmatchcase

from forebay.projections.catalog import Pulled
from forebay.schemas.admission import mode_of
from forebay.schemas.automation.recipes import StoreStage
from forebay.schemas.automation.runs import Outcome
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import AcquisitionError
from forebay.schemas.execution import Content
from forebay.schemas.names import printable
from forebay.schemas.spans import span_of
from forebay.streams.log.uploading import check_size
from forebay.streams.running import loading
from forebay.streams.running.folders import File, Folder
from forebay.streams.running.work import Work


class Seen:
    """The files that have been taken before."""

    def __init__(self, pulled: list[Pulled], withdrawn: list[Content], *, appending: bool) -> None:
        self._by_path: defaultdict[str, list[Pulled]] = defaultdict(list)
        for each in pulled:
            takes = self._by_path[each.path]
            # Where a file replaces rows, going back to earlier content is a change too.
            if takes and not appending and takes[-1].sha256 != each.sha256:
                takes.clear()
            takes.append(each)
        self._appending = appending
        # Under whatever name they come again.
        self.barred = {each.sha256 for each in withdrawn}
        self._barred_sizes = {each.size for each in withdrawn}

    def digest_of(self, file: File) -> str | None:
        """Known without reading it, if it has not been touched since."""
        return next((e.sha256 for e in self.namesakes(file) if e.stamp == file.stamp), None)

    def may_know(self, file: File) -> bool:
        return file.size in self._barred_sizes or any(
            e.size == file.size for e in self.namesakes(file)
        )

    def may_have_grown_from(self, file: File) -> Pulled | None:
        live = [each for each in self.namesakes(file) if each.status == "loaded"]
        return live[-1] if self._appending and live and live[-1].size < file.size else None

    def has_changed(self, file: File, digest: str | None) -> bool:
        return bool(self.namesakes(file)) and not self.takes_of(file, digest)

    def takes_of(self, file: File, digest: str | None) -> list[Pulled]:
        return [each for each in self.namesakes(file) if each.sha256 == digest]

    def namesakes(self, file: File) -> list[Pulled]:
        return self._by_path.get(printable(file.path), [])


class Pull:
    def __init__(self, work: Work, stage: Dataset, recipe: StoreStage, *, rebuild: bool) -> None:
        self._work = work
        self._stage = stage
        self._recipe = recipe
        self._rebuild = rebuild
        self._notes: list[str] = []

    async def run(self) -> Outcome:
        work, name = self._work, self._stage.name
        work.rights.require("read", f"source:{self._recipe.source}")
        source, folder = await work.folder(self._recipe.source)
        appending = mode_of(self._stage, work.request()) == "append"
        seen = Seen(
            await work.catalog.pulled(name), await work.catalog.withdrawn(name), appending=appending
        )
        listed = [
            each for each in await folder.files() if fnmatchcase(each.path, self._recipe.files)
        ]
        wanted = [file for file in listed if self._wants(seen, file, seen.digest_of(file))]
        ready = await self._settled(folder, wanted, span_of(source.settle).total_seconds())
        for file in ready:
            try:
                await self._take(folder, seen, file)
            except AcquisitionError as error:
                if error.code != "file_changed":
                    raise
                self._hold_from(file)
                break
        # With those of an earlier try, but for any that a crash broke off.
        taken = {
            each.request.idempotency_key: each.id
            for each in reversed(await work.catalog.loads_of(work.run.id))
            if each.content and each.request.jobs[-1] == work.run.id
        }
        loads = [await work.engine.ended(each) for each in reversed(taken.values())]
        return loading.outcome_of(
            loads, [f"It took {len(loads):,} of {len(listed):,} files.", *self._notes]
        )

    def _wants(self, seen: Seen, file: File, digest: str | None) -> bool:
        takes = seen.takes_of(file, digest)
        if digest in seen.barred or any(
            e.job == self._work.run.id or e.status == "waiting" for e in takes
        ):
            return False
        return self._rebuild or not takes

    async def _settled(self, folder: Folder, files: list[File], seconds: float) -> list[File]:
        """Up to the first that is still being written, so that none overtakes it."""
        quiet = min([await folder.unchanged_for(file) for file in files], default=seconds)
        now = set(files)
        if quiet < seconds:
            await asyncio.sleep(seconds - max(quiet, 0))
            now = set(await folder.files())
        paths = {file.path for file in now}
        files = [file for file in files if file.path in paths]
        for at, file in enumerate(files):
            if file not in now or await folder.is_open_for_writing(file):
                self._hold_from(file)
                return files[:at]
        return files

    def _hold_from(self, file: File) -> None:
        self._notes = [
            f"{printable(file.path)} is still being written, so it and any later files wait."
        ]

    async def _take(self, folder: Folder, seen: Seen, file: File) -> None:
        work, name, digest = self._work, self._stage.name, seen.digest_of(file)
        path, shorter, replaced = printable(file.path), seen.may_have_grown_from(file), None
        # First, so that no erased byte comes back.
        if digest is None and (self._rebuild or shorter or seen.may_know(file)):
            digest, start = await _digests(folder, file, shorter.size if shorter else 0)
            if not self._wants(seen, file, digest):
                return
            # Rows were added to the end, and the first ones must not load twice.
            replaced = shorter.id if shorter and start == shorter.sha256 else None
        if self._rebuild and digest and not seen.has_changed(file, digest):
            live = await work.catalog.live_with_bytes(name, digest, path)
            replaced = live.id if live else None
        check_size(file.size, work.resources.settings, f"The file {path}")
        request = loading.request_for(
            work,
            work.key(file),
            filename=path,
            source=self._recipe.source,
            stamp=file.stamp,
            replaces=replaced,
        )
        await work.engine.ended(await loading.send(work, name, request, folder.read(file)))


async def _digests(folder: Folder, file: File, start_size: int) -> tuple[str, str]:
    """Of the whole file, and of its first bytes."""
    whole, start, left = hashlib.sha256(), hashlib.sha256(), start_size
    async with aclosing(folder.read(file)) as pieces:
        async for piece in pieces:
            whole.update(piece)
            start.update(piece[:left])
            left -= min(left, len(piece))
    return whole.hexdigest(), start.hexdigest()
