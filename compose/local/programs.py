"""Finding Java and PostgreSQL: the machine's own, or else conda-forge's."""

import os
import re
import subprocess
from glob import glob
from pathlib import Path
from typing import Any

from forebay.compose.local import conda
from forebay.compose.local.processes import Command
from forebay.schemas.errors import ForebayError

OLDEST_JAVA = 17
OLDEST_POSTGRES = 15
INSTALLED_JAVA = 21
INSTALLED_POSTGRES = 18

# Where packagers keep PostgreSQL's server off PATH: Debian, Red Hat, Homebrew.
POSTGRES_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql@*/bin",
    "/usr/local/opt/postgresql@*/bin",
)


def find_java(cache: Path) -> Path:
    home = os.environ.get("JAVA_HOME")
    folders = [Path(home, "bin").absolute()] if home else []
    for folder in folders + _path_folders():
        if _major_version([folder / "java", "-version"], r'version "(\d+)') >= OLDEST_JAVA:
            return folder / "java"
    needed = f"Java {OLDEST_JAVA} or later"
    return conda.install("openjdk", INSTALLED_JAVA, cache, needed=needed) / "java"


def find_postgres(cache: Path, major: int | None, run_as: dict[str, Any]) -> Path:
    """The folder of PostgreSQL's programs: of version `major`, or the newest if that is None."""

    def version(folder: Path) -> int:
        if not all(os.access(folder / program, os.X_OK) for program in ("initdb", "psql")):
            return 0
        return _major_version([folder / "postgres", "--version"], r"\) (\d+)", **run_as)

    folders = _path_folders()
    folders += [Path(found) for pattern in POSTGRES_FOLDERS for found in glob(pattern)]  # noqa: PTH207
    versions = {folder: version(folder) for folder in folders}
    wanted = major or max([OLDEST_POSTGRES, *versions.values()])
    for folder, found in versions.items():
        if found == wanted:
            return folder

    needed = (
        f"PostgreSQL {major} (the version of this data folder)"
        if major
        else f"PostgreSQL {OLDEST_POSTGRES} or later"
    )
    folder = conda.install("postgresql", major or INSTALLED_POSTGRES, cache, needed=needed)
    if not version(folder):
        raise ForebayError(
            "program_unusable",
            f"PostgreSQL's user cannot run {folder / 'postgres'}. Set FOREBAY_CACHE_DIR to a "
            f"folder from which every user can run programs, or install {needed}.",
        )
    return folder


def _path_folders() -> list[Path]:
    return [Path(folder).absolute() for folder in os.get_exec_path() if folder]


def _major_version(command: Command, pattern: str, **options: Any) -> int:
    """0 for a program that is absent or does not run."""
    try:
        answer = subprocess.run(command, capture_output=True, cwd="/", timeout=30, **options)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    match = re.search(pattern, (answer.stdout + answer.stderr).decode(errors="replace"))
    return int(match[1]) if match else 0
