"""Where a stack keeps its files."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from forebay.schemas.errors import ForebayError
from forebay.schemas.settings import Settings


def data_folder(settings: Settings) -> Path:
    return _absolute(settings.data_dir or platformdirs.user_data_dir("forebay"))


def cache_folder(settings: Settings) -> Path:
    # Root runs PostgreSQL as another user, who cannot reach programs under root's home.
    default = platformdirs.site_cache_dir if os.geteuid() == 0 else platformdirs.user_cache_dir
    return _absolute(settings.cache_dir or default("forebay"))


def write_private(path: Path, text: str) -> None:
    """Replace a file, whole or not at all, with one that only its owner can read."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    _sync(path.parent)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Fill a private folder under another name, so that a half-made one is never used."""
    prefix = f".{folder.name}-draft-"
    for abandoned in folder.parent.glob(f"{prefix}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    draft = Path(tempfile.mkdtemp(prefix=prefix, dir=folder.parent))
    try:
        yield draft
        draft.rename(folder)
        _sync(folder.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _absolute(path: str) -> Path:
    return Path(path).expanduser().resolve()


def never_started(folder: Path) -> ForebayError:
    return ForebayError("no_stack", f"There is no local stack in {folder}. Run `forebay up`.")
